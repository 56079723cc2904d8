"""Gathers calls and reports into messages, and sees that each ends within its deadline."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol

from ..v1 import limiter_pb2 as pb
from .clock import Alarm
from .deadlines import Deadlines
from .link import LINGER_MS, Link, Stream
from .requests import Call, Entry, Reply, Request, fault_of

# The part of the deadline that a request may take. A degraded decision must still arrive in time.
USABLE_PART = 0.9
MAX_WEIGHT = 256
# Unanswered messages of calls, and as many of reports. The rest of a burst waits here, where no deadline runs.
WINDOW = 4
HEARTBEAT_MS = 250
OVERLOADED_RETRY_MS = 20
# A fault in one of these would fail the others in its report.
SENT_ALONE = ("resets", "pauses", "write_back", "usage")


class Owner(Protocol):
    def pushed(self, message: pb.SyncResponse, first: bool) -> None: ...
    def went_down(self) -> None: ...
    def unwanted(self, call: Call, answer: pb.Answer) -> list[tuple[str, Any]]:
        """The entries of a report that give back what this answer took."""


class Dispatcher:
    def __init__(self, link: Link, deadline_ms: float, owner: Owner) -> None:
        link.listener = self
        self._link = link
        self._clock = link.clock
        self._owner = owner
        self._timeout_ms = deadline_ms * USABLE_PART
        self._deadlines = Deadlines(link.clock, self._timeout_ms, self._review)
        self._calls: deque[Call] = deque()
        # One queue for each field, so that a burst of settlements does not hold up renewals.
        self._entries: dict[str, deque[Entry]] = {}
        self._pending: dict[int, Request] = {}
        self._overdue: dict[int, Request] = {}
        self._held: dict[int, tuple[Stream, Call]] = {}
        self._cancelled: list[int] = []
        self._ids = itertools.count()
        self._sequence = itertools.count(1)
        # When the node last answered each queue in time.
        self._progress_at: dict[str, float] = {}
        self._sender = Alarm(link.clock, self._send_queued)
        self._heartbeat = Alarm(link.clock, self._beat)
        self._when_idle: Callable[[], None] | None = None

    def ask(self, call: Call) -> None:
        if self._link.down:
            call.end(None)
            return
        call.id, call.queued_at = 0, self._deadlines.start()
        self._calls.append(call)
        if len(self._calls) == 1:
            self._sender.set()

    def report(self, field: str, item: object, then: Callable[[Reply, int], None] | None = None) -> None:
        if not self._link.down:
            self._entries.setdefault(field, deque()).append(Entry(field, item, then, self._deadlines.start()))
            self._sender.set()
        elif then:
            then(None, 0)

    def cancel(self, call: Call) -> None:
        if call.id in self._held:
            self._cancelled.append(call.id)
            self._heartbeat.set()
        call.over, call.id = True, 0

    def when_idle(self, action: Callable[[], None]) -> None:
        """For closing: ends the calls that wait in line, and runs `action` once all else has its answer."""
        self._when_idle = action
        self._sender.set()

    def received(self, stream: Stream, message: pb.SyncResponse) -> None:
        if message.id:
            self._answered(stream, message)
        else:
            for answer in message.answers.answers:
                if held := self._held.pop(answer.id, None):
                    self._deliver(stream, held[1], answer)
            if stream is self._link.stream:
                self._owner.pushed(message, stream.heard == 1)
        if stream is not self._link.stream:
            self._end_if_unused(stream)
        self._sender.set()

    def left(self, stream: Stream) -> None:
        self._withdraw(stream, [i for i, (holder, _) in self._held.items() if holder is stream])
        self._end_if_unused(stream)

    def ended(self, stream: Stream) -> None:
        self._overdue = {i: r for i, r in self._overdue.items() if r.stream is not stream}
        for request_id in [i for i, r in self._pending.items() if r.stream is stream]:
            self._pending.pop(request_id).fail()
        for call_id in [i for i, (holder, _) in self._held.items() if holder is stream]:
            call = self._held.pop(call_id)[1]
            if call.id == call_id:
                self.ask(call)
        self._sender.set()

    def went_down(self) -> None:
        # Later requests would only wait out their own deadlines on the same silent node.
        for request_id in list(self._pending):
            self._give_up(request_id)
        self._expire_queued(math.inf)
        self._owner.went_down()
        self._sender.set()

    def _send_queued(self) -> None:
        """Reports go first, so that the node hears of what came before a call."""
        if stream := self._link.stream:
            calls = sum(1 for request in self._pending.values() if request.calls)
            for field, queue in self._entries.items():
                if queue:
                    busy = sum(1 for r in self._pending.values() if r.entries and r.entries[0].field == field)
                    for _ in range(WINDOW - busy):
                        size = min(len(queue), 1 if field in SENT_ALONE else MAX_WEIGHT)
                        self._send_report(stream, [queue.popleft() for _ in range(size)])
            while self._calls and calls < WINDOW:
                self._send_calls(stream)
                calls += 1
        if self._when_idle:
            for call_id, (holder, call) in list(self._held.items()):
                if call.id == call_id:
                    call.wait_until = self._clock.now()
                    call.end(None)
                    self._withdraw(holder, [call_id])
            if not (self._pending or self._calls or any(self._entries.values())):
                action, self._when_idle = self._when_idle, None
                action()

    def _send_calls(self, stream: Stream) -> None:
        message, now, weight = pb.SyncRequest(), self._clock.now(), 0
        add = message.calls.calls.add
        calls: dict[int, Call] = {}
        due_at = self._due_at(self._calls[0].queued_at)
        while self._calls and weight < MAX_WEIGHT:
            call = self._calls.popleft()
            if not call.over:
                call.id, call.sent_at = self._next_id(), now
                calls[call.id] = call
                weight += call.write(add(id=call.id), now)
        if calls:
            self._start(Request(stream, message, due_at, calls, []))

    def _send_report(self, stream: Stream, entries: list[Entry]) -> None:
        if entries:
            field = entries[0].field
            items: Any = {field: entries[0].item if field == "write_back" else [entry.item for entry in entries]}
            report = pb.ReportRequest(client=self._link.client, sequence=next(self._sequence), **items)
            due_at = self._due_at(entries[0].queued_at, field)
            self._start(Request(stream, pb.SyncRequest(report=report), due_at, {}, entries))

    def _send_cancelled(self, stream: Stream, ids: Iterable[int]) -> None:
        message = pb.SyncRequest(calls=pb.Calls(cancelled=ids))
        self._start(Request(stream, message, self._deadlines.start() + self._timeout_ms, {}, []))

    def _next_id(self) -> int:
        return next(self._ids) % 0x3FFFFFFF + 1

    def _due_at(self, queued_at: float, field: str = "calls") -> float:
        """A deadline begins anew whenever the node answers something that was ahead in the queue."""
        return max(queued_at, self._progress_at.get(field, queued_at)) + self._timeout_ms

    def _start(self, request: Request) -> None:
        request.message.id = self._next_id()
        request.heard = request.stream.heard
        self._pending[request.message.id] = request
        self._write(request)

    def _write(self, request: Request, grace_ms: float = 0) -> None:
        if request.message.id not in self._pending:
            return
        request.sent_at = self._clock.now()
        if request.calls:
            left_ms = request.due_at - self._deadlines.now()
            not_after = request.stream.node_time(request.sent_at + left_ms + grace_ms)
            request.message.not_after = not_after if not_after < math.inf else 0
        request.stream.send(request.message)

    def _answered(self, stream: Stream, message: pb.SyncResponse) -> None:
        request = self._pending.get(message.id) or self._overdue.pop(message.id, None)
        if request is None:
            return
        stream.follow(message.time, request.sent_at)
        code = message.fault.code
        if code == "late":
            # Late for the node but not for us: this process stalled before it left. Allow for another such stall.
            grace_ms = 2 * (self._clock.now() - request.sent_at)
            self._clock.after(1, lambda: self._write(request, grace_ms))
            return
        if code == "overloaded":
            self._clock.after(OVERLOADED_RETRY_MS, lambda: self._write(request))
            return
        in_time = self._pending.pop(message.id, None)
        if code:
            request.fail(None if code in ("unavailable", "internal") else fault_of(message.fault))
            return
        if in_time and (request.calls or request.entries):
            self._progress_at["calls" if request.calls else request.entries[0].field] = self._deadlines.now()
        request.reply(message.report)
        for answer in message.answers.answers:
            self._deliver(stream, request.calls[answer.id], answer)
        if held := list(message.answers.held):
            self._held.update((i, (stream, request.calls[i])) for i in held)
            self._withdraw(stream, [i for i in held if request.calls[i].id != i or stream is not self._link.stream])
            self._heartbeat.set(HEARTBEAT_MS)

    def _deliver(self, stream: Stream, call: Call, answer: pb.Answer) -> None:
        if call.id == answer.id:
            call.end(answer)
            return
        for field, item in self._owner.unwanted(call, answer):
            if stream is self._link.stream:
                self.report(field, item)
            else:
                self._send_report(stream, [Entry(field, item, None, self._deadlines.start())])

    def _withdraw(self, stream: Stream, ids: list[int]) -> None:
        """Takes held calls off a stream. Those that are still wanted go to the next."""
        for start in range(0, len(ids), MAX_WEIGHT):
            self._send_cancelled(stream, ids[start : start + MAX_WEIGHT])
        for call_id in ids:
            self._clock.after(LINGER_MS, partial(self._held.pop, call_id, None))
            call = self._held[call_id][1]
            if call.id == call_id:
                self.ask(call)

    def _beat(self) -> None:
        """A held call has no deadline, so only this shows that its node hangs."""
        cancelled, self._cancelled = self._cancelled, []
        if stream := self._link.stream:
            self._withdraw(stream, [i for i in cancelled if i in self._held and self._held[i][0] is stream])
            if any(call.id == i for i, (_, call) in self._held.items()):
                self._send_cancelled(stream, ())
                self._heartbeat.set(HEARTBEAT_MS)

    def _end_if_unused(self, stream: Stream) -> None:
        if not any(r.stream is stream for r in (*self._pending.values(), *self._overdue.values())):
            stream.end()

    def _give_up(self, request_id: int) -> None:
        if request := self._pending.pop(request_id, None):
            if request.calls:
                self._overdue[request_id] = request
                self._clock.after(LINGER_MS, lambda: self._overdue.pop(request_id, None))
            request.fail()

    def _review(self, now: float) -> float:
        for request_id, request in list(self._pending.items()):
            if request.due_at <= now and request_id in self._pending:
                stream = request.stream
                waited = self._clock.now() - request.sent_at >= self._timeout_ms / 2
                if waited and stream.heard == request.heard and stream is self._link.stream:
                    self._link.give_up()
                self._give_up(request_id)
                self._sender.set()
        if self._link.stream is None and self._first_due_at() <= now:
            self._link.give_up()
        self._expire_queued(now)
        return min([self._first_due_at(), *(request.due_at for request in self._pending.values())])

    def _first_due_at(self) -> float:
        heads = [self._due_at(queue[0].queued_at, field) for field, queue in self._entries.items() if queue]
        return min([self._due_at(self._calls[0].queued_at) if self._calls else math.inf, *heads])

    def _expire_queued(self, now: float) -> None:
        while self._calls and self._due_at(self._calls[0].queued_at) <= now:
            self._calls.popleft().end(None)
        for field, queue in list(self._entries.items()):
            while queue and self._due_at(queue[0].queued_at, field) <= now:
                if then := queue.popleft().then:
                    then(None, 0)
