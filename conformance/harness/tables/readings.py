"""Reading records back through every method that shows them."""

from collections.abc import Sequence
from typing import Any

from conformance.harness.copying import copied
from conformance.harness.samples import LEASE_KEY, SOME_TIME, Family
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider
from conformance.interface import Conversation, FileRecord, Message, Page, Task, TaskResult

_GETTERS: dict[type, str] = {
    Conversation: "get_conversation",
    Message: "get_message",
    FileRecord: "get_file",
    Task: "get_task",
    TaskResult: "get_task_result",
}


async def check_written(t: Trial, returned: object, expected: Any, what: str) -> None:
    """The write `what` returned the expected record, and reads show the same."""
    t.same(returned, expected, f"what {what} returned")
    await check_stored(t, expected, f"after {what}")


async def check_stored(t: Trial, expected: Any, when: str) -> None:
    """The record's get method and its list both show it as expected."""
    p, getter = t.provider, _GETTERS[type(expected)]
    id = expected.task_id if isinstance(expected, TaskResult) else expected.id
    t.same(await p.call(getter, id), expected, f"{getter} {when}")
    if isinstance(expected, Conversation | Task):
        lister, args = f"{getter}s", []
    elif isinstance(expected, Message):
        lister, args = "get_messages", [expected.conversation_id]
    elif isinstance(expected, FileRecord) and expected.conversation_id and t.claims("file_index"):
        lister, args = "list_files", [expected.conversation_id]
    else:
        return
    page = await p.call(lister, *args, limit=1000)
    t.same([each for each in page.data if each.id == id], [expected], f"{lister} {when}")


def check_page(t: Trial, page: Page[Any], label: str, expected: Page[str], what: str) -> None:
    """Compare a page, with each record reduced to its field `label`."""
    t.same([getattr(each, label) for each in page.data], expected.data, f"each {label} in {what}")
    for field in ("total", "limit", "offset", "has_more"):
        t.same(getattr(page, field), getattr(expected, field), f"{field} of {what}")


def page_of(matches: Sequence[Any], limit: int, offset: int = 0) -> Page[Any]:
    """The page that a list with these matches gives."""
    data, total = list(matches[offset:][:limit]), len(matches)
    has_more = offset + len(data) < total
    return Page(data=data, total=total, limit=limit, offset=offset, has_more=has_more)


async def read_family(t: Trial, p: Provider, family: Family) -> dict[str, Any]:
    """By method, a deep copy of what each read that takes one of the family's ids gives."""
    arguments = {
        "get_conversation": family.conversation,
        "get_message": family.message,
        "get_messages": family.conversation,
        "get_file": family.file,
        "get_file_content": family.file,
        "list_files": family.conversation,
        "get_task": family.task,
        "get_task_result": family.task,
        "events.list": family.conversation,
        "events.summary": [family.conversation],
    }
    return {
        method: copied(await p.call(method, argument))
        for method, argument in arguments.items()
        if t.can_call(method)
    }


async def read_everything(t: Trial, p: Provider, family: Family) -> dict[str, Any]:
    """`read_family`, and the reads that span the store."""
    seen = {
        "get_conversations": await p.get_conversations(),
        "get_tasks": await p.get_tasks(),
        "get_tasks by status": await p.get_tasks(status="failed"),
    }
    if t.claims("pinned_first"):
        seen["get_conversations, pinned first"] = await p.get_conversations(pinned_first=True)
    if t.claims("action_deadlines"):
        seen["get_conversations that are due"] = await p.get_conversations(
            action_due_before=SOME_TIME
        )
    if t.claims("leases"):
        seen["get_leases"] = await p.get_leases([LEASE_KEY])
        seen["list_expired_leases"] = await p.list_expired_leases()
    return copied(seen) | await read_family(t, p, family)


def check_readings(t: Trial, actual: dict[str, Any], expected: dict[str, Any], when: str) -> None:
    for read, value in expected.items():
        t.same(actual[read], value, f"{read} {when}")


def scattered(known: Sequence[str], count: int) -> list[str]:
    """`count` ids that name nothing, with the known ones among them and then repeated.

    Some sit on both sides of each place where a provider is likely to cut the list into batches.
    """
    edges = (0, 100, 500, 900, 999, 1000, 1024, 5000, 10_000, 32_766, 32_767, 65_535)
    places = sorted({(edge + side) % count for edge in edges for side in (-1, 0)})
    places += range(count // 3, count, 7)
    ids = [f"unknown-{n}" for n in range(count)]
    for place, id in zip(dict.fromkeys(places), known, strict=False):
        ids[place] = id
    return [*ids, *known[30:60]]
