"""Keeps one `Sync` stream open to some node."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Protocol

from ..errors import WeirError
from ..v1.limiter_pb2 import SyncRequest, SyncResponse
from .clock import Alarm, Clock

# After this long, the next address is tried beside one that has not answered.
STAGGER_MS = 100
ATTEMPT_MS = 2000
FIRST_RETRY_MS = 50
LONGEST_RETRY_MS = 1000
# How long a stream that has been left stays open for answers that are overdue.
LINGER_MS = 10_000
WARN_EVERY_MS = 30_000
# Two steady clocks drift apart by less than this part of the time that passes.
DRIFT = 0.001

log = logging.getLogger("weir")


class Pipe(Protocol):
    """The host's end of a stream. It calls the stream's `receive` and `end`, but never from within these."""

    def send(self, message: bytes) -> None: ...
    def close(self) -> None: ...


Opener = Callable[[str, "Stream"], Pipe]


class Listener(Protocol):
    def received(self, stream: "Stream", message: SyncResponse) -> None: ...
    def left(self, stream: "Stream") -> None: ...
    def ended(self, stream: "Stream") -> None: ...
    def went_down(self) -> None: ...


class Stream:
    def __init__(self, link: "Link", address: str) -> None:
        self.address = address
        self.heard = 0
        self.ended = False
        self.opened_at = link.clock.now()
        self._link = link
        self._named = False
        self._offset = math.inf
        self._offset_at = 0.0
        self._pipe = link.opener(address, self)

    def send(self, request: SyncRequest) -> None:
        if not self._named:
            request.client = self._link.client
            self._named = True
        self._pipe.send(request.SerializeToString())

    def receive(self, data: bytes) -> None:
        if not self.ended:
            self.heard += 1
            self._link.received(self, SyncResponse.FromString(data))

    def end(self, cause: str = "the stream was closed", code: str = "unavailable") -> None:
        if not self.ended:
            self.ended = True
            self._pipe.close()
            self._link.ended(self, WeirError(code, f"{self.address}: {cause}"))

    def follow(self, node_time: float, asked_at: float) -> None:
        """The node read `node_time` no sooner than our `asked_at`."""
        if node_time and node_time <= self.node_time(asked_at):
            self._offset, self._offset_at = node_time - asked_at, asked_at

    def node_time(self, ours: float) -> float:
        """It errs late, never early."""
        return ours + self._offset + abs(ours - self._offset_at) * DRIFT


class Link:
    listener: Listener

    def __init__(self, client: str, addresses: Sequence[str], opener: Opener, clock: Clock) -> None:
        self.client = client
        self.opener = opener
        self.clock = clock
        self.stream: Stream | None = None
        # With no stream and not down, calls wait for the search under way.
        self.down = False
        self.last_error = WeirError("unavailable", "no node has answered")
        self.denial: WeirError | None = None
        self._addresses = addresses
        self._next = int(clock.random() * len(addresses))
        self._untried = 0
        self._failures = 0
        self._warned_at = -math.inf
        self._attempts: set[Stream] = set()
        self._streams: set[Stream] = set()
        self._stagger = Alarm(clock, self._attempt)
        self._retry = Alarm(clock, self._search)
        self._closed = False
        self._retry.set()

    def give_up(self) -> None:
        """The node is silent, or none was found in time."""
        stream, self.stream = self.stream, None
        self.down = True
        if stream:
            self._leave(stream)
            self._search()
        self.listener.went_down()

    def close(self) -> None:
        self._closed = self.down = True
        self.stream = None
        self._retry.cancel()
        self._end_search()
        for stream in list(self._streams):
            stream.end()

    def received(self, stream: Stream, message: SyncResponse) -> None:
        previous = None
        if stream in self._attempts:
            if not message.HasField("summary"):
                stream.end("this node is too old for the Python client")
                return
            stream.follow(message.time, stream.opened_at)
            previous, self.stream = self.stream, stream
            self.down, self.denial, self._failures = False, None, 0
            self._next = self._addresses.index(stream.address)
            self._end_search()
        self.listener.received(stream, message)
        if previous:
            self._leave(previous)
        if message.move and stream is self.stream:
            self._search()

    def ended(self, stream: Stream, error: WeirError) -> None:
        self._streams.discard(stream)
        if stream is self.stream:
            self.stream, self.last_error = None, error
            self._search()
        elif stream in self._attempts:
            self._attempts.remove(stream)
            self.last_error = error
            if error.code == "unauthenticated":
                self.denial = error
            self._attempt()
            if not self._attempts:
                self._found_nothing()
        self.listener.ended(stream)

    def _leave(self, stream: Stream) -> None:
        self.clock.after(LINGER_MS, stream.end)
        self.listener.left(stream)

    def _search(self) -> None:
        """One pass over the addresses. The first node to speak wins."""
        if not self._attempts and not self._closed:
            self._retry.cancel()
            self._untried = len(self._addresses)
            self.denial = None
            self._attempt()

    def _attempt(self) -> None:
        self._stagger.cancel()
        if self._untried == 0:
            return
        self._untried -= 1
        self._next = (self._next + 1) % len(self._addresses)
        stream = Stream(self, self._addresses[self._next])
        self._attempts.add(stream)
        self._streams.add(stream)
        self.clock.after(ATTEMPT_MS, lambda: None if stream.heard else stream.end("no answer"))
        self._stagger.set(STAGGER_MS)

    def _found_nothing(self) -> None:
        if self.stream:
            return
        ceiling = min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** min(self._failures, 10))
        self._failures += 1
        self._retry.set(ceiling * (1 + self.clock.random()) / 2)
        self.give_up()
        if self.denial and not self._closed and self.clock.now() - self._warned_at >= WARN_EVERY_MS:
            self._warned_at = self.clock.now()
            log.error("Weir refuses this client's token, so calls are decided without it: %s", self.denial)

    def _end_search(self) -> None:
        self._stagger.cancel()
        attempts, self._attempts = self._attempts, set()
        for stream in attempts:
            if stream is not self.stream:
                stream.end()
