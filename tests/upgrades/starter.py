"""A process that connects when its input closes: `starter FILE` or `starter URL SCHEMA`."""

import asyncio
import sys

import reference_providers


async def main(address, schema=None):
    if schema is None:
        provider = reference_providers.SQLiteProvider(address)
    else:
        provider = reference_providers.PostgresProvider(address, schema=schema, pool_min=1)
    print("ready", flush=True)
    sys.stdin.read()
    async with provider:
        await provider.create_conversation(agent_id="starter")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
