"""The writes that touch several rows. Each is one statement, and so one round trip.

Locks are always taken from the top down: a conversation, then its message or its event stream,
then files, then contents; a task, then its result. A child write holds its parent's key, so a
delete either waits and sweeps the child up, or goes first and leaves the write no parent.
Purge and prune start in the middle, so they skip locked rows and never wait.
"""

from reference_providers.postgres.dialect import MAPPINGS
from reference_providers.sql.statements import LEASE, REPLACE_RESULT, insert_if

INSERT_MESSAGE = f"""
    WITH parent AS (
        UPDATE {{conversations}} SET updated_at = $10 WHERE id = $2::varchar RETURNING 1)
    {insert_if(MAPPINGS.messages, "FROM parent")} RETURNING 1"""

DELETE_MESSAGE = """
    DELETE FROM {messages} WHERE id = $1 AND EXISTS (
        SELECT FROM {conversations}
        WHERE id = (SELECT conversation_id FROM {messages} WHERE id = $1) FOR KEY SHARE)"""

# Run twice in one transaction: with $2 false it only takes the lock. A statement sees nothing
# that was committed while it waited, so it takes the second run to find every file.
DELETE_CONVERSATION = """
    WITH locked AS (SELECT id FROM {conversations} WHERE id = $1 FOR UPDATE),
    files AS (DELETE FROM {files} WHERE $2 AND conversation_id = $1 RETURNING storage_key),
    contents AS (
        DELETE FROM {file_contents} WHERE storage_key = ANY(ARRAY(SELECT storage_key FROM files))),
    conversation AS (DELETE FROM {conversations} WHERE $2 AND id = $1)
    SELECT FROM locked"""

# CASE fixes the order of the two locks, which AND would leave to the planner.
_PARENTS_HELD = """WHERE CASE
    WHEN $6::varchar IS NULL THEN TRUE
    WHEN NOT EXISTS (SELECT FROM {conversations} WHERE id = $6 FOR KEY SHARE) THEN FALSE
    ELSE $7::varchar IS NULL OR EXISTS (SELECT FROM {messages} WHERE id = $7 FOR KEY SHARE) END"""
INSERT_FILE_RECORD = f"{insert_if(MAPPINGS.files, _PARENTS_HELD)} RETURNING storage_key"
INSERT_FILE = f"""
    WITH file AS ({INSERT_FILE_RECORD})
    INSERT INTO {{file_contents}} (storage_key, content) SELECT storage_key, $13 FROM file
    RETURNING 1"""

# In pieces, since the driver holds three copies of each value while it arrives. The subquery
# unpacks the content once, not once for each piece.
READ_CONTENT = """
    SELECT substring(whole FROM generate_series(1, greatest(length(whole), 1), 131072) FOR 131072)
    FROM (
        SELECT content || ''::bytea AS whole FROM {file_contents}
        WHERE storage_key = (SELECT storage_key FROM {files} WHERE id = $1) OFFSET 0) AS held"""

DELETE_FILE = """
    WITH file AS (DELETE FROM {files} WHERE id = $1 RETURNING storage_key)
    DELETE FROM {file_contents} WHERE storage_key = (SELECT storage_key FROM file)"""

PURGE_FILES = """
    WITH files AS (
        DELETE FROM {files} WHERE id = ANY(ARRAY(
            SELECT id FROM {files} WHERE expires_at <= $1
            ORDER BY expires_at, seq LIMIT $2 FOR UPDATE SKIP LOCKED))
        RETURNING storage_key),
    contents AS (
        DELETE FROM {file_contents} WHERE storage_key = ANY(ARRAY(SELECT storage_key FROM files)))
    SELECT count(*) FROM files"""

PUT_RESULT = (
    insert_if(
        MAPPINGS.task_results,
        "WHERE EXISTS (SELECT FROM {tasks} WHERE id = $2::varchar FOR KEY SHARE)",
    )
    + REPLACE_RESULT
)

# The stream's row stays locked until the commit, so batches become visible in number order.
APPEND_EVENTS = """
    WITH parent AS (SELECT id FROM {conversations} WHERE id = $1 FOR KEY SHARE),
    stream AS (
        INSERT INTO {event_streams} AS held (conversation_id, last_seq, updated_at, stop_reason)
        SELECT id, cardinality($5::text[]), $2::timestamptz, $3 FROM parent
        ON CONFLICT (conversation_id) DO UPDATE SET
            last_seq = held.last_seq + excluded.last_seq, updated_at = excluded.updated_at,
            stop_reason = CASE WHEN $4 THEN excluded.stop_reason ELSE held.stop_reason END
        RETURNING conversation_id, last_seq - cardinality($5) AS previous),
    stored AS (
        INSERT INTO {events} (conversation_id, seq, type, data, run_id, created_at)
        SELECT conversation_id, previous + place, type, data::jsonb, run_id, $2
        FROM stream, unnest($5, $6::text[], $7::text[])
            WITH ORDINALITY AS batch (type, data, run_id, place))
    SELECT previous + 1 FROM stream"""

PRUNE_EVENTS = """
    WITH gone AS (
        DELETE FROM {events} WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM {events} WHERE created_at < $1
            ORDER BY created_at LIMIT $2 FOR UPDATE SKIP LOCKED))
        RETURNING 1)
    SELECT count(*) FROM gone"""

# Stores what `decide_lease` decides. It returns the lease that was held, or a row of nulls if it
# made the first, or no row if another asker made the first in the meantime.
ACQUIRE_LEASE = f"""
    WITH held AS (
        SELECT {LEASE}, date_trunc('milliseconds', expires_at) <= $5 AS expired
        FROM {{leases}} WHERE key = $1::varchar FOR UPDATE),
    taken AS (
        UPDATE {{leases}} AS lease SET owner = $2::varchar, expires_at = $3::timestamptz,
            data = $4::jsonb, cancel_requested = held.cancel_requested AND NOT held.expired
        FROM held WHERE lease.key = $1 AND (held.expired OR held.owner = $2)),
    made AS (
        INSERT INTO {{leases}} ({LEASE})
        SELECT $1, $2, $3, $4, FALSE WHERE NOT EXISTS (SELECT FROM held)
        ON CONFLICT (key) DO NOTHING RETURNING 1)
    SELECT {LEASE} FROM held UNION ALL SELECT NULL, NULL, NULL, NULL, NULL FROM made"""
