"""Every get, append, lease call, cursor page and first page reads only what it returns."""

from contextlib import suppress

import pytest

from conformance import NotFoundError
from tests.sql import plans

SIZE = 1000
# A page of 20 stays under these; a pass over a table or an index of this size does not.
MOST_SQLITE_STEPS = 2000
MOST_POSTGRES_ROWS_AND_PAGES = 200


def check(work, most):
    assert sorted(work.values())[len(work) // 4] > 0
    assert {call: amount for call, amount in work.items() if amount > most} == {}


@pytest.mark.parametrize("analysed", [False, True])
async def test_sqlite(sqlite, analysed):
    async with sqlite.provider():
        await plans.fill(sqlite, SIZE)
        if analysed:
            await sqlite.sql("ANALYZE")
    async with sqlite.provider() as provider:
        meter = await plans.sqlite_meter(provider)
        check(await plans.work_by_call(provider, meter, SIZE), MOST_SQLITE_STEPS)


@pytest.mark.parametrize("analysed", ["never", "when empty", "when full"])
async def test_postgres(postgres, analysed):
    async with postgres.provider(pool_max=1) as provider:
        listed = "SELECT tablename FROM pg_tables WHERE schemaname = $1"
        names = [row["tablename"] for row in await postgres.sql(listed, postgres.schema)]
        for name in names:  # Or it could analyse some of them at any moment.
            await postgres.sql(f"ALTER TABLE {name} SET (autovacuum_enabled = off)")
        tables = ", ".join(names)
        if analysed == "when empty":
            await postgres.sql(f"VACUUM ANALYZE {tables}")
            for call in plans.calls(provider, SIZE).values():  # Their plans are kept.
                with suppress(NotFoundError):
                    await call()
            await postgres.sql("DELETE FROM leases")
        await postgres.sql("SET session_replication_role = replica")  # Skips the foreign keys.
        await plans.fill(postgres, SIZE)
        if analysed == "when full":
            await postgres.sql(f"ANALYZE {tables}")
        meter = await plans.postgres_meter(provider)
        check(await plans.work_by_call(provider, meter, SIZE), MOST_POSTGRES_ROWS_AND_PAGES)
