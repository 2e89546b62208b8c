"""The whole model: records, the event log and leases, and what it predicts of a script."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import asdict, replace

from conformance.harness.model.records import RecordModel, existing
from conformance.harness.model.steps import (
    Call,
    MoveClock,
    Prediction,
    Ref,
    Step,
    Undetermined,
    substituted,
)
from conformance.interface import (
    Event,
    EventPage,
    EventSummary,
    Lease,
    LeaseAttempt,
    NewEvent,
    StorageError,
)

_MINUTE = timedelta(minutes=1)


class Model(RecordModel):
    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []
        self.summaries: dict[Ref, EventSummary] = {}
        self.leases: dict[str, Lease] = {}
        self.created: list[Ref] = []
        """The id of every record so far, deleted or not."""
        self.predictions: list[Prediction] = []
        self._restarts = 0

    def take(self, step: Step) -> None:
        """Add the step to `predictions`, unless there is no telling what it does."""
        outcome = None
        if isinstance(step, Call):
            try:
                outcome = self._call(step)
            except StorageError as error:
                outcome = type(error)
            except Undetermined:
                return
        elif isinstance(step, MoveClock):
            self.now = step.to
        else:
            self._restarts += 1
        self.predictions.append(Prediction(step, outcome))

    def _call(self, call: Call) -> Any:
        substituted((call.args, call.kwargs), self._require_created)
        self.new_id = call.name and Ref(call.name)
        self.writer = self._restarts, call.through
        outcome = getattr(self, call.method.replace(".", "_"))(*call.args, **call.kwargs)
        if self.new_id:
            self.created.append(self.new_id)
        return outcome

    def _require_created(self, symbol: Ref | datetime) -> None:
        if isinstance(symbol, Ref) and symbol not in self.created:
            raise Undetermined  # Shrinking took out the call that created it.

    # Event log

    def delete_conversation(self, id: Any) -> None:
        super().delete_conversation(id)
        self.events = [event for event in self.events if event.conversation_id != id]
        self.summaries.pop(id, None)

    def events_append(self, conversation_id: Any, batch: list[NewEvent]) -> list[Event]:
        appended = []
        for new in batch:
            existing(self.conversations, conversation_id)
            summary = self.summaries.get(conversation_id, EventSummary(last_seq=0))
            seq, reason = summary.last_seq + 1, summary.stop_reason
            if new.type == "session.status_running":
                reason = None
            if new.type == "session.status_idle":
                given = new.data.get("stop_reason")
                reason = given if isinstance(given, str) and given else None
            self.summaries[conversation_id] = EventSummary(last_seq=seq, stop_reason=reason)
            appended.append(
                Event(**asdict(new), conversation_id=conversation_id, seq=seq, created_at=self.now)
            )
        self.events += appended
        return appended

    def events_list(
        self,
        conversation_id: Ref,
        after: int = 0,
        before: float = float("inf"),
        types: Sequence[str] = (),
        limit: int = 100,
        order: str = "asc",
    ) -> EventPage:
        found = [
            event
            for event in self._log(conversation_id)[:: 1 if order == "asc" else -1]
            if after < event.seq < before and (not types or event.type in types)
        ]
        page = found[: limit if limit > 0 else 100]
        last_seq = page[-1].seq if page else after
        return EventPage(events=page, has_more=len(found) > len(page), last_seq=last_seq)

    def events_summary(self, ids: list[Ref]) -> dict[Ref, EventSummary]:
        return {id: summary for id, summary in self.summaries.items() if id in ids}

    def events_prune(self, before: datetime) -> int:
        count = len(self.events)
        self.events = [event for event in self.events if event.created_at >= before]
        return count - len(self.events)

    def _log(self, conversation_id: object) -> list[Event]:
        return [event for event in self.events if event.conversation_id == conversation_id]

    # Leases

    def acquire_lease(
        self, key: str, owner: str, ttl: timedelta = _MINUTE, **data: Any
    ) -> LeaseAttempt:
        stored, live = self.leases.get(key), self._live(key)
        if live and live.owner != owner:
            return LeaseAttempt(acquired=False, lease=live)
        cancelled = live is not None and live.cancel_requested
        lease = self.leases[key] = Lease(
            key=key, owner=owner, expires_at=self.now + ttl, cancel_requested=cancelled, **data
        )
        return LeaseAttempt(acquired=True, lease=lease, taken_over=None if live else stored)

    def renew_lease(self, key: str, owner: str, ttl: timedelta = _MINUTE) -> Lease | None:
        live = self._live(key)
        if live is None or live.owner != owner:
            return None
        self.leases[key] = replace(live, expires_at=self.now + ttl)
        return self.leases[key]

    def release_lease(self, key: str, owner: str) -> bool:
        is_theirs = key in self.leases and self.leases[key].owner == owner
        if is_theirs:
            del self.leases[key]
        return is_theirs

    def get_leases(self, keys: list[str]) -> list[Lease]:
        """By key, which is how the provider's are sorted before they are compared."""
        return [lease for key in sorted(set(keys)) if (lease := self._live(key))]

    def mark_lease_cancel(self, key: str) -> bool:
        if live := self._live(key):
            self.leases[key] = replace(live, cancel_requested=True)
        return live is not None

    def list_expired_leases(self, prefix: str = "", limit: int = 100) -> list[Lease]:
        expired = [
            lease
            for key, lease in self.leases.items()
            if key.startswith(prefix) and not self._live(key)
        ]
        if len({lease.expires_at for lease in expired}) < len(expired):
            raise Undetermined  # Ties come in any order.
        return sorted(expired, key=lambda lease: lease.expires_at)[:limit]

    def _live(self, key: str) -> Lease | None:
        lease = self.leases.get(key)
        return lease if lease and self.now < lease.expires_at else None


def predict(script: Iterable[Step]) -> list[Prediction]:
    model = Model()
    for step in script:
        model.take(step)
    return model.predictions
