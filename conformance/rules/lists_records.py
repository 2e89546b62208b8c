"""A list gives the same whole records whichever of its options are used."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import combinations
from typing import Any

from msgspec.structs import replace

from conformance.harness import Trial, rule, samples, show
from conformance.harness.copying import copied
from conformance.harness.flags import ARGUMENT_FLAGS
from conformance.harness.tables import awkward, fields

type _Options = dict[str, Any]
type _Scene = tuple[list[Any], list[str], _Options]
"""Three stored records, the list's positional arguments, and options that each leave some."""

_PAGING: _Options = {"limit": 2, "offset": 1}
_BY_UPDATE: _Options = {**_PAGING, "order": "asc", "order_by": "updated_at"}


async def _three(
    t: Trial, create: Callable[..., Awaitable[Any]], table: fields.Fields
) -> list[Any]:
    records = []
    for _ in range(3):
        t.clock.advance(ms=7)
        given = awkward.values_for(field for field in table if t.claims(*field.needs))
        records.append(replace(await create(**copied(given)), **given))
    return records


def _filters(record: Any, *names: str) -> _Options:
    return {name: getattr(record, name) for name in names}


async def _conversations(t: Trial) -> _Scene:
    records = await _three(t, partial(samples.full_conversation, t), fields.CONVERSATION)
    pinned = {**records[1].metadata, "pinned": True}
    records[1] = await t.provider.update_conversation(records[1].id, metadata=pinned)
    flagged = {"pinned_first": True, "action_due_before": samples.SOME_TIME}
    options = {name: value for name, value in flagged.items() if t.claims(ARGUMENT_FLAGS[name])}
    return records, [], _filters(records[0], "agent_id", "user_id") | _BY_UPDATE | options


async def _messages(t: Trial) -> _Scene:
    id = (await samples.conversation(t.provider)).id
    records = await _three(t, partial(samples.full_message, t, id), fields.MESSAGE)
    records[1] = await t.provider.update_message(records[1].id, content=awkward.MIXED)
    cursors = {"after": records[0].id, "before": records[-1].id}
    return records, [id], {**_PAGING, "order": "desc", **cursors}


async def _files(t: Trial) -> _Scene:
    parent = await samples.message(t.provider, (await samples.conversation(t.provider)).id)
    records = await _three(t, partial(samples.full_file, t, parent), fields.FILE)
    return records, [parent.conversation_id], {**_PAGING, "order": "desc"}


async def _tasks(t: Trial) -> _Scene:
    records = await _three(t, partial(samples.full_task, t), fields.TASK)
    records[1] = await t.provider.update_task(records[1].id, error=awkward.MIXED)
    filters = _filters(records[0], "agent_id", "user_id", "conversation_id", "status")
    return records, [], filters | _BY_UPDATE


async def _events(t: Trial) -> _Scene:
    id = (await samples.conversation(t.provider)).id

    async def append(**given: Any) -> Any:
        return (await t.provider.events.append(id, [samples.event(**given)]))[0]

    records = await _three(t, append, fields.EVENT)
    options = {"after": 1, "before": 3, "types": [records[0].type], "limit": 2, "order": "desc"}
    return records, [id], options


async def _leases(t: Trial) -> _Scene:
    keys = ["key-1", "key-2", "key-3"]

    async def acquire(**given: Any) -> Any:
        key, ttl = keys.pop(), timedelta(milliseconds=1)
        lease = (await samples.lease(t.provider, key=key, ttl=ttl, **given)).lease
        await t.provider.mark_lease_cancel(key)
        return replace(lease, cancel_requested=True)

    records = await _three(t, acquire, fields.LEASE_TAKEN_OVER)
    t.clock.advance(ms=1)
    return records, [], {"prefix": "key-", "limit": 2}


@dataclass(frozen=True)
class _List:
    method: str
    arrange: Callable[[Trial], Awaitable[_Scene]]
    identity: str = "id"
    needs: tuple[str, ...] = ()

    def records_in(self, answer: Any) -> Any:
        if self.method == "list_expired_leases":
            return answer
        return answer.events if self.method == "events.list" else answer.data

    def choices(self, options: _Options) -> Iterator[_Options]:
        for count in range(3):
            for names in combinations(options, count):
                if self.method != "get_messages" or set(names) != {"after", "before"}:
                    yield {name: options[name] for name in names}


_LISTS = (
    _List("get_conversations", _conversations),
    _List("get_messages", _messages),
    _List("list_files", _files, needs=("file_index",)),
    _List("get_tasks", _tasks),
    _List("events.list", _events, "seq", ("events",)),
    _List("list_expired_leases", _leases, "key", ("leases",)),
)


@rule(
    "lists.whole-records",
    """A list gives whole records, with every field as it was written, whichever filters, order,
    cursor and page are asked for. Tried with each option alone and with each pair.""",
    example="(await p.get_conversations(pinned_first=True)).data[0].state  # as it was written",
    cases={each.method: each for each in _LISTS},
)
async def whole_records(t: Trial, case: _List) -> None:
    """One option has a query of its own, which leaves out a column or does not decode one. Turn
    rows into records in one place."""
    records, parent, options = await case.arrange(t)
    written = {getattr(each, case.identity): copied(each) for each in records}
    for given in case.choices(options):
        what = f"{case.method}({', '.join(f'{k}={show(v, 60)}' for k, v in given.items())})"
        listed = case.records_in(await t.provider.call(case.method, *parent, **copied(given)))
        if not listed:
            t.fail(f"{what} leaves out records that match", expected="one or more", actual="none")
        for record in listed:
            t.same(record, written.get(getattr(record, case.identity)), f"a record in {what}")
