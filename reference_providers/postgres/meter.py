"""Whether any bytes are moving on a connection."""

import asyncio

_READ_BYTES = 64 * 1024


class Meter(asyncio.BufferedProtocol):
    """Sits between the socket and the driver, to tell a slow transfer from a dead one."""

    def __init__(self, transport: asyncio.Transport) -> None:
        driver = transport.get_protocol()
        self._driver: asyncio.Protocol = driver  # type: ignore[assignment]
        # asyncio's TLS hands what it has encrypted to a second transport, and counts it as sent.
        below = getattr(getattr(transport, "_ssl_protocol", None), "_transport", None)
        self._transports: list[asyncio.Transport] = [transport, below] if below else [transport]
        # Left to itself, asyncio shrinks a new 256 KiB block for each read, and fragments the heap.
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._moved = False
        self._unsent = 0
        transport.set_protocol(self)

    def has_moved(self) -> bool:
        """Whether any bytes came or went since this was last asked."""
        unsent = sum(t.get_write_buffer_size() for t in self._transports if not t.is_closing())
        moved = self._moved or unsent != self._unsent
        self._moved, self._unsent = False, unsent
        return moved

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._moved = True
        self._driver.data_received(self._buffer[:nbytes].tobytes())

    def pause_writing(self) -> None:
        self._driver.pause_writing()

    def resume_writing(self) -> None:
        self._moved = True
        self._driver.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._driver.connection_lost(exc)
        self._driver.resume_writing()  # A COPY that waits to write would wait for ever.
