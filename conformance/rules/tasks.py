"""Tasks, with their statuses, comments and results."""

from datetime import timedelta
from itertools import combinations_with_replacement
from typing import Any, get_args

from msgspec.structs import replace

from conformance.harness import Trial, rule, samples
from conformance.harness.tables.readings import (
    check_readings,
    check_stored,
    check_written,
    page_of,
    read_family,
)
from conformance.interface import NotFoundError, Task, TaskComment, TaskResult, TaskStatus

_STATUSES = get_args(TaskStatus)


@rule(
    "tasks.create",
    """`create_task` stores `agent_id`, `input`, `user_id`, `conversation_id`, `callback_url`,
    `files` and `metadata` under a new `id`, with `created_at` and `updated_at` both now. `status`
    starts as "pending" and `comments` as `[]`. `metadata`, left out, is `{}`; the other optional
    fields, `error`, `started_at` and `completed_at` are `None`. `get_task` and `get_tasks` give the
    same record, and the task has no result yet.""",
    example="""
        task = await p.create_task(agent_id="a", input="Summarise this")
        await p.get_task(task.id)  # equal to task; task.status is "pending"
    """,
    cases={"required-fields": False, "every-field": True},
)
async def create(t: Trial, full: bool) -> None:
    """A field is missing from the insert or from one of the reads. Map rows to records in one
    place."""

    def fields() -> dict[str, Any]:
        optional = {
            "user_id": "ann",
            "conversation_id": "a label",
            "callback_url": "HTTPS://Example.com/done?a=1&b=%20",
            "files": [samples.nested("files")],
            "metadata": samples.nested("metadata"),
        }
        return {"agent_id": "agent", "input": "do it", **(optional if full else {})}

    for _ in range(2):
        now = t.clock.advance(ms=1234)
        created = await t.provider.create_task(**fields())
        expected = Task(**fields(), id=created.id, status="pending", created_at=now, updated_at=now)
        t.clock.advance(ms=1)
        await check_written(t, created, expected, "create_task")
        t.same(await t.provider.get_task_result(created.id), None, "a new task's result")


@rule(
    "tasks.status",
    """A task's `status` is "pending", "running", "waiting_for_input", "completed", "failed" or
    "cancelled", and any may follow any. A change of status sets or clears no other field but
    `updated_at`, and the `status` filter follows it.""",
    example="""
        await p.update_task(task.id, status="completed")  # completed_at stays None
        await p.update_task(task.id, status="pending")  # allowed
    """,
    cases={"other-fields-empty": False, "other-fields-set": True},
)
async def status(t: Trial, full: bool) -> None:
    """The workflow is the server's business. Store the status that is given, with no table of
    transitions, and leave `started_at`, `completed_at` and `error` to the caller."""
    p = t.provider
    expected = await (samples.full_task(t) if full else samples.task(p))
    # There and back between each two statuses makes every transition.
    pairs = combinations_with_replacement(_STATUSES, 2)
    for new in (each for first, second in pairs for each in (first, second, first)):
        old, what = expected.status, f"an update from {expected.status!r} to {new!r}"
        expected = replace(expected, status=new, updated_at=t.clock.advance(ms=1))
        t.same(await p.update_task(expected.id, status=new), expected, f"what {what} returned")
        t.same((await p.get_tasks(status=new)).data, [expected], f"the {new} tasks after {what}")
        if old != new and not full:
            t.same(await p.get_tasks(status=old), page_of([], 20), f"the {old} tasks after {what}")


@rule(
    "tasks.conversation-is-a-label",
    """A task's `conversation_id` is a label. It is not checked, on creation or in an update, and a
    conversation that it does name is left alone.""",
    example="await p.create_task(agent_id='a', input='go', conversation_id='anything')  # stored",
)
async def conversation_is_a_label(t: Trial) -> None:
    """The column has a foreign key or the type of your own ids. Make it plain text."""
    p = t.provider
    named, deleted = await samples.conversation(p), await samples.conversation(p)
    await p.delete_conversation(deleted.id)
    t.clock.advance(1)
    relabelled = await samples.task(p)
    for label in ("no such conversation", deleted.id, named.id):
        created = await samples.task(p, conversation_id=label)
        expected = replace(created, conversation_id=label)
        await check_written(t, created, expected, f"create_task(conversation_id={label!r})")
        updated = await p.update_task(relabelled.id, conversation_id=label)
        relabelled = replace(relabelled, conversation_id=label)
        await check_written(t, updated, relabelled, f"update_task(conversation_id={label!r})")
        page = await p.get_tasks(conversation_id=label)
        t.same(page, page_of([expected, relabelled], 20), f"the tasks labelled {label!r}")
    page = await p.get_tasks(conversation_id=deleted.id)
    t.same((len(page.data), page.total), (1, 1), "rows and total for a label that one task left")
    await check_stored(t, named, "after tasks named the conversation")


@rule(
    "tasks.comments",
    """`comments` is a list of `TaskComment`, which an update replaces whole. They read back in the
    order given, every field as given, and `created_at` as a datetime. Their `id` and `task_id` are
    the caller's and are not checked: they may repeat, or name another task or none. The kit tries
    up to 150 comments.""",
    example="""
        task = await p.update_task(task.id, comments=[*task.comments, one_more])
        await p.update_task(task.id, comments=[])  # none are left
    """,
)
async def comments(t: Trial) -> None:
    """Keep the list as one JSON value, and turn each item back into a `TaskComment` with a real
    datetime on every read. A table keyed or sorted by their ids or times does not fit."""
    p = t.provider
    task, other = await samples.task(p), await samples.task(p)
    other = await p.update_task(other.id, comments=[samples.comment(id="b", task_id=other.id)])

    def made(ids: list[str]) -> list[TaskComment]:
        return [
            TaskComment(
                id=id,
                task_id=(task.id, other.id, "no such task")[n % 3],
                role=("agent", "user")[n % 2],
                content=f"remark {n}",
                metadata={"at": "2020-01-02T03:04:05.678Z", "n": [n]} if n % 2 else {},
                created_at=samples.SOME_TIME + timedelta(milliseconds=n * 7 % 5),
            )
            for n, id in enumerate(ids)
        ]

    for ids in (["b", "c", "a"], ["a"], ["x", "x"], [str(n) for n in range(150)], [], ["b"]):
        updated = await p.update_task(task.id, comments=made(ids))
        what = f"update_task with {len(ids)} comments"
        await check_written(t, updated, replace(task, comments=made(ids)), what)
    await check_stored(t, other, "after another task's comments were replaced")


def _result_fields(label: str | None) -> dict[str, Any]:
    if label is None:
        return {"content": "plain"}
    json = {"metadata": samples.nested(label), "usage": {label: 12, "cost": 0.25}}
    return {"content": label, "files": [{"id": label}], **json}


@rule(
    "tasks.result",
    """`create_task_result` stores `content`, `files`, `metadata` and `usage` for a task under a new
    `id`, with `created_at` now. Left out, `metadata` is `{}`, and `files` and `usage` are `None`.
    `get_task_result` takes the task's id. The task itself is left alone, and updating it leaves the
    result alone.""",
    example="""
        r = await p.create_task_result(task_id=task.id, content="Done")
        await p.get_task_result(task.id)  # equal to r; the task is still "pending"
    """,
    cases={"required-fields": None, "every-field": "full"},
)
async def result(t: Trial, label: str | None) -> None:
    """A field is missing from the insert or the read, or storing a result also completes the task
    or moves its `updated_at`."""
    p, task = t.provider, await samples.task(t.provider)
    now = t.clock.advance(ms=1234)
    created = await p.create_task_result(task_id=task.id, **_result_fields(label))
    expected = TaskResult(**_result_fields(label), id=created.id, task_id=task.id, created_at=now)
    t.clock.advance(ms=1)
    await check_written(t, created, expected, "create_task_result")
    await check_stored(t, task, "after create_task_result")
    for new in _STATUSES:
        await p.update_task(task.id, status=new, metadata={"status": new})
        await check_stored(t, expected, f"after the task became {new}")


@rule(
    "tasks.result-replaced",
    """A task has one result. Creating another replaces every field, those left out included, keeps
    the first one's `id` and takes a new `created_at`. The task and other tasks' results are left
    alone.""",
    example="""
        first = await p.create_task_result(task_id=task.id, content="1", usage={"tokens": 5})
        await p.create_task_result(task_id=task.id, content="2")  # first.id, and usage is None
    """,
)
async def result_replaced(t: Trial) -> None:
    """Upsert on `task_id`, setting every column but `id`, and return the id that is stored rather
    than the one that you made for the insert."""
    p, task = t.provider, await samples.full_task(t)
    bystander = await samples.full_result(t, (await samples.task(p)).id)
    id = (await p.create_task_result(task_id=task.id, **_result_fields("first"))).id
    for label, ms in (("second", 1000), (None, 1), ("same instant", 0)):
        now = t.clock.advance(ms=ms)
        replaced = await p.create_task_result(task_id=task.id, **_result_fields(label))
        expected = TaskResult(**_result_fields(label), id=id, task_id=task.id, created_at=now)
        await check_written(t, replaced, expected, "another create_task_result")
    await check_stored(t, task, "after its result was replaced")
    await check_stored(t, bystander, "after another task's result was replaced")


@rule(
    "tasks.delete",
    """`delete_task` deletes the task, whatever its status, and its result. Other tasks stay, and so
    do the conversation and the files that it names. Deleting it again does nothing.""",
    example="""
        await p.delete_task(task.id)
        await p.get_task(task.id), await p.get_task_result(task.id)  # None, None
    """,
)
async def delete(t: Trial) -> None:
    """The result is left behind. SQLite cascades only on a connection that has run
    `PRAGMA foreign_keys = ON`."""
    p, family = t.provider, await samples.family(t)
    before = await read_family(t, p, family)
    t.clock.advance(1)
    for state in _STATUSES:
        files = [{"id": family.file}]
        given = {"user_id": "user", "conversation_id": family.conversation, "files": files}
        id = (await samples.task(p, **given)).id
        await p.update_task(id, status=state)
        await samples.result(p, id, files=files)
        await p.delete_task(id)
        when = f"after a {state} task was deleted"
        t.same(await p.get_task(id), None, f"get_task {when}")
        t.same(await p.get_task_result(id), None, f"get_task_result {when}")
    await p.delete_task(id)
    await t.raises(NotFoundError, samples.result(p, id), "a result for a deleted task")
    kept = page_of([before["get_task"]], 20)
    labels = {"agent_id": "agent", "conversation_id": family.conversation, "status": "failed"}
    for query in ({}, {"user_id": "user"}, *({name: value} for name, value in labels.items())):
        t.same(await p.get_tasks(**query), kept, f"get_tasks({query or ''}) after delete_task")
    check_readings(t, await read_family(t, p, family), before, "after other tasks were deleted")
