"""Uploads, refused as soon as they are known to be too large."""

from collections.abc import AsyncIterable
from io import BytesIO
from typing import Any

from conformance.interface import FileContent, FileRecord, StorageLimitError, StorageProvider
from reference_providers.base import checks
from reference_providers.hosting.limits import Limits


async def save_upload(
    provider: StorageProvider,
    limits: Limits,
    content: FileContent | AsyncIterable[bytes],
    *,
    declared_size: int | None = None,
    **file: Any,
) -> FileRecord:
    """Save bytes or a stream of them, passing `file` (`name`, `mime_type` ...) to `save_file`.

    Content over `limits.max_file_size` raises `StorageLimitError`, and nothing is stored.
    """
    if isinstance(content, AsyncIterable):
        content = await read_body(content, limits.max_file_size, declared_size=declared_size)
    elif isinstance(content, bytes | bytearray | memoryview):
        _require_within(limits.max_file_size, memoryview(content).nbytes)
    else:
        raise checks.wrong_type("content", content, "bytes or an async iterable of bytes")
    return await provider.save_file(content=content, **file)


async def read_body(
    chunks: AsyncIterable[bytes], limit: int, *, declared_size: int | None = None
) -> bytes:
    """Join the chunks, keeping no more than `limit` bytes, or raise `StorageLimitError`.

    A `declared_size` (the Content-Length) that is too large is refused before anything is read.
    """
    if declared_size is not None:
        _require_within(limit, checks.count("declared_size", declared_size))
    body = BytesIO()
    async for chunk in chunks:
        _require_within(limit, body.tell() + len(chunk))
        body.write(chunk)
    return body.getvalue()


def _require_within(limit: int, size: int) -> None:
    if size > limit:
        raise StorageLimitError(f"the upload has at least {size} bytes; the limit is {limit}")
