"""A process that has disconnected its provider can end."""

from conformance.harness import Effort, Inconclusive, Lab, NotVerified, RuleFailure, rule
from conformance.harness.outcomes import CallRecord
from conformance.harness.processes.remote import OPENING_SECONDS
from conformance.harness.processes.workers import Worker
from conformance.harness.racing.requests import Request, request
from conformance.harness.showing import show_error
from conformance.interface import StorageError

SECONDS_TO_EXIT = 10

_CONNECT, _DISCONNECT = request("connect"), request("disconnect")
_USE = [
    request("create_conversation", agent_id="agent"),
    request("save_file", name="notes.txt", mime_type="text/plain", content=b"bytes"),
    request("get_tasks"),
]


@rule(
    "lifecycle.process-exits",
    """Once a provider is disconnected, nothing of it keeps the process from exiting (10 seconds
    are allowed). One `disconnect` is enough after `connect` was called twice, and after a
    reconnect.""",
    example="""
        await p.connect(); await p.connect(); await p.disconnect()  # the program can now end
    """,
    cases={
        "connect-twice": [_CONNECT, *_USE, _CONNECT, *_USE, _DISCONNECT],
        "reconnect": [_CONNECT, *_USE, _DISCONNECT, _CONNECT, *_USE, _DISCONNECT],
    },
    effort=Effort.STANDARD,
)
def process_exits(lab: Lab, requests: list[Request]) -> None:
    """A second `connect` opens a second connection and forgets the first, whose thread (aiosqlite
    has one) is never stopped; or `disconnect` leaves a thread or a task running. Return early from
    `connect` when connected, and stop in `disconnect` all that it started."""
    # Here first: that sees whether new stores are empty, and explains a call that fails or hangs.
    with lab.trial() as t:
        for each in requests[1:]:
            t.run(each.send(t.provider))
    worker = lab.workers.fresh()
    try:
        threads = _visit(lab, worker, requests)
        has_exited = worker.exits_within(SECONDS_TO_EXIT)
    finally:
        lab.workers.end_single_use()
    if not has_exited:
        raise RuleFailure(
            f"a process was still running {SECONDS_TO_EXIT:g} s after its last disconnect",
            expected="it exits",
            actual=f"these threads are left: {', '.join(threads)}"
            if threads
            else "a task that ignores its cancellation, or an exit handler, holds it",
            calls=[CallRecord(call=f"another process calls {each.method}") for each in requests],
        )


def _visit(lab: Lab, worker: Worker, requests: list[Request]) -> list[str]:
    """Have the worker make the calls. Returns the names of the threads that it has left."""
    seconds = lab.settings.timeout + OPENING_SECONDS
    try:
        worker.wait_until_ready()
        visit = worker.ask(
            "visit_and_leave", requests=requests, claimed=lab.claimed, seconds=seconds
        )
        threads: list[str] = worker.result_of(visit.result(2 * seconds), "its calls")
    except (Inconclusive, RuleFailure, StorageError, TimeoutError) as error:
        detail = error.failure.actual if isinstance(error, RuleFailure) else None
        reason = f"the factory does not work in another process ({show_error(error)})"
        reason += f": {detail}" if detail else ""
        # Only these two claims promise that it does.
        if lab.claimed.isdisjoint({"persistent", "multi_instance"}):
            raise NotVerified(reason) from None
        if isinstance(error, Inconclusive | RuleFailure):
            raise
        raise RuleFailure(reason) from None
    return threads
