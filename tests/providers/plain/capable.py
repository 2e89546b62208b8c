"""The stranger's provider with every capability that fits in one object."""

from datetime import timedelta

from conformance import (
    UNSET,
    Capabilities,
    Event,
    EventPage,
    EventSummary,
    Lease,
    LeaseAttempt,
    NewEvent,
)
from tests.providers.plain.core import (
    PlainProvider,
    data_call,
    found,
    instant,
    listed,
    now,
    one_of,
    page,
    require,
    typed,
    whole,
)


def names(values):
    return {typed(value, str) for value in typed(values, list | tuple | set | frozenset)}


class PlainEventLog:
    def __init__(self, provider):
        self.provider = provider
        self.logs, self.summaries = {}, {}

    def is_connected(self):
        return self.provider.is_connected()

    def first_number(self, conversation_id):
        return self.summaries.get(conversation_id, EventSummary(last_seq=0)).last_seq + 1

    def checked(self, event):
        provider = self.provider
        require(len(provider.required(typed(event, NewEvent).type, 64)) <= 64, "type is too long")
        require(len(provider.optional(event.run_id, 64) or "") <= 64, "run_id is too long")
        return {
            "type": str.__str__(event.type),
            "data": provider.json(event.data, dict, {}),
            "run_id": provider.optional(event.run_id, 64),
        }

    @data_call
    def append(self, conversation_id, events):
        return self.store_batch(typed(conversation_id, str), events)

    def store_batch(self, conversation_id, events):
        require(len(typed(events, list | tuple)) <= 1000, "the batch is too long")
        batch = [self.checked(event) for event in events]
        if not batch:
            return []
        reason = self.summaries.get(conversation_id, EventSummary(last_seq=0)).stop_reason
        for fields in batch:
            if fields["type"] == "session.status_running":
                reason = None
            elif fields["type"] == "session.status_idle":
                reason = fields["data"].get("stop_reason")
                reason = self.provider.optional(reason, 64) if isinstance(reason, str) else None
        id = found(self.provider.conversations, conversation_id).id
        created = now()
        stored = [
            self.provider.keep({}, Event(conversation_id=id, seq=seq, created_at=created, **f), seq)
            for seq, f in enumerate(batch, self.first_number(id))
        ]
        self.logs.setdefault(id, []).extend(stored)
        self.summaries[id] = EventSummary(last_seq=stored[-1].seq, stop_reason=reason)
        return stored

    @data_call
    def list(self, conversation_id, *, after=0, before=None, types=None, limit=100, order="asc"):
        typed(after, int), typed(before, int | None)
        wanted = set() if types is None else names(types)
        limit = min(limit, 1000) if typed(limit, int) >= 1 else 100
        events = [
            event
            for event in self.logs.get(typed(conversation_id, str), [])
            if after < event.seq
            and (before is None or event.seq < before)
            and (not wanted or event.type in wanted)
        ]
        if one_of(order, "asc", "desc") == "desc":
            events.reverse()
        shown = events[:limit]
        last_seq = shown[-1].seq if shown else after
        return EventPage(events=shown, has_more=len(events) > limit, last_seq=last_seq)

    @data_call
    def summary(self, conversation_ids):
        wanted = names(conversation_ids)
        return {id: summary for id, summary in self.summaries.items() if id in wanted}

    @data_call
    def prune(self, before):
        before = instant(before)
        count = sum(map(len, self.logs.values()))
        for log in self.logs.values():
            log[:] = [event for event in log if event.created_at >= before]
        return count - sum(map(len, self.logs.values()))


class CapableProvider(PlainProvider):
    gapless = True

    def __init__(self):
        super().__init__()
        self.events = PlainEventLog(self)
        self.leases = {}

    def capabilities(self):
        return Capabilities(
            max_file_bytes=self.max_bytes,
            max_state_bytes=self.max_bytes,
            atomic_update=True,
            events=True,
            leases=True,
            file_index=True,
            action_deadlines=True,
            pinned_first=True,
            gapless_events=self.gapless,
        )

    @data_call
    def get_conversations(
        self,
        *,
        limit=20,
        offset=0,
        order_by="created_at",
        order="desc",
        pinned_first=False,
        action_due_before=None,
        **filters,
    ):
        rows = listed(self.conversations, filters, order, order_by)
        if action_due_before is not None:
            cutoff = instant(action_due_before)
            due = {row.id for row in rows if row.action_due_at and row.action_due_at <= cutoff}
            rows = [row for row in self.conversations.values() if row.id in due]
            rows.sort(key=lambda row: row.action_due_at)
        elif pinned_first:
            rows.sort(key=lambda row: row.metadata.get("pinned") is not True)
        return page(rows, limit, offset)

    def update_at(self, id, version, action_due_at=UNSET, **given):
        checks = self.conversation_checks()
        changes = {name: checks[name](value) for name, value in given.items() if value is not None}
        if action_due_at is not UNSET:
            changes["action_due_at"] = None if action_due_at is None else self.time(action_due_at)
        record = found(self.conversations, id)
        if version not in (None, record.version):
            return None
        return self.change(self.conversations, record, {**changes, "version": record.version + 1})

    @data_call
    def update_conversation(self, id, **given):
        return self.update_at(id, None, **given)

    @data_call
    def update_conversation_if(self, id, version, **given):
        return self.update_at(id, whole(version), **given)

    def remove_conversation(self, id):
        super().remove_conversation(id)
        self.events.logs.pop(id, None)
        self.events.summaries.pop(id, None)

    @data_call
    def list_files(self, conversation_id, *, limit=100, offset=0, order="asc"):
        rows = listed(self.files, {"conversation_id": typed(conversation_id, str)}, order)
        return page(rows, min(whole(limit), 1000), offset)

    @data_call
    def purge_expired_files(self, *, before, limit=500):
        before = instant(before)
        expired = [f for f in self.files.values() if f.expires_at and f.expires_at <= before]
        expired = sorted(expired, key=lambda file: file.expires_at)[: min(whole(limit), 5000)]
        for file in expired:
            del self.files[file.id], self.contents[file.id]
        return len(expired)

    def lease_names(self, *given):
        for name in given:
            require(len(self.required(name, 128)) <= 128, "at most 128 characters")
        return [str.__str__(name) for name in given]

    def expiry(self, ttl):
        shortest, longest = timedelta(milliseconds=1), timedelta(hours=24)
        require(shortest <= typed(ttl, timedelta) <= longest, "ttl out of range")
        return instant(now() + ttl)

    def live(self, key):
        lease = self.leases.get(typed(key, str))
        return lease if lease and now() < lease.expires_at else None

    @data_call
    def acquire_lease(self, *, key, owner, ttl=timedelta(seconds=60), data=None):
        key, owner = self.lease_names(key, owner)
        data = self.json(data, dict, {})
        lease = Lease(key=key, owner=owner, expires_at=self.expiry(ttl), data=data)
        holder = self.live(key)
        if holder and holder.owner != owner:
            return LeaseAttempt(acquired=False, lease=holder)
        lease.cancel_requested = bool(holder and holder.cancel_requested)
        taken_over = None if holder else self.leases.get(key)
        return LeaseAttempt(
            acquired=True, lease=self.keep(self.leases, lease, key), taken_over=taken_over
        )

    @data_call
    def renew_lease(self, *, key, owner, ttl=timedelta(seconds=60)):
        self.lease_names(key, owner)
        expires_at, lease = self.expiry(ttl), self.live(key)
        if lease is None or lease.owner != owner:
            return None
        lease.expires_at = expires_at
        return lease

    @data_call
    def release_lease(self, *, key, owner):
        self.lease_names(key, owner)
        is_theirs = key in self.leases and self.leases[key].owner == owner
        if is_theirs:
            del self.leases[key]
        return is_theirs

    @data_call
    def get_leases(self, keys):
        return [lease for key in names(keys) if (lease := self.live(key))]

    @data_call
    def mark_lease_cancel(self, key):
        if lease := self.live(key):
            lease.cancel_requested = True
        return lease is not None

    @data_call
    def list_expired_leases(self, *, prefix="", limit=100):
        typed(prefix, str)
        # Newest first, so that ties come in another order than the reference providers give.
        keys = [k for k in reversed(self.leases) if k.startswith(prefix) and not self.live(k)]
        expired = sorted((self.leases[key] for key in keys), key=lambda lease: lease.expires_at)
        return expired[: min(whole(limit), 1000)]
