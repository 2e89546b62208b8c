"""On a clock that runs, a write still returns the times that it stored."""

from collections.abc import Awaitable, Callable
from typing import Any

from conformance.harness import Provider, Trial, rule, samples
from conformance.harness.samples import LEASE_KEY, LEASE_OWNER, Family
from conformance.harness.tables.readings import check_stored
from conformance.interface import Lease, LeaseAttempt


async def _update_if(p: Provider, family: Family) -> Any:
    return await p.update_conversation_if((await samples.conversation(p)).id, 0)


_WRITES: dict[str, Callable[[Provider, Family], Awaitable[Any]]] = {
    "create_conversation": lambda p, f: samples.conversation(p),
    "update_conversation": lambda p, f: p.update_conversation(f.conversation),
    "update_conversation_if": _update_if,
    "update_message": lambda p, f: p.update_message(f.message, content="edited"),
    "save_file": lambda p, f: samples.file(p, message_id=f.message),
    "create_task": lambda p, f: samples.task(p),
    "update_task": lambda p, f: p.update_task(f.task, status="running"),
    "create_task_result": lambda p, f: samples.result(p, f.task),
    "acquire_lease": lambda p, f: samples.lease(p),
    "renew_lease": lambda p, f: p.renew_lease(key=LEASE_KEY, owner=LEASE_OWNER),
}


@rule(
    "times.running-clock",
    """The times in what a write returns are the times that it stored, even if the clock moves
    during the call.""",
    example="await p.get_task(task.id) == task  # however long create_task took",
)
async def running_clock(t: Trial) -> None:
    """The clock is read once for the row and again for the record returned. Read it once."""
    p, family = t.provider, await samples.family(t)
    for method, write in _WRITES.items():
        if not t.can_call(method):
            continue
        with t.clock.running():
            returned = await write(p, family)
        when = f"after {method} on a running clock, against what it returned"
        if isinstance(returned, Lease | LeaseAttempt):
            lease = returned.lease if isinstance(returned, LeaseAttempt) else returned
            t.same(await p.get_leases([LEASE_KEY]), [lease], f"get_leases {when}")
        else:
            await check_stored(t, returned, when)
