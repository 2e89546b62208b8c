"""A loopback TCP proxy that breaks connections in the ways a network does."""

import asyncio
import socket
import struct
import threading
from urllib.parse import urlsplit

from conformance.servers.local import HOST

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class _Link:
    """One client's connection, and the one made for it to the server."""

    def __init__(self):
        self.writers = []
        self.silent = False
        self.was_reset = asyncio.Event()

    def reset(self):
        self.was_reset.set()
        for writer in self.writers:
            if not writer.is_closing():
                connection = writer.get_extra_info("socket")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                writer.transport.abort()


class Proxy:
    """Stands before the server at `url`; clients connect to `self.url`.

    It runs in its own thread, so its methods can be called from sync and async tests alike.
    """

    def __init__(self, url):
        self._target = urlsplit(url)
        self._links = set()
        self._black_hole = False
        self._marker = None
        self.lost_replies = 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._listener = self._run(asyncio.start_server(self._serve, HOST, 0))
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *exception):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def url(self):
        login, at, _ = self._target.netloc.rpartition("@")
        url = self._target._replace(netloc=f"{login}{at}{HOST}:{self.port}")
        if url.scheme == "mongodb":
            # A replica set would tell the driver its real address.
            url = url._replace(path=url.path or "/", query="directConnection=true")
        return url.geturl()

    @property
    def connections(self):
        return len(self._links)

    def cut(self):
        """Reset every open connection. New ones work."""
        self._run(self._each_link(_Link.reset))

    def lose_reply_to(self, marker):
        """Deliver the next request holding these bytes, then reset its connection unanswered."""
        self._marker = marker

    def black_hole(self):
        """Pass nothing more, on open connections and new ones, and tell neither side."""
        self._black_hole = True
        self._run(self._each_link(lambda link: setattr(link, "silent", True)))

    def restore(self):
        """Let new connections through. Those that were black-holed stay silent for good."""
        self._black_hole = False

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _each_link(self, action):
        for link in self._links:
            action(link)

    async def _close(self):
        self._listener.close()
        await self._each_link(_Link.reset)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _serve(self, from_client, to_client):
        link = _Link()
        link.writers.append(to_client)
        link.silent = self._black_hole
        self._links.add(link)
        doomed = False

        def pass_request(data):
            nonlocal doomed
            if self._marker and self._marker in data:
                self._marker, doomed = None, True
            return True

        def pass_reply(data):
            self.lost_replies += doomed
            return not doomed

        try:
            target = self._target
            from_server, to_server = await asyncio.open_connection(target.hostname, target.port)
            link.writers.append(to_server)
            if self._listener.is_serving():
                await asyncio.gather(
                    _pump(link, from_client, to_server, pass_request),
                    _pump(link, from_server, to_client, pass_reply),
                )
        except OSError:
            pass  # the server is down, and the reset below says so
        finally:
            link.reset()
            self._links.discard(link)


async def _pump(link, reader, writer, passes):
    try:
        while data := await reader.read(1 << 16):
            if link.silent:
                # Reading no more fills the sender's buffers, as lost packets would.
                await link.was_reset.wait()
                return
            if not passes(data):
                link.reset()
                return
            writer.write(data)
            await writer.drain()
    except OSError:
        pass  # one side has gone; the other is told below
    if not link.silent:
        writer.close()
