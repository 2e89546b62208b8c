"""The races again, with the callers in three processes that are released together."""

from conformance.harness import Effort, rule
from conformance.harness.catalog import Case, Rule
from conformance.harness.processes.remote import ProcessRace
from conformance.harness.trial import Trial
from conformance.rules.races import creates, deletes, events, histories, leases, updates


def _cases(original: Rule, *labels: str) -> list[Case]:
    """The cases with these labels, or with no labels all of them."""
    by_label = {case.id.removeprefix(original.id).strip("[]"): case for case in original.cases}
    return [by_label[label] for label in labels or by_label]


def _labelled(*groups: list[Case]) -> dict[str, Case]:
    cases = [case for group in groups for case in group]
    return {case.id.partition(".")[2].replace("[", ".").rstrip("]"): case for case in cases}


async def _across_processes(t: Trial, case: Case) -> None:
    await case.rule.test(t, *case.arguments, race_type=ProcessRace)


@rule(
    "processes.leases",
    """Leases hold across processes. Of twelve askers in three processes, on a new key or an
    expired one, exactly one wins and the others name it; and a renewal, a release or a cancel
    request in one process and a call in another act as if one came first.""",
    needs=("multi_instance", "leases"),
    example="""await p.acquire_lease(key="k", owner=str(os.getpid()))  # true in one only""",
    cases=_labelled(
        _cases(leases.one_winner, "new-key", "expired-key"),
        _cases(leases.takeover_stands, "release_lease"),
        _cases(histories.pairs_at_once, "renew-cancel"),
    ),
    effort=Effort.STANDARD,
)
async def leases_across_processes(t: Trial, case: Case) -> None:
    """The check and the write are guarded by an asyncio or threading lock, which another process
    does not see. Decide in one conditional write, or under a lock that the database holds."""
    await _across_processes(t, case)


@rule(
    "processes.updates",
    """Updates hold across processes. Of twelve writers at one version in three processes exactly
    one wins; updates of different fields all take effect; each plain update adds one to the
    version and returns its own result; and results created at once keep one id.""",
    needs="multi_instance",
    example="""await p.update_conversation_if(id, 0, title="mine")  # None in all but one""",
    cases=_labelled(
        _cases(updates.one_writer_wins),
        _cases(updates.own_update, "conversation"),
        _cases(updates.different_fields),
        _cases(updates.one_result_at_once, "first"),
    ),
    effort=Effort.STANDARD,
)
async def updates_across_processes(t: Trial, case: Case) -> None:
    """The record is read, changed and written back under a lock that only one process sees. Write
    only the given fields, with the version in the write's own condition."""
    await _across_processes(t, case)


@rule(
    "processes.events",
    """The event log holds across processes. Batches appended at once from three processes take
    the next numbers with no hole and no repeat, a follower in a fourth misses none of them, and
    `stop_reason` follows their numbers.""",
    needs=("multi_instance", "events"),
    example="""(await p.events.append(id, [event]))[0].seq  # 1, 2 and 3 in three processes""",
    cases=_labelled(
        _cases(events.appends_at_once, "new-log"),
        _cases(events.follower_misses_nothing),
        _cases(events.stop_reason_in_a_race, "idle-running"),
    ),
    effort=Effort.STANDARD,
)
async def events_across_processes(t: Trial, case: Case) -> None:
    """The counter, or the lock that keeps appends in order, lives in the process's memory. Keep it
    in the database, and hold it there until the events are visible."""
    await _across_processes(t, case)


@rule(
    "processes.creates",
    """Conversations, messages, files and tasks created at once in three processes are all stored
    under different ids, and their ties are listed in one order in every process.""",
    needs="multi_instance",
    example="""(await p.create_task(agent_id="a", input="x")).id  # different in each process""",
    cases=_labelled(_cases(creates.creates)),
    effort=Effort.STANDARD,
)
async def creates_across_processes(t: Trial, case: Case) -> None:
    """Ids or tie-breakers come from the clock and a counter in memory, which repeat in another
    process. Make ids random, and end each sort on something unique."""
    await _across_processes(t, case)


@rule(
    "processes.deletes",
    """A delete in one process that races a write to a child in another leaves no orphan and no
    revival, and raises no error but the write's `NotFoundError`.""",
    needs="multi_instance",
    example="""
        await p.delete_task(id)  # while another process calls create_task_result
        await p.get_task_result(id)  # None, once both have returned
    """,
    cases=_labelled(
        _cases(
            deletes.delete_beside_child_write,
            "conversation-create_message",
            "conversation-save_file",
            "conversation-append",
            "task-first-result",
        )
    ),
    effort=Effort.STANDARD,
)
async def deletes_across_processes(t: Trial, case: Case) -> None:
    """The parent is checked under a lock that only one process sees. Check it in the transaction
    that writes the child, or check again after the write and undo it."""
    await _across_processes(t, case)
