"""Callers that have nothing to do with each other, and so must not disturb each other."""

from collections.abc import Awaitable
from typing import Any

from conformance.harness import Provider, Trial, rule, samples
from conformance.harness.racing.crowds import CREATES, Creates, check_created
from conformance.harness.racing.races import CROWD, Race
from conformance.interface import NewEvent, NotFoundError, ValidationError


@rule(
    "concurrency.creates",
    """Twelve conversations, messages, files or tasks created at once are all stored, each under
    an id of its own, and each call returns its own record. Whatever order these ties take, it is
    the same on every read and through every provider object, and `desc` is its reverse.""",
    example="""
        await gather(*(p.create_task(agent_id="a", input=str(n)) for n in range(12)))
        (await p.get_tasks()).total  # 12
    """,
    cases=CREATES,
)
async def creates(t: Trial, kind: Creates, race_type: type[Race] = Race) -> None:
    """A create reads a list or a counter and writes it back, or reads "the last row" as its
    result. If only the order is wrong: the tie-breaker repeats across objects, so end the sort
    on something unique."""
    race = await race_type.among(t, CROWD)
    for providers in race.rounds():
        parent = await samples.conversation(t.provider, title=f"round {race.number}")
        requests = [kind.request(parent, n) for n in range(CROWD)]
        calls = [each.send(p) for each, p in zip(requests, providers, strict=True)]
        made = list(zip(requests, await race.run(*calls), strict=True))
        await check_created(t, kind, parent, made, providers[:2])


@rule(
    "concurrency.refusals-stay-apart",
    """A refused write affects no call that runs beside it: good writes gathered with refused ones
    are all stored, and a reader beside them never sees any part of a refused write, nor sees a
    record that then goes away.""",
    example="""
        await gather(p.create_message(conversation_id=id, role="user", content="kept"),
                     p.update_task("unknown", error="x"), return_exceptions=True)
        (await p.get_messages(id)).total  # 1
    """,
)
async def refusals_stay_apart(t: Trial) -> None:
    """Coroutines share one connection, and so one transaction: one's rollback undoes another's
    write, and one's commit keeps another's half. Give each transaction a connection, or hold a
    lock from its start to its end, for reads too."""
    race = await Race.among(t, CROWD)
    elsewhere = await samples.message(t.provider, (await samples.conversation(t.provider)).id)
    for providers in race.rounds():
        await _good_beside_refused(t, race, providers, elsewhere.id)


async def _good_beside_refused(
    t: Trial, race: Race, providers: list[Provider], foreign_message: str
) -> None:
    p, unknown = t.provider, "0" * 12 + "f" * 12
    parent, task = await samples.conversation(p), await samples.task(p)
    agent = f"agent {race.number}"
    tasks_seen: set[str] = set()

    async def refused(kind: Any, call: Awaitable[object], what: str) -> None:
        await t.raises(kind, call, f"{what}, beside other writes")

    async def read() -> None:
        tasks_seen.update(each.id for each in (await p.get_tasks(agent_id=agent)).data)
        if t.claims("events"):
            listed = (await p.events.list(parent.id)).events
            t.same([e.type for e in listed if e.type != "good"], [], "events of a refused batch")

    q = iter(providers)
    calls = [
        samples.message(next(q), parent.id, content="first"),
        refused(NotFoundError, samples.message(next(q), unknown), "an unknown conversation"),
        next(q).update_conversation(parent.id, title="kept"),
        refused(NotFoundError, samples.result(next(q), unknown), "an unknown task"),
        samples.task(next(q), agent_id=agent),
        refused(
            ValidationError,
            samples.file(next(q), conversation_id=parent.id, message_id=foreign_message),
            "a file of another conversation's message",
        ),
        samples.file(next(q), conversation_id=parent.id, content=agent.encode()),
        refused(NotFoundError, next(q).update_task(unknown, error="x"), "an unknown task"),
        samples.result(next(q), task.id),
        refused(NotFoundError, samples.file(next(q), message_id=unknown), "an unknown message"),
    ]
    if t.claims("events"):
        bad = [NewEvent(type="refused"), NewEvent(type="refused"), NewEvent(type="x" * 65)]
        calls.append(next(q).events.append(parent.id, [NewEvent(type="good")]))
        calls.append(refused(ValidationError, next(q).events.append(parent.id, bad), "a bad batch"))
    message, _, _, _, created, _, file, _, result, *appended = await race.run(*calls, watcher=read)

    what = "written beside refused writes"
    t.same((await p.get_messages(parent.id)).data, [message], f"the message {what}")
    t.same((await p.get_conversation(parent.id)).title, "kept", f"the title {what}")
    t.same(sorted(tasks_seen), [created.id], f"the ids that a reader saw of the task {what}")
    t.same(await p.get_task(created.id), created, f"the task {what}")
    t.same(await p.get_file_content(file.id), agent.encode(), f"the file {what}")
    t.same(await p.get_task_result(task.id), result, f"the result {what}")
    if t.claims("file_index"):
        t.same((await p.list_files(parent.id)).data, [file], f"list_files of the file {what}")
    if t.claims("events"):
        t.same((await p.events.list(parent.id)).events, appended[1], f"the event {what}")


@rule(
    "concurrency.connect-beside-writes",
    """Calling `connect` again on a connected provider does not disturb a write in flight.""",
    example="""await gather(p.create_task(agent_id="a", input="kept"), p.connect())""",
)
async def connect_beside_writes(t: Trial) -> None:
    """A repeated `connect` replaces the connection, or the data. Return early when connected."""
    race = Race(t, [t.provider], 2)
    parent = await samples.conversation(t.provider)
    for p, _ in race.rounds():
        message, _ = await race.run(samples.message(p, parent.id), p.connect())
        t.same(await p.get_message(message.id), message, "a message created during a connect")
