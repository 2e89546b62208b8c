"""Every kind of write, in runs that each work on one family of records and end by deleting."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta

from conformance.harness import samples
from conformance.harness.samples import LEASE_KEY, LEASE_OWNER, SOME_TIME, Family
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider

type Write = Callable[[Trial, Provider, Family], Awaitable[object]]


@dataclass(frozen=True)
class Writes:
    """By the name of the method that each one tries."""

    steps: dict[str, Write]
    needs: tuple[str, ...] = ()

    def claimed_by(self, t: Trial) -> list[tuple[str, Write]]:
        return [(method, write) for method, write in self.steps.items() if t.can_call(method)]


async def _update_conversation(t: Trial, p: Provider, family: Family) -> None:
    deadline = {"action_due_at": None} if t.claims("action_deadlines") else {}
    changes = {"title": "", "metadata": {"pinned": True}, "state": {"step": 2}, **deadline}
    await p.update_conversation(family.conversation, **changes)


async def _update_conversation_if(t: Trial, p: Provider, family: Family) -> None:
    version = (await p.get_conversation(family.conversation)).version
    await p.update_conversation_if(family.conversation, version, title="new", state={})


async def _take_over(t: Trial, p: Provider, family: Family) -> None:
    t.clock.advance(10)
    await samples.lease(p, owner="taker", data={"taken": True})


_IDLE = samples.event(type="session.status_idle", data={"stop_reason": "end_turn"})

WRITES = {
    "conversations": Writes(
        {
            "create_conversation": lambda t, p, f: samples.conversation(p),
            "update_conversation": _update_conversation,
            "update_conversation_if": _update_conversation_if,
            "delete_conversation": lambda t, p, f: p.delete_conversation(f.conversation),
        }
    ),
    "messages": Writes(
        {
            "create_message": lambda t, p, f: samples.message(p, f.conversation),
            "update_message": lambda t, p, f: p.update_message(f.message, content="", metadata={}),
            "delete_message": lambda t, p, f: p.delete_message(f.message),
        }
    ),
    "files": Writes(
        {
            "save_file": lambda t, p, f: samples.file(p, conversation_id=f.conversation),
            "delete_file": lambda t, p, f: p.delete_file(f.file),
        }
    ),
    "purge": Writes(
        {"purge_expired_files": lambda t, p, f: p.purge_expired_files(before=SOME_TIME)},
        needs=("file_index",),
    ),
    "tasks": Writes(
        {
            "create_task": lambda t, p, f: samples.task(p),
            "update_task": lambda t, p, f: p.update_task(
                f.task, status="running", error="", conversation_id="", metadata={}, comments=[]
            ),
            "create_task_result": lambda t, p, f: samples.result(p, f.task, content="again"),
            "delete_task": lambda t, p, f: p.delete_task(f.task),
        }
    ),
    "events": Writes(
        {
            "events.append": lambda t, p, f: p.events.append(f.conversation, [_IDLE]),
            "events.prune": lambda t, p, f: p.events.prune(t.clock.now),
        },
        needs=("events",),
    ),
    "leases": Writes(
        {
            "mark_lease_cancel": lambda t, p, f: p.mark_lease_cancel(LEASE_KEY),
            "renew_lease": lambda t, p, f: p.renew_lease(
                key=LEASE_KEY, owner=LEASE_OWNER, ttl=timedelta(seconds=5)
            ),
            "acquire_lease": _take_over,
            "release_lease": lambda t, p, f: p.release_lease(key=LEASE_KEY, owner="taker"),
        },
        needs=("leases",),
    ),
}
