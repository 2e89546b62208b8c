"""Fills a database, and measures in rows or steps, not time, how much work each call does."""

import asyncio
import json
from datetime import UTC, datetime
from functools import partial
from itertools import product

from conformance import NewEvent
from tests.sql.databases import SQLite

START = datetime(2020, 1, 1, tzinfo=UTC)
LONG = "c1"


async def fill(database, size):
    """`size` conversations, files, tasks and leases; ten times as many messages and events."""
    if isinstance(database, SQLite):
        time = "strftime('%Y-%m-%dT%H:%M:%fZ', '2020-01-01', i || ' seconds')"
        json_type, content = "TEXT", "x''"
    else:
        time = "timestamptz '2020-01-01Z' + i * interval '1 second'"
        json_type, content = "jsonb", "''::bytea"
    tie = "'2020-01-01T00:00:00.000Z'"
    # A tenth of the messages and events are in one conversation. Pins are few, and old.
    parent = "'c' || CASE WHEN i % 10 = 0 THEN 1 ELSE i / 10 + 1 END"
    pin = f"""CAST(CASE WHEN i <= 3 THEN '{{"pinned":true}}' ELSE '{{}}' END AS {json_type})"""
    owners = (
        "agent_id, user_id, created_at, updated_at",
        f"'a' || i % 2, 'u' || i % 2, {time}, {time}",
    )
    tables = [
        (
            f"conversations (id, metadata, action_due_at, {owners[0]})",
            f"'c' || i, {pin}, {tie}, {owners[1]}",
            1,
        ),
        (
            "messages (id, conversation_id, role, content, created_at, updated_at)",
            f"""'m' || i, {parent}, 'user', '"hi"', {time}, {time}""",
            10,
        ),
        ("events (conversation_id, seq, type, created_at)", f"{parent}, i, 't', {time}", 10),
        (
            "event_streams (conversation_id, last_seq, updated_at)",
            f"'c' || i, {size * 10}, {time}",
            1,
        ),
        ("file_contents (storage_key, content)", f"'k' || i, {content}", 1),
        (
            "files (id, name, mime_type, size, storage_key, conversation_id, message_id,"
            " expires_at, created_at)",
            f"'f' || i, 'n', 'a/b', 0, 'k' || i, {parent}, 'm' || i, {tie}, {time}",
            1,
        ),
        (
            f"tasks (id, conversation_id, input, {owners[0]})",
            f"'t' || i, 'c' || i, '', {owners[1]}",
            1,
        ),
        ("task_results (id, task_id, content, created_at)", f"'r' || i, 't' || i, '', {time}", 1),
        ("leases (key, owner, expires_at)", f"'l' || i, 'o', {time}", 1),
    ]
    for target, values, times in tables:
        numbers = f"SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < {size * times}"
        await database.sql(
            f"WITH RECURSIVE numbers (i) AS ({numbers})"
            f" INSERT INTO {target} SELECT {values} FROM numbers"
        )


def calls(p, size):
    """By name, each call whose work must not grow with the store."""
    middle, soon = f"m{size * 5}", START.replace(second=5)
    found = [
        partial(p.get_conversation, LONG),
        partial(p.get_message, middle),
        partial(p.get_file, "f50"),
        partial(p.get_file_content, "f50"),
        partial(p.get_task, "t50"),
        partial(p.get_task_result, "t50"),
        partial(p.get_conversations, action_due_before=datetime.now(UTC)),
        partial(p.get_messages, LONG, limit=20),
        partial(p.get_messages, LONG, limit=20, order="desc"),
        partial(p.get_messages, LONG, limit=20, before=middle),
        partial(p.get_messages, LONG, limit=20, after=middle),
        partial(p.get_messages, LONG, after=f"m{size * 10}"),
        partial(p.list_files, LONG, limit=20),
        partial(p.get_tasks, conversation_id="c50"),
        partial(p.events.list, LONG, after=size * 5, limit=20),
        partial(p.events.list, LONG, order="desc", types=["t"], limit=20),
        partial(p.events.summary, [LONG, "c50"]),
        partial(p.events.append, LONG, [NewEvent(type="t")]),
        partial(p.create_conversation, agent_id="a"),
        partial(p.create_message, conversation_id=LONG, role="user", content=""),
        partial(p.create_task_result, task_id="t50", content=""),
        partial(p.save_file, name="f", mime_type="a/b", content=b"", conversation_id=LONG),
        partial(p.save_file, name="f", mime_type="a/b", content=b"", message_id=middle),
        partial(p.update_conversation, LONG, title="t"),
        partial(p.update_message, middle, content=""),
        partial(p.update_task, "t50", error="e"),
        partial(p.acquire_lease, key="l50", owner="me"),
        partial(p.acquire_lease, key="new", owner="me"),
        partial(p.renew_lease, key="l50", owner="me"),
        partial(p.mark_lease_cancel, "l50"),
        partial(p.get_leases, ["l50", "l51"]),
        partial(p.release_lease, key="l50", owner="me"),
        partial(p.list_expired_leases, limit=20),
        partial(p.purge_expired_files, before=datetime.now(UTC), limit=5),
        partial(p.events.prune, soon),
        partial(p.delete_file, "f50"),
        partial(p.delete_message, "m60"),
        partial(p.delete_task, "t50"),
        partial(p.delete_conversation, "c8"),
    ]
    owners = [{}, {"agent_id": "a1"}, {"user_id": "u1"}, {"agent_id": "a1", "user_id": "nobody"}]
    for order_by, order in product(["created_at", "updated_at"], ["asc", "desc"]):
        sort = {"order_by": order_by, "order": order}
        for owner, pins in product(owners, [False, True]):
            found.append(partial(p.get_conversations, **owner, **sort, pinned_first=pins))
        for match in [*owners, {"status": "pending"}, {"status": "failed"}]:
            found.append(partial(p.get_tasks, **match, **sort))
    return {f"{call.func.__name__} {call.args} {call.keywords}": call for call in found}


class Meter:
    work = 0


async def sqlite_meter(provider):
    """Counts the steps of SQLite's virtual machine, but not those that count a total."""
    meter, counting = Meter(), [False]

    def on_statement(statement):
        counting[0] = statement.startswith("SELECT count(*)")

    def on_step():
        meter.work += not counting[0]

    def attach(connection):
        connection.set_trace_callback(on_statement)
        connection.set_progress_handler(on_step, 1)

    await provider._database.reader.run(attach)
    await provider._database.writer.run(attach)
    return meter


async def postgres_meter(provider):
    """Counts the rows and pages that scans touch, for foreign keys too, but not for a total."""
    meter = Meter()

    def on_notice(connection, notice):
        _, is_plan, plan = notice.message.partition("plan:")
        if is_plan:
            meter.work += _scanned(json.loads(plan)["Plan"])

    async def attach(link):
        link.connection.add_log_listener(on_notice)
        settings = {
            "min_duration": 0,
            "analyze": "on",
            "buffers": "on",
            "nested_statements": "on",
            "format": "json",
            "level": "notice",
        }
        await link.connection.execute(
            "LOAD 'auto_explain';"
            + "".join(f"SET auto_explain.log_{name} = {v};" for name, v in settings.items())
        )

    def read_page(mapping, listing, *arguments):
        return type(provider)._read_page(
            provider, mapping, listing._replace(total="SELECT 0"), *arguments
        )

    provider._read_page = read_page
    await provider._pool.run(attach)
    return meter


def _scanned(node):
    children = node.get("Plans", [])
    own = 0
    if "Relation Name" in node and node["Node Type"] != "ModifyTable":
        # A scan of a whole index may return few rows and filter none, so pages count too.
        rows = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
        own = rows * node["Actual Loops"] + _pages(node) - sum(map(_pages, children))
    return own + sum(map(_scanned, children))


def _pages(node):
    return node["Shared Hit Blocks"] + node["Shared Read Blocks"]


async def work_by_call(provider, meter, size):
    work = {}
    for name, call in calls(provider, size).items():
        meter.work = 0
        await call()
        await asyncio.sleep(0)  # Notices are delivered on the loop's next turn.
        work[name] = meter.work
    return work
