"""The rules, as the node's summary has them."""

from dataclasses import dataclass

from .._input import quote
from ..errors import WeirError
from ..v1.summary_pb2 import BreakerSummary, LimitSummary, Summary


@dataclass(slots=True, frozen=True)
class Limit:
    """A LimitSummary whose fields are quick to read."""

    on_failure: str
    limit: int = 0
    capacity: int = 0
    shadow: bool = False
    hold_ms: float = 0
    bucket: bool = False
    leased: bool = False
    renew_ms: float = 0
    lockout: bool = False

    @staticmethod
    def of(s: LimitSummary) -> "Limit":
        limit, capacity = int(s.limit), int(s.capacity)
        return Limit(s.on_failure, limit, capacity, s.shadow, s.hold_ms, s.bucket, s.leased, s.renew_ms, s.lockout)

    @property
    def rate(self) -> float:
        """In tokens a second."""
        return self.capacity * 1000 / max(1, self.hold_ms)


class Rules:
    def __init__(self, on_failure: str) -> None:
        self.summary: Summary | None = None
        self.limits: dict[str, Limit] = {}
        self.headers: tuple[str, ...] = ()
        self.fleet_size = 1
        self.on_failure = on_failure
        self._breakers: dict[str, BreakerSummary] = {}
        self._any_limit = Limit("deny" if on_failure == "deny" else "allow")
        self._any_breaker = BreakerSummary(open_ms=30_000, max_open_ms=30_000, failures=20 * (on_failure == "local"))

    def follow(self, summary: Summary) -> None:
        self.summary = summary
        self.limits = {limit.rule: Limit.of(limit) for limit in summary.limits}
        self.headers = tuple(summary.headers)
        self._breakers = {breaker.name: breaker for breaker in summary.breakers}

    def limit(self, rule: str) -> Limit:
        """Before the first contact, any name follows the client's own `on_failure`."""
        if limit := self.limits.get(rule):
            return limit
        if self.summary is not None:
            raise unknown("rule", rule)
        return self._any_limit

    def breaker(self, name: str) -> BreakerSummary:
        if breaker := self._breakers.get(name):
            return breaker
        if self.summary is not None:
            raise unknown("breaker", name)
        return self._any_breaker


def unknown(kind: str, name: str) -> WeirError:
    return WeirError("unknown-rule", f"unknown {kind} {quote(name)}")
