"""The client's I/O: a daemon thread with an event loop, on which grpclib runs the streams.

grpcio's native threads and pollers can crash a forked child. grpclib has no state outside this loop.
"""

import asyncio
import contextlib
import itertools
import os
import secrets
import selectors
import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from grpclib.client import Channel
from grpclib.client import Stream as GrpcStream
from grpclib.config import Configuration
from grpclib.const import Cardinality, Status
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError

from ._core.link import STAGGER_MS, Stream
from ._input import invalid, parse_address

METHOD = "/weir.v1.LimiterService/Sync"
DENIALS = (Status.UNAUTHENTICATED, Status.PERMISSION_DENIED)


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files, which are read again for each new connection. With no `ca`, the system's are trusted."""

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str | None = None

    def context(self) -> ssl.SSLContext:
        if self.key and not self.cert:
            raise invalid("tls has a key but no cert")
        try:
            context = ssl.create_default_context(cafile=self.ca and os.fspath(self.ca))
            if self.cert:
                context.load_cert_chain(self.cert, self.key)
        except (OSError, TypeError) as error:
            raise invalid(f"the files of tls cannot be used: {error}") from error
        # Python 3.13 would refuse certificates that Weir's other clients take.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(["h2"])
        return context


class Bytes(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: object) -> bytes:
        return message

    def decode(self, data: bytes, message_type: object) -> bytes:
        return data


class Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        # An epoll instance would be shared with a forked child, which could then unregister the parent's sockets.
        self.selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        super().__init__(self.selector)
        self._turn = itertools.count(secrets.randbits(16))

    async def getaddrinfo(self, host: Any, port: Any, **hints: Any) -> Any:
        """Starts from another of a name's addresses each time. An executor takes no work once the main thread ends."""
        found: Future[list[Any]] = Future()
        found.set_running_or_notify_cancel()

        def resolve() -> None:
            try:
                found.set_result(socket.getaddrinfo(host, port, **hints))
            except Exception as error:
                found.set_exception(error)

        threading.Thread(target=resolve, name="weir-dns", daemon=True).start()
        addresses = sorted(await asyncio.wrap_future(found))
        first = next(self._turn) % len(addresses)
        return addresses[first:] + addresses[:first]

    async def create_connection(self, *args: Any, **options: Any) -> Any:
        return await super().create_connection(*args, happy_eyeballs_delay=STAGGER_MS / 1000, **options)


class Network:
    """`enter` runs a function inside the core, from this thread."""

    def __init__(self, token: str | None, tls: Tls | None, enter: Callable[..., None]) -> None:
        self.tls = tls
        self.enter = enter
        self.metadata = {"weir-thin": "1", **({"authorization": f"Bearer {token}"} if token else {})}
        self.loop = Loop()
        self._timer: asyncio.TimerHandle | None = None
        self.thread = threading.Thread(target=self._run, name="weir", daemon=True)

    def open(self, address: str, stream: Stream) -> "GrpcPipe":
        return GrpcPipe(self, address, stream)

    def wake(self) -> None:
        """From any thread."""
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(self.enter)

    def wake_in(self, ms: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(min(ms / 1000, 3600), self.enter)

    def stop(self) -> None:
        self.loop.call_soon(self.loop.stop)

    def abandon(self) -> None:
        """In a forked child: lets go of the parent's sockets without a word on them."""
        self.loop.set_exception_handler(lambda *_: None)
        with open(os.devnull, "wb") as nothing:
            # The numbers stay taken, so the old objects can never close a file of the child's.
            for fd in list(self.loop.selector.get_map() or ()):
                os.dup2(nothing.fileno(), fd if isinstance(fd, int) else fd.fileno(), inheritable=False)

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        self.loop.call_soon(self.enter)
        self.loop.run_forever()
        self.enter = lambda *_: None
        if tasks := asyncio.all_tasks(self.loop):
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        self.loop.run_until_complete(asyncio.sleep(0))
        self.loop.close()


class GrpcPipe:
    """One stream, on a connection of its own."""

    def __init__(self, network: Network, address: str, stream: Stream) -> None:
        self._network = network
        self._stream = stream
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self._task = network.loop.create_task(self._run(address))

    def send(self, message: bytes) -> None:
        self._outgoing.put_nowait(message)

    def close(self) -> None:
        self._task.cancel()

    async def _run(self, address: str) -> None:
        cause, code = "the node ended the stream", "unavailable"
        try:
            await self._talk(address)
        except GRPCError as error:
            cause, code = error.message or error.status.name, "unauthenticated" if error.status in DENIALS else code
        except Exception as error:
            cause = str(error) or type(error).__name__
        self._network.enter(self._stream.end, cause, code)

    async def _talk(self, address: str) -> None:
        network, tls = self._network, self._network.tls
        config = Configuration(ssl_target_name_override=tls.server_name if tls else None)
        channel = Channel(*parse_address(address), codec=Bytes(), ssl=tls.context() if tls else None, config=config)
        async with channel:
            request = channel.request(METHOD, Cardinality.STREAM_STREAM, bytes, bytes, metadata=network.metadata)
            async with request as call:
                await call.send_request()
                writer = asyncio.create_task(self._write(call))
                try:
                    async for message in call:
                        network.enter(self._stream.receive, message)
                finally:
                    writer.cancel()
                await call.end()

    async def _write(self, call: GrpcStream[bytes, bytes]) -> None:
        # The reader hears of a broken stream too, and reports it.
        with contextlib.suppress(Exception):
            while True:
                await call.send_message(await self._outgoing.get())
