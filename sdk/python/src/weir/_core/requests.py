"""What the rest of the core hands to the dispatcher."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..decision import Check
from ..errors import WeirError
from ..v1 import limiter_pb2 as pb
from .link import Stream
from .table import KeyId

Reply = pb.ReportResponse | WeirError | None
"""To a report: the node's answer, its fault, or None if no node answered."""


@dataclass(slots=True, eq=False)
class Call:
    """One question for a node. Unless it is given up, `then` is called once: with None if no node answered."""

    then: Callable[["Call", pb.Answer | None], None]
    checks: Sequence[Check] = ()
    peek: bool = False
    wait_until: float | None = None
    breaker: KeyId | None = None
    gate: pb.GateRequest | None = None
    # On the clock of deadlines.
    queued_at: float = 0
    sent_at: float = 0
    # The id of its last sending, or 0 if no answer is wanted.
    id: int = 0
    over: bool = False

    def end(self, answer: pb.Answer | None) -> None:
        if not self.over:
            self.over, self.id = True, 0
            self.then(self, answer)

    def write(self, message: pb.Call, now: float) -> int:
        """Returns its weight, in units of at most one check and about 4 KiB."""
        if self.gate is not None:
            message.gate.CopyFrom(self.gate)
            return 1 + self.gate.ByteSize() // 4096
        acquire = message.acquire
        weight = 0
        for c in self.checks:
            if c.plain:
                acquire.checks.add(rule=c.rule, key=c.key, cost=c.cost)
                weight += 1
            else:
                acquire.checks.add(rule=c.rule, key=c.key, cost=c.cost, **terms_of(c), **flow_of(c))
                weight += 4
        if self.peek:
            acquire.peek = True
        if self.wait_until is not None:
            acquire.max_wait_ms = max(0, math.ceil(self.wait_until - now))
        if self.breaker:
            acquire.breaker.name, acquire.breaker.key = self.breaker
            weight += 1
        return weight


@dataclass(slots=True)
class Entry:
    """One item of a report's `field`. `then` gets the reply, and the item's place in it."""

    field: str
    item: Any
    then: Callable[[Reply, int], None] | None
    queued_at: float


@dataclass(slots=True, eq=False)
class Request:
    """A message with no answer yet."""

    stream: Stream
    message: pb.SyncRequest
    due_at: float
    calls: dict[int, Call]
    entries: list[Entry]
    sent_at: float = 0
    # The stream's count of messages when it was sent. If that has not grown by the deadline, the node is silent.
    heard: int = 0

    def fail(self, error: WeirError | None = None) -> None:
        answer = pb.Answer(fault=pb.Fault(code=error.code, message=error.message)) if error else None
        for call_id, call in self.calls.items():
            if call.id == call_id:
                call.end(answer)
        self.reply(error)

    def reply(self, reply: Reply) -> None:
        entries, self.entries = self.entries, []
        for index, entry in enumerate(entries):
            if entry.then:
                entry.then(reply, index)


def terms_of(check: Check) -> dict[str, Any]:
    return {"plan": check.plan, "limit": check.limit, "anchor": check.anchor}


def flow_of(check: Check) -> dict[str, Any]:
    return {"tenant": check.tenant, "priority": check.priority}


def fault_of(fault: pb.Fault) -> WeirError:
    return WeirError(fault.code, fault.message)
