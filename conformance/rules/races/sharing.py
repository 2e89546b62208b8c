"""Several provider objects and processes on one store see one set of data."""

import asyncio

from conformance.harness import Effort, Lab, Provider, Trial, rule, samples
from conformance.harness.faults.staged_deletes import claimed_kinds
from conformance.harness.processes.orders import Manner
from conformance.harness.processes.remote import Starter, opening_patience, providers_in


@rule(
    "processes.writes-are-seen",
    """Each write and delete that has returned in one process is seen at once in another, even by
    one that has read the same records before.""",
    needs="multi_instance",
    example="""
        await p.delete_task(id)  # in one process
        await p.get_task(id)  # None in every other
    """,
    effort=Effort.STANDARD,
)
async def processes_see_writes(t: Trial) -> None:
    """Data or a cache lives in a module's or a class's variable, or the write has not committed.
    The factory must find its data from `store.name`, `store.directory` and the environment."""
    (writer,) = await providers_in(t, t.workers.crew()[:1])
    for kind in claimed_kinds(t).values():
        write = await kind.stage(t)  # Which reads it all first, and so fills any cache.
        write.result = await write.request.send(writer)
        what = f"reads straight after {write.request.method} returned in another process"
        t.same(await write.look(t.provider), write.after, what)


@rule(
    "processes.no-file-without-content",
    """A file that another process is saving is never listed before its content can be read.""",
    needs=("multi_instance", "persistent", "file_index"),
    example="""
        newest = (await p.list_files(id, order="desc")).data[0]  # while another process saves
        await p.get_file_content(newest.id)  # its content, never None
    """,
    effort=Effort.STANDARD,
)
async def no_file_without_content(t: Trial) -> None:
    """The record is committed before the content, so a kill between the two would leave a file
    that cannot be read. Store the content first, or both in one transaction."""
    (writer,) = await providers_in(t, t.workers.crew()[:1])
    id = (await samples.conversation(t.provider)).id

    async def save(count: int) -> None:
        for n in range(count):
            # On a fast disk, the gap between two commits is shorter than a read.
            writer.raw.next_manner = Manner(dawdle=0.002)
            await samples.file(writer, conversation_id=id, name=str(n), content=b"%d" % n * 400)

    saving = t.spawn(save(t.scaled(5, 150, 200)), "writer")
    while not saving.done():
        for newest in (await t.provider.list_files(id, order="desc", limit=1)).data:
            content = await t.provider.get_file_content(newest.id)
            what = "the content of a file that was listed while another process was saving it"
            t.same(content, newest.name.encode() * 400, what)
        await asyncio.sleep(0)
    await saving


@rule(
    "processes.first-connects",
    """Three processes may connect to a new store at once. None fails, and all of them reach the
    same data.""",
    needs="multi_instance",
    example="""await factory(store).connect()  # in three processes at once, on a new store""",
    effort=Effort.STANDARD,
)
def first_connects(lab: Lab) -> None:
    """`connect` checks for its tables and then creates them, under no lock that other processes
    see. Take one in the database. On SQLite, switching to WAL can fail as busy whatever the busy
    timeout, so try it again."""
    starter = Starter(30 if lab.settings.effort is Effort.THOROUGH else 3, in_lockstep=True)

    async def connect_all(t: Trial) -> list[Provider]:
        providers = await providers_in(t, t.workers.crew(), connect=False)
        remotes = [each.raw for each in providers]
        starter.arm(t, remotes)
        with opening_patience(t):
            await t.together(*(p.connect() for p in providers))
        starter.tally(remotes)
        await t.provider.connect()
        return providers

    while starter.wants_another():
        with lab.trial(connect=False) as t:
            providers = t.run(connect_all(t))
            lab.check_empty(t)
            t.run(_check_one_set_of_data(t, providers))
    starter.report_to(t)


@rule(
    "concurrency.first-connects",
    """Several provider objects may connect to a new store at once (four are tried). None fails,
    and all of them reach the same data.""",
    needs="multi_instance",
    example="""await gather(*(factory(store).connect() for _ in range(4)))""",
    effort=Effort.STANDARD,
)
def objects_connect_first(lab: Lab) -> None:
    """`connect` checks for its tables and then creates them. Create them under a lock that the
    database holds; on PostgreSQL even CREATE TABLE IF NOT EXISTS needs one."""

    async def connect_all(t: Trial) -> list[Provider]:
        providers = [t.provider] + [await t.another(connect=False) for _ in range(3)]
        await t.together(*(p.connect() for p in providers))
        return providers

    for _ in range(20 if lab.settings.effort is Effort.THOROUGH else 2):
        with lab.trial(connect=False) as t:
            providers = t.run(connect_all(t))
            lab.check_empty(t)
            t.run(_check_one_set_of_data(t, providers))


async def _check_one_set_of_data(t: Trial, providers: list[Provider]) -> None:
    made = [await samples.conversation(p) for p in providers]
    for p in providers:
        found = [await p.get_conversation(each.id) for each in made]
        t.same(found, made, "conversations made through providers that connected at once")
