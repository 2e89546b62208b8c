"""Creates a PostgreSQL schema, or brings an older one up to date, in one transaction."""

import asyncpg

from reference_providers.postgres.schema.catalog import PostgresSurvey, is_current, take_survey
from reference_providers.postgres.schema.ddl import INDEXES, Namespace
from reference_providers.postgres.schema.upgrade import Upgrade
from reference_providers.sql import layout
from reference_providers.sql.layout import MAX_PREFIX_LENGTH

__all__ = ["MAX_PREFIX_LENGTH", "PINNED", "advisory_lock_key", "prepare"]

PINNED = layout.PINNED["postgres"]

# What PostgreSQL raises when the data, the user's rights or another object stand in the way.
_OBSTACLES = (
    asyncpg.DataError,
    asyncpg.DependentObjectsStillExistError,
    asyncpg.FeatureNotSupportedError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    asyncpg.SyntaxOrAccessError,
)


async def prepare(
    connection: asyncpg.Connection, schema: str, prefix: str, *, auto_migrate: bool
) -> None:
    """Leave the schema current, or raise `SchemaError` having changed nothing."""
    space = Namespace(schema, prefix)
    if await is_current(connection, space):
        return
    # Whoever waited for the lock must see what its holder did, whatever the default isolation.
    async with connection.transaction(isolation="read_committed"):
        # Unlike a session's lock, this kind is safe behind a pooler; the two exclude each other.
        await connection.execute(
            "SET LOCAL statement_timeout = 0; SET LOCAL row_security = off; "
            f"SELECT pg_advisory_xact_lock({advisory_lock_key(schema, prefix)})"
        )
        survey = await take_survey(connection, space)
        if not auto_migrate:
            survey.require_current()
            return
        try:
            await _migrate(connection, space, survey)
        except _OBSTACLES as error:
            reason = " ".join(filter(None, [f"{error.message}.", error.detail])).rstrip(".")
            raise survey.refusal(
                f"cannot be brought to schema version {layout.VERSION}: {reason}"
            ) from error


def advisory_lock_key(schema: str, prefix: str) -> int:
    """The TypeScript package's key: the size of Java's string hash. Plain names are ASCII."""
    code = 0
    for unit in f"{schema}.{prefix}".encode():
        code = (31 * code + unit) % 2**32
    return min(code, 2**32 - code)


async def _migrate(
    connection: asyncpg.Connection, space: Namespace, survey: PostgresSurvey
) -> None:
    missing = survey.missing(INDEXES)
    indexes = [space.create_index(index) for index in missing]
    if survey.version == 0:
        await _create_schema(connection, space.schema)
        tables = [space.create_table(table) for table in layout.TABLES]
        await connection.execute(";".join([*tables, *indexes, space.mark_current()]))
    elif survey.version < layout.VERSION:
        await Upgrade(connection, space, survey).run()
        await connection.execute(";".join([*indexes, space.mark_current()]))
    elif missing:
        try:
            async with connection.transaction():
                await connection.execute(";".join(indexes))
        except asyncpg.InsufficientPrivilegeError, asyncpg.ReadOnlySQLTransactionError:
            # A user who may not create an index meant for speed can still work without it.
            if layout.ONE_RESULT_PER_TASK in missing:
                raise


async def _create_schema(connection: asyncpg.Connection, schema: str) -> None:
    """`IF NOT EXISTS` would need the right to create even then, and fails in a race."""
    exists = f"SELECT FROM pg_namespace WHERE nspname = '{schema}'"
    if await connection.execute(exists) == "SELECT 1":
        return
    # Another prefix, which has another key, may be about to create the same schema.
    lock = f"SELECT pg_advisory_xact_lock({advisory_lock_key(schema, '')})"
    if await connection.execute(f"{lock}; {exists}") == "SELECT 0":
        await connection.execute(f'CREATE SCHEMA "{schema}"')
