"""What each version of the TypeScript package created, written apart from the code under test.

A database of version N is the first N scripts, run in order. `{p}` stands for the prefix.
"""


def _indexes(**definitions):
    return "".join(
        f"CREATE INDEX idx_{{p}}{suffix} ON {{p}}{definition};"
        for suffix, definition in definitions.items()
    )


_FIRST_TABLES = """
    CREATE TABLE {p}conversations (
        id VARCHAR(64) PRIMARY KEY, agent_id VARCHAR(255) NOT NULL, user_id VARCHAR(255),
        title VARCHAR(500), metadata JSONB DEFAULT '{}', state JSONB DEFAULT '{}',
        created_at TIMESTAMPTZ DEFAULT NOW(), updated_at TIMESTAMPTZ DEFAULT NOW());
    CREATE TABLE {p}messages (
        id VARCHAR(64) PRIMARY KEY,
        conversation_id VARCHAR(64) NOT NULL REFERENCES {p}conversations(id) ON DELETE CASCADE,
        role VARCHAR(50) NOT NULL, content JSONB NOT NULL, name VARCHAR(255), tool_calls JSONB,
        tool_call_id VARCHAR(255), files JSONB DEFAULT '[]', metadata JSONB DEFAULT '{}',
        created_at TIMESTAMPTZ DEFAULT NOW(), updated_at TIMESTAMPTZ DEFAULT NOW());
    CREATE TABLE {p}files (
        id VARCHAR(64) PRIMARY KEY, name VARCHAR(500) NOT NULL, mime_type VARCHAR(255) NOT NULL,
        size INTEGER NOT NULL, storage_key VARCHAR(255) NOT NULL,
        conversation_id VARCHAR(64) REFERENCES {p}conversations(id) ON DELETE SET NULL,
        message_id VARCHAR(64) REFERENCES {p}messages(id) ON DELETE SET NULL,
        metadata JSONB DEFAULT '{}', created_at TIMESTAMPTZ DEFAULT NOW());
    CREATE TABLE {p}file_contents (storage_key VARCHAR(255) PRIMARY KEY, content BYTEA NOT NULL);
    CREATE TABLE {p}tasks (
        id VARCHAR(64) PRIMARY KEY, agent_id VARCHAR(255) NOT NULL, user_id VARCHAR(255),
        status VARCHAR(50) NOT NULL DEFAULT 'pending', callback_url VARCHAR(2000),
        input TEXT NOT NULL, files JSONB DEFAULT '[]', metadata JSONB DEFAULT '{}',
        created_at TIMESTAMPTZ DEFAULT NOW(), updated_at TIMESTAMPTZ DEFAULT NOW(),
        started_at TIMESTAMPTZ, completed_at TIMESTAMPTZ, error TEXT);
    CREATE TABLE {p}task_results (
        id VARCHAR(64) PRIMARY KEY,
        task_id VARCHAR(64) NOT NULL REFERENCES {p}tasks(id) ON DELETE CASCADE,
        content TEXT NOT NULL, files JSONB DEFAULT '[]', metadata JSONB DEFAULT '{}', usage JSONB,
        created_at TIMESTAMPTZ DEFAULT NOW());
"""
_COMMENTS = "ALTER TABLE {p}tasks ADD comments JSONB DEFAULT '[]';"
META = "CREATE TABLE {p}meta (key VARCHAR(64) PRIMARY KEY, value TEXT NOT NULL);"
_STEP_2 = (
    META
    + (
        "INSERT INTO {p}meta VALUES ('schema_version', '2');"
        "CREATE UNIQUE INDEX idx_{p}taskres_task_uq ON {p}task_results (task_id);"
    )
    + _indexes(
        conv_agent_t="conversations (agent_id, created_at, seq)",
        conv_user_t="conversations (user_id, created_at, seq)",
        conv_created="conversations (created_at, seq)",
        conv_updated="conversations (updated_at, seq)",
        msg_conv_t="messages (conversation_id, created_at, seq)",
        files_conv="files (conversation_id)",
        files_msg="files (message_id)",
        tasks_agent_t="tasks (agent_id, created_at, seq)",
        tasks_user_t="tasks (user_id, created_at, seq)",
        tasks_status_t="tasks (status, created_at, seq)",
        tasks_created="tasks (created_at, seq)",
    )
)
_STEP_3 = """
    ALTER TABLE {p}tasks ADD conversation_id VARCHAR(64);
    CREATE TABLE {p}events (
        conversation_id VARCHAR(64) NOT NULL REFERENCES {p}conversations(id) ON DELETE CASCADE,
        seq BIGINT NOT NULL, type VARCHAR(64) NOT NULL, data JSONB NOT NULL DEFAULT '{}',
        run_id VARCHAR(64), created_at TIMESTAMPTZ NOT NULL, PRIMARY KEY (conversation_id, seq));
    CREATE TABLE {p}event_streams (
        conversation_id VARCHAR(64) PRIMARY KEY REFERENCES {p}conversations(id) ON DELETE CASCADE,
        last_seq BIGINT NOT NULL, stop_reason VARCHAR(64), updated_at TIMESTAMPTZ NOT NULL);
    CREATE TABLE {p}leases (
        key VARCHAR(128) PRIMARY KEY, owner VARCHAR(128) NOT NULL, expires_at TIMESTAMPTZ NOT NULL,
        data JSONB NOT NULL DEFAULT '{}', cancel_requested BOOLEAN NOT NULL DEFAULT false);
    UPDATE {p}meta SET value = '3';
""" + _indexes(
    tasks_conv="tasks (conversation_id)",
    events_created="events (created_at)",
    leases_expires="leases (expires_at)",
)
_STEP_4 = """
    ALTER TABLE {p}files ADD user_id VARCHAR(255);
    ALTER TABLE {p}files ADD agent_id VARCHAR(255);
    ALTER TABLE {p}files ADD expires_at TIMESTAMPTZ;
    UPDATE {p}meta SET value = '4';
""" + _indexes(
    files_conv_t="files (conversation_id, created_at, seq)",
    files_expires="files (expires_at) WHERE expires_at IS NOT NULL",
)
_STEP_5 = """
    ALTER TABLE {p}conversations ADD version INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE {p}conversations ADD action_due_at TIMESTAMPTZ;
    UPDATE {p}meta SET value = '5';
""" + _indexes(conv_due="conversations (action_due_at) WHERE action_due_at IS NOT NULL")


def _seq(*tables):
    identity = "ADD seq BIGINT GENERATED ALWAYS AS IDENTITY"
    return "".join(f"ALTER TABLE {{p}}{table} {identity};" for table in tables)


_UNPREFIXED = {
    "conversations": ["agent_id", "user_id"],
    "messages": ["conversation_id"],
    "files": ["conversation_id"],
    "tasks": ["agent_id", "user_id", "status"],
    "task_results": ["task_id"],
}
_OLD_INDEXES = [(table, column) for table, columns in _UNPREFIXED.items() for column in columns]

POSTGRES = [
    # IF NOT EXISTS is why a second prefix got no indexes.
    _FIRST_TABLES
    + "".join(
        f"CREATE INDEX IF NOT EXISTS idx_{t}_{c} ON {{p}}{t} ({c});" for t, c in _OLD_INDEXES
    ),
    _COMMENTS
    + _seq("conversations", "messages", "tasks")
    + _STEP_2
    + "".join(f"DROP INDEX idx_{table}_{column};" for table, column in _OLD_INDEXES),
    _STEP_3,
    _seq("files") + _STEP_4 + "DROP INDEX idx_{p}files_conv;",
    _STEP_5,
]

THREE_TABLES = """
    CREATE TABLE {p}conversations (
        id VARCHAR(255) PRIMARY KEY, agent_id VARCHAR(255) NOT NULL, user_id VARCHAR(255),
        title TEXT, metadata JSONB, state JSONB,
        created_at TIMESTAMP DEFAULT NOW(), updated_at TIMESTAMP DEFAULT NOW());
    CREATE TABLE {p}messages (
        id VARCHAR(255) PRIMARY KEY,
        conversation_id VARCHAR(255) NOT NULL REFERENCES {p}conversations(id),
        role VARCHAR(50) NOT NULL, content JSONB NOT NULL, name VARCHAR(255), tool_calls JSONB,
        tool_call_id VARCHAR(255), files JSONB, metadata JSONB,
        created_at TIMESTAMP DEFAULT NOW(), updated_at TIMESTAMP DEFAULT NOW());
    CREATE TABLE {p}files (
        id VARCHAR(255) PRIMARY KEY, name VARCHAR(255) NOT NULL, mime_type VARCHAR(255) NOT NULL,
        size INTEGER NOT NULL, storage_key TEXT, content BYTEA, metadata JSONB,
        created_at TIMESTAMP DEFAULT NOW());
"""

_SQLITE_WORDS = {
    **{f"VARCHAR({length})": "TEXT" for length in (50, 64, 128, 255, 500, 2000)},
    "JSONB": "TEXT",
    "TIMESTAMPTZ": "TEXT",
    "BYTEA": "BLOB",
    "BIGINT": "INTEGER",
    "BOOLEAN NOT NULL DEFAULT false": "INTEGER NOT NULL DEFAULT 0",
    "NOW()": "(datetime('now'))",
    "_at, seq)": "_at)",
    "(conversation_id, seq))": "(conversation_id, seq)) WITHOUT ROWID",
}
_OLD_SQLITE_INDEXES = {
    "conv_agent": "conversations (agent_id)",
    "conv_user": "conversations (user_id)",
    "msg_conv": "messages (conversation_id)",
    "files_conv": "files (conversation_id)",
    "tasks_agent": "tasks (agent_id)",
    "tasks_user": "tasks (user_id)",
    "tasks_status": "tasks (status)",
    "taskres_task": "task_results (task_id)",
}


def for_sqlite(script):
    for postgres, sqlite in _SQLITE_WORDS.items():
        script = script.replace(postgres, sqlite)
    return script


SQLITE = [
    for_sqlite(script)
    for script in (
        _FIRST_TABLES + _COMMENTS + _indexes(**_OLD_SQLITE_INDEXES),
        "".join(f"DROP INDEX idx_{{p}}{suffix};" for suffix in _OLD_SQLITE_INDEXES) + _STEP_2,
        _STEP_3,
        _STEP_4,
        _STEP_5,
    )
]

# One row in each table that every version has, and a message after it.
ROWS = """
    INSERT INTO {p}conversations (id, agent_id, user_id, title, metadata, state, created_at,
                                  updated_at)
    VALUES ('c1', 'agent', 'user', 'Çay · 茶 🌍', '{"pinned": true}', '{"turns": [1, null]}',
            '2024-03-01T10:00:00.001Z', '2024-03-01T10:00:00.009Z');
    INSERT INTO {p}messages (id, conversation_id, role, content, created_at, updated_at)
    VALUES ('m1', 'c1', 'user', '"42"', '2024-03-01T10:00:00.002Z', '2024-03-01T10:00:00.002Z'),
           ('m2', 'c1', 'assistant', '[{"type": "text"}]', '2024-03-01T10:00:00.003Z',
            '2024-03-01T10:00:00.003Z');
    INSERT INTO {p}file_contents VALUES ('key.tar/gz x', {bytes});
    INSERT INTO {p}files (id, name, mime_type, size, storage_key, conversation_id, message_id,
                          created_at)
    VALUES ('f1', 'a.tar/gz x', 'text/plain', 2, 'key.tar/gz x', 'c1', 'm1',
            '2024-03-01T10:00:00.004Z');
    INSERT INTO {p}tasks (id, agent_id, input, created_at, updated_at)
    VALUES ('t1', 'agent', 'count', '2024-03-01T10:00:00.005Z', '2024-03-01T10:00:00.005Z');
    INSERT INTO {p}task_results (id, task_id, content, created_at)
    VALUES ('r1', 't1', '{"n": 6}', '2024-03-01T10:00:00.006Z');
"""
