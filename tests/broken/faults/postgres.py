"""Mistakes on a real PostgreSQL, where the server itself does the damage."""

import json

from conformance import normalize_json
from reference_providers.base import decide_lease
from reference_providers.postgres import PostgresProvider, factory
from reference_providers.sql import statements
from tests.broken.bases import Breakable
from tests.broken.kinds import Kind
from tests.broken.registry import fault


class Postgres(Breakable, PostgresProvider):
    reference = factory

    async def value_of(self, expression, *arguments):
        return (await self._read(f"SELECT {expression}", *arguments))[0][0]


@fault(Kind.NUL, "text.nul-held")
class NulReachesText(Postgres):
    """A task's input goes to a text column as it is, and the server refuses U+0000."""

    async def _insert_task(self, task):
        task.input = await self.value_of("$1::text", task.input)
        await super()._insert_task(task)


@fault(Kind.NUL, "json.strings")
class NulReachesJsonb(Postgres):
    """A file's metadata goes to JSONB as it is, and the server refuses U+0000."""

    async def _insert_file(self, file, content):
        await self.value_of("$1::text::jsonb", json.dumps(file.metadata))
        return await super()._insert_file(file, content)


@fault(Kind.NAN, "json.conversions")
class NanReachesJsonb(Postgres):
    """`json.dumps` writes NaN, which is not JSON."""

    async def create_task_result(self, **fields):
        await self.value_of("$1::text::jsonb", json.dumps(fields.get("usage"), default=str))
        return await super().create_task_result(**fields)


@fault(Kind.LONG_FIELD, "text.too-long")
class VarcharDropsTrailingSpaces(Postgres):
    """The length of `user_id` is left to varchar, which cuts spaces past it without a word."""

    async def create_conversation(self, *, user_id=None, **fields):
        if not (isinstance(user_id, str) and user_id.endswith(" ")):
            return await super().create_conversation(user_id=user_id, **fields)
        created = await super().create_conversation(**fields)
        assign = "UPDATE {conversations} SET user_id = $2 WHERE id = $1"
        await self._write(assign, created.id, user_id)
        return await self._get_conversation(created.id)


@fault(Kind.NUMBERS, "json.numbers")
class JsonbSpellsOutFloats(Postgres):
    """JSONB prints 1e23 in full, and what comes back is an integer too large to be read."""

    async def _insert_conversation(self, conversation):
        text = json.dumps(conversation.state)
        if r"\u0000" not in text:
            stored = await self.value_of("$1::text::jsonb::text", text)
            conversation.state = normalize_json(json.loads(stored))
        await super()._insert_conversation(conversation)


@fault(Kind.BOUND_VARIABLES, "events.summary-of-many")
class OneParameterPerId(Postgres):
    """Each id is a parameter, and the protocol carries 32,767."""

    async def _summarize_events(self, conversation_ids):
        marks = ", ".join(f"${number + 1}" for number in range(len(conversation_ids)))
        query = f"SELECT id FROM {{conversations}} WHERE id IN ({marks})"
        known = [id for (id,) in await self._read(query, *conversation_ids)]
        return await super()._summarize_events(known)


@fault(Kind.FILTERS, "leases.list-prefix")
class PrefixWithLike(Postgres):
    """The prefix goes into LIKE unescaped."""

    async def _list_expired_leases(self, prefix, now, limit):
        query = statements.EXPIRED_LEASES.replace("substr(key, 1, length($1)) = $1", "key LIKE $1")
        rows = await self._read(query, prefix + "%", now, limit)
        return list(map(self._mappings.leases.load, rows))


@fault(Kind.TIME, "times.now")
class ServersClock(Postgres):
    """A conversation's time is the server's `now()`."""

    async def _insert_conversation(self, conversation):
        now = await self.value_of("date_trunc('milliseconds', now())")
        conversation.created_at = conversation.updated_at = now
        await super()._insert_conversation(conversation)


@fault(Kind.CHECK_THEN_WRITE, "leases.one-winner", racy=True)
class SelectThenUpsert(Postgres):
    """Acquire selects the key, decides, and then upserts."""

    async def _acquire_lease(self, wanted, now):
        leases = self._mappings.leases
        if attempt := decide_lease(await self._get(leases, wanted.key, "key"), wanted, now):
            upsert = f"""{statements.insert(leases)} ON CONFLICT (key) DO UPDATE SET
                owner = $2, expires_at = $3, data = $4, cancel_requested = $5"""
            await self._write(upsert, *leases.dump(attempt.lease))
        return attempt


@fault(Kind.LATE_WRITE, "concurrency.delete-beside-child-write", racy=True)
class FilesDeletedBeforeConversation(Postgres):
    """Files are deleted first, so one saved meanwhile is only detached by its foreign key."""

    async def _delete_conversation(self, id):
        for (file_id,) in await self._read("SELECT id FROM {files} WHERE conversation_id = $1", id):
            await self._delete_file(file_id)
        await self._write("DELETE FROM {conversations} WHERE id = $1", id)


@fault(Kind.LATE_WRITE, "concurrency.delete-beside-child-write", racy=True)
class ForeignKeyErrorEscapes(Postgres):
    """The task is looked for first, so a racing delete shows as a broken foreign key."""

    async def _put_task_result(self, result):
        if await self._get_task(result.task_id) is None:
            return None
        results = self._mappings.task_results
        upsert = statements.insert(results) + statements.REPLACE_RESULT
        return (await self._write(upsert, *results.dump(result)))[0][0]
