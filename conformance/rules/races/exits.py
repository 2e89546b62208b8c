"""A process that has disconnected its provider can end."""

from conformance.harness import Effort, Lab, RuleFailure, rule
from conformance.harness.outcomes import CallRecord
from conformance.harness.remote import OPENING_SECONDS
from conformance.harness.requests import Request, request
from conformance.harness.showing import show_error
from conformance.interface import StorageError

_SECONDS_TO_EXIT = 10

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
    with lab.trial():
        pass  # The worker writes to a store of its own, so first see that new stores are empty.
    calls = [CallRecord(call=f"another process calls {each.method}") for each in requests]
    allowance = max(lab.settings.timeout, OPENING_SECONDS)
    worker = lab.workers.fresh()
    try:
        worker.wait_until_ready()
        visit = worker.ask(
            "visit_and_leave", requests=requests, claimed=lab.claimed, timeout=allowance
        )
        threads = worker.result_of(visit.result(3 * allowance), "its visit to a new store")
        has_exited = worker.exits_within(_SECONDS_TO_EXIT)
    except TimeoutError:
        raise RuleFailure("a call in another process never returned", calls=calls) from None
    except StorageError as refusal:
        message = f"a valid call in another process raised {show_error(refusal)}"
        raise RuleFailure(message, calls=calls) from None
    finally:
        lab.workers.end_single_use()
    if not has_exited:
        raise RuleFailure(
            f"a process was still running {_SECONDS_TO_EXIT} s after its last disconnect",
            expected="it exits",
            actual=f"these threads are left: {', '.join(threads)}"
            if threads
            else "a task that ignores its cancellation, or an exit handler, holds it",
            calls=calls,
        )
