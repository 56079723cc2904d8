"""Counts the decisions that are made in the client, for the nodes' metrics."""

from dataclasses import dataclass, field

from ..decision import Decision
from ..v1 import limiter_pb2 as pb
from .clock import Alarm
from .dispatcher import Dispatcher
from .link import Link

REPORT_MS = 100
MAX_KEYS = 512
MAX_RULES = 10_000


@dataclass(slots=True)
class Counts:
    first_at: float
    last_at: float = 0
    # Each list has the allowed, refused, shadowed and degraded decisions.
    total: list[int] = field(default_factory=lambda: [0] * 4)
    duplicates: list[int] = field(default_factory=lambda: [0] * 4)
    keys: dict[str, list[int]] = field(default_factory=dict)
    leased: int = 0


class Usage:
    def __init__(self, link: Link, dispatcher: Dispatcher) -> None:
        self._link = link
        self._dispatcher = dispatcher
        self._rules: dict[str, Counts] = {}
        self._alarm = Alarm(link.clock, self.send)

    def count(self, d: Decision, duplicate: bool = False, keyed: bool = True) -> None:
        counts = int(d.allowed), int(not d.allowed), int(d.reason == "shadow"), int(d.degraded)
        self.add(d.rule, d.key if keyed else None, counts, duplicate=duplicate)

    def add(self, rule: str, key: str | None, new: tuple[int, ...], leased: int = 0, duplicate: bool = False) -> None:
        now = self._link.clock.now()
        counts = self._rules.get(rule)
        if counts is None:
            if len(self._rules) >= MAX_RULES:
                return
            counts = self._rules[rule] = Counts(now)
            self._alarm.set(REPORT_MS)
        counts.last_at = now
        counts.leased += leased
        rows = [counts.total, counts.duplicates] if duplicate else [counts.total]
        if key is not None and (key in counts.keys or len(counts.keys) < MAX_KEYS):
            rows.append(counts.keys.setdefault(key, [0] * 4))
        for row in rows:
            for index, count in enumerate(new):
                row[index] += count

    def send(self) -> None:
        if self._link.stream is None:
            return
        rules, self._rules = self._rules, {}
        now = self._link.clock.now()
        names = "allowed", "refused", "shadowed", "degraded"
        for rule, c in rules.items():
            usage = pb.Usage(rule=rule, leased=c.leased, duplicates=dict(zip(names, c.duplicates, strict=True)))
            usage.allowed, usage.refused, usage.shadowed, usage.degraded = c.total
            for key, (allowed, refused, shadowed, _) in c.keys.items():
                usage.keys.add(key=key, allowed=allowed, refused=refused, shadowed=shadowed)
            if now - c.first_at > 10 * REPORT_MS:
                usage.age_ms, usage.span_ms = now - c.last_at, c.last_at - c.first_at
            self._dispatcher.report("usage", usage)
