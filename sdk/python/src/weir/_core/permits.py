"""Keeps the permits that this process holds from expiring, until they are released."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from ..decision import Decision
from ..v1 import limiter_pb2 as pb
from .clock import Alarm
from .limits import Limits
from .requests import Reply
from .settlements import settlement_of

TICK_MS = 100


@dataclass(slots=True, eq=False)
class Holding:
    # A copy, whose `charged_at` names the permit in the store. That is 0 if it is unknown.
    decision: Decision
    renewed_at: float
    renewing: bool = False
    # Set if it was released during a renewal.
    released: Callable[[], None] | None = None


class Permits:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._held: set[Holding] = set()
        self._alarm = Alarm(limits.clock, self._renew_due)

    def hold(self, decision: Decision, always: bool = False) -> list[Holding]:
        """Holds the permits among an admission's checks. `always` is for a rule that may not be known yet."""
        holdings = []
        for d in (decision.checks or (decision,)) if decision.allowed else ():
            if d.reason == "allowed" and d.cost and (always or self._renew_ms(d)):
                # The store may not count a degraded permit, so it is renewed as soon as a node answers.
                holding = Holding(replace(d), -float("inf") if d.degraded else self._limits.clock.now())
                holdings.append(holding)
                self._held.add(holding)
                self._count(d, d.cost)
                self._alarm.set(TICK_MS)
                # From now on it counts as held, and not as admitted or as the key's usage.
                key = self._limits.keys.touch((d.rule, d.key))
                if key.mine:
                    key.take_back(d.cost)
                else:
                    key.used = max(0, key.used - d.cost)
                if not self._renew_ms(d):
                    self._limits.write_backs.remove((d.rule, d.key), d.cost)
        return holdings

    def release(self, holdings: Iterable[Holding], then: Callable[[], None] = lambda: None) -> None:
        """Passes over those that are not held here: released already, or taken before a fork."""
        held = [holding for holding in holdings if holding in self._held]
        left = len(held) + 1

        def released() -> None:
            nonlocal left
            left -= 1
            if left == 0:
                then()

        for holding in held:
            self._held.remove(holding)
            self._count(holding.decision, -holding.decision.cost)
            holding.released = released
            if not holding.renewing:
                self._give_back(holding, released)
        released()

    def release_all(self) -> None:
        self.release(list(self._held))

    def _give_back(self, holding: Holding, then: Callable[[], None]) -> None:
        if holding.decision.charged_at:
            self._limits.dispatcher.report("settlements", settlement_of(holding.decision, 0), lambda *_: then())
        else:
            then()

    def _count(self, decision: Decision, change: int) -> None:
        permits, key_id = self._limits.keys.permits, (decision.rule, decision.key)
        permits[key_id] = permits.get(key_id, 0) + change
        if permits[key_id] == 0:
            del permits[key_id]

    def _renew_ms(self, decision: Decision) -> float:
        limit = self._limits.rules.limits.get(decision.rule)
        return limit.renew_ms if limit else 0

    def _renew_due(self) -> None:
        now = self._limits.clock.now()
        for holding in self._held if self._limits.link.stream else ():
            if not holding.renewing and 0 < self._renew_ms(holding.decision) <= now - holding.renewed_at:
                holding.renewing, holding.renewed_at = True, now
                settlement = settlement_of(holding.decision, holding.decision.cost)
                settlement.renew = True
                self._limits.dispatcher.report("settlements", settlement, partial(self._renewed, holding))
        if self._held:
            self._alarm.set(TICK_MS)

    def _renewed(self, holding: Holding, reply: Reply, index: int) -> None:
        holding.renewing = False
        # Permits taken together share a time. If the answer is lost, quoting the old one again could free another's.
        holding.decision.charged_at = reply.charged_at[index] if isinstance(reply, pb.ReportResponse) else 0
        if holding.released:
            self._give_back(holding, holding.released)
