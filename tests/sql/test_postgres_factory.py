"""The factory hands out emptied schemas, and leaves none on a server that it was given."""

import json
import os
import subprocess
import sys

SCRIPT = """
import asyncio, json, pathlib, sys, tempfile
from conformance import Store
from reference_providers.postgres import factory

async def use(name, providers):
    store = Store(name, pathlib.Path(tempfile.mkdtemp(dir=sys.argv[2])))
    provider, *_ = [factory(store) for _ in range(providers)]
    async with provider:
        found = (await provider.get_conversations()).total, await provider.count_file_contents()
        await provider.create_conversation(agent_id="agent")
        await provider.save_file(name="f", mime_type="a/b", content=b"")
        (oid,), = await provider._read(f"SELECT '{provider._schema}'::regnamespace::oid")
    dropping = asyncio.ensure_future(store._drop_hook())
    await asyncio.sleep(0)
    if providers == 1:  # The last one is cut short, as by Ctrl-C.
        await dropping
    return [*found, oid]

stores = zip("abc", [1, 1, 2])
print(json.dumps([asyncio.run(use(sys.argv[1] + end, count)) for end, count in stores]))
"""


async def test_stores_start_empty_and_are_gone_at_exit(postgres, tmp_path):
    # A host name needs a lookup, which is harder at exit than an address is.
    url = postgres.url.replace("@127.0.0.1", "@localhost")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, postgres.schema, tmp_path],
        env=os.environ | {"CONFORMANCE_POSTGRES_URL": url},
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    first, second, shared = json.loads(done.stdout)
    assert first[:2] == second[:2] == shared[:2] == [0, 0]
    assert first[2] == second[2] != shared[2]
    ours = "SELECT nspname FROM pg_namespace WHERE starts_with(nspname, $1)"
    assert await postgres.sql(ours, postgres.schema) == []
