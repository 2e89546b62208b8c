"""Saving a large file, streamed so that the driver makes no copies of it."""

import struct
from collections.abc import AsyncIterator, Sequence

from reference_providers.postgres.link import Link

LARGEST_BOUND_CONTENT = 4 << 20

_CHUNK = 1 << 19
_COPY_HEADER = b"PGCOPY\n\xff\r\n\x00" + struct.pack("!ii", 0, 0)
_COPY_TRAILER = struct.pack("!h", -1)


async def insert_large_file(
    link: Link,
    table: tuple[str, str],
    key: str,
    content: bytes,
    insert_record: str,
    record: Sequence[object],
) -> bool:
    """The content goes first, so that the parents are locked only for a moment.

    After a failure the transaction is left open, and the pool closes the connection.
    """
    connection = link.connection
    await connection.execute("BEGIN")
    await connection.copy_to_table(
        table[1],
        schema_name=table[0],
        columns=("storage_key", "content"),
        format="binary",
        source=_binary_copy(key.encode(), content),
    )
    stored = bool(await link.fetch(insert_record, record))
    await connection.execute("COMMIT" if stored else "ROLLBACK")
    return stored


async def _binary_copy(key: bytes, content: bytes) -> AsyncIterator[bytes]:
    yield _COPY_HEADER + struct.pack("!hi", 2, len(key)) + key + struct.pack("!i", len(content))
    for start in range(0, len(content), _CHUNK):
        yield content[start : start + _CHUNK]
    yield _COPY_TRAILER
