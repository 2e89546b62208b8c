"""The factories: which prefix a store gets, and what is left on a server that was given."""

import os
import subprocess
import sys
from secrets import token_hex
from urllib.parse import urlsplit

from conformance import Store
from reference_providers.mongodb import factories, factory

USE_A_STORE = """
import asyncio, pathlib, sys
from conformance import Store
from reference_providers.mongodb import motor_factory

async def main():
    async with motor_factory(store) as provider:
        await provider.create_task(agent_id="a", input="")
    if sys.argv[3:] == ["drop"]:
        await store._drop_hook()

store = Store(sys.argv[1], pathlib.Path(sys.argv[2]))
asyncio.run(main())
"""


def use_in_another_process(url, store, *arguments):
    command = [sys.executable, "-c", USE_A_STORE, store.name, store.directory, *arguments]
    subprocess.run(command, env=os.environ | {"CONFORMANCE_MONGODB_URL": url}, check=True)


async def test_processes_that_connect_first_meet_new_collections_until_there_are_plenty(
    mongodb_url, tmp_path_factory, monkeypatch
):
    async def use_store(*, elsewhere_first):
        store = Store(f"test_{token_hex(6)}", tmp_path_factory.mktemp("store"))
        provider = factory(store)
        if elsewhere_first:
            use_in_another_process(mongodb_url, store)
        async with provider:
            tasks = (await provider.get_tasks()).data
        await store._drop_hook()
        return provider._prefix.startswith(store.name), [task.input for task in tasks]

    await use_store(elsewhere_first=False)
    monkeypatch.setattr(factories, "_MOST_NEW_PREFIXES", 100)
    assert await use_store(elsewhere_first=True) == (True, [""])
    monkeypatch.setattr(factories, "_MOST_NEW_PREFIXES", 1)
    assert await use_store(elsewhere_first=True) == (False, [""])


def test_a_given_server_keeps_its_own_collections_and_none_of_ours(mongodb_url, blank, tmp_path):
    blank["tasks"].insert_one({"theirs": True})
    url = urlsplit(mongodb_url)._replace(path=f"/{blank.database.name}").geturl()
    url = url.replace("127.0.0.1", "localhost")  # A lookup is harder at exit than an address is.
    use_in_another_process(url, Store("agent_server", tmp_path), "drop")
    assert blank.database.list_collection_names() == ["agent_server_tasks"]
    assert blank.counts() == {"tasks": 1}


async def test_chunks_without_a_file_document_count_as_content(store, raw):
    raw["files.chunks"].insert_many({"files_id": "partial", "n": n} for n in range(3))
    raw["file_contents"].insert_one({"_id": "old"})
    assert await store._content_counter() == 2
