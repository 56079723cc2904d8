"""A stock of one key's tokens, which calls spend with no round trip."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from ..decision import Decision
from ..v1 import limiter_pb2 as pb
from .rules import Limit

ROUND_MS = 100
# The round of a key that is far from its limit.
CALM_ROUND_MS = 400
# A limited holder spreads a grant over this part of the round, so that it is spent before the next.
PACED_PART = 0.8
QUIET_CALLS = 5
QUIET_MS = 1000
# A caller that waits for each answer asks only as fast as it is served. So when the stock runs dry, its demand counts
# this many times over for a while, up to a small part of the key's rate.
DRY_GROWTH = 8
DRY_GROWTH_ALONE = 64
DRY_MOST = 1 / 16
DRY_HOLD_MS = 1000
SHORTEST_WAIT_MS = 10
MAX_RETURNED_LOTS = 16


@dataclass(slots=True)
class Lot:
    """What is left of one grant."""

    tokens: int
    expires_at: float
    charged_at: float
    degraded: bool


class Lease:
    def __init__(self, rule: str, key: str, limit: Limit, next_id: Callable[[], int], now: float) -> None:
        self.rule, self.key, self.limit = rule, key, limit
        self.grant = pb.Grant()
        # If set, a call that finds no tokens here is refused. If not, it goes to the node.
        self.limited = False
        self.renew_at = now
        self.renewing = False
        # Its next renewal is its last.
        self.ending = False
        self.can_renew_early = False
        self._next_id = next_id
        self._lots: deque[Lot] = deque()
        self._held = self._in_store = self._reset_ms = 0
        self._paced_until = self._pace = 0.0
        self._retry_at = math.inf
        self._slow_renewals = 0
        self._round_ms = max(ROUND_MS / 16, min(ROUND_MS, limit.hold_ms / 2.5))

        # Since the last renewal.
        self.paid_calls = self.degraded_calls = self.direct = 0
        self._consumed = self._unpaid_calls = self._unpaid = 0
        self._returned: dict[float, int] = {}
        self._measured_at = now

        self._rate = self._grown_rate = self._grown_until = 0.0
        self._mean_cost = 1.0
        self._quiet_calls = 0
        self._quiet_check_at = now + QUIET_MS

    def take(self, cost: int, now: float) -> Decision | None:
        """The hot path."""
        lots = self._lots
        if self._held < cost or (
            now < self._paced_until and self._held - cost < (self._paced_until - now) * self._pace
        ):
            return None
        lot = lots[0]
        if lot.tokens < cost or now >= lot.expires_at:
            if not self._make_room(cost, now):
                return None
            lot = lots[0]
        lot.tokens -= cost
        self._held -= cost
        self._consumed += cost
        self.paid_calls += 1
        self._retry_at = math.inf
        limit = self.limit
        remaining = self._held + self._in_store
        if remaining > limit.capacity - cost:
            remaining = limit.capacity - cost
        used = limit.capacity - remaining
        # fmt: off
        decision = Decision(True, self.rule, self.key, "allowed", limit.limit, used, remaining, 0, self._reset_ms,
                            lot.degraded, cost, lot.charged_at, self._next_id())
        # fmt: on
        if lot.degraded:
            self.degraded_calls += 1
        return decision

    def miss(self, cost: int, calls: int = 1) -> None:
        """Counts demand that the stock did not meet."""
        self._unpaid += cost * calls
        self._unpaid_calls += calls

    def stands_in_the_way(self, cost: int, now: float) -> bool:
        """Whether the call could be refused only because the key's tokens are split between here and the store."""
        if self.limit.bucket:
            return now >= self._retry_at and not self.grant.shared
        return 0 < self._held < cost and cost > self._in_store

    def refuse(self, cost: int, now: float) -> Decision | None:
        """For a call that found no tokens. None if the node is to decide it."""
        grant, limit, held = self.grant, self.limit, self._held
        too_large = grant.shared and cost > max(1, held, grant.share * ROUND_MS / 1000)
        if not self.limited or too_large or cost > limit.capacity:
            return None
        if held >= cost and self._pace:
            wait_ms = self._paced_until - now - (held - cost) / self._pace
        else:
            wait_ms = max(self.renew_at - now, (cost - held) * 1000 / (grant.share or 1000))
        wait_ms = math.ceil(max(SHORTEST_WAIT_MS, wait_ms))
        self._retry_at = now + wait_ms
        # fmt: off
        return Decision(False, self.rule, self.key, "over-limit", limit.limit, limit.capacity, 0, wait_ms,
                        self._reset_ms, grant.degraded, cost)
        # fmt: on

    def end(self) -> None:
        self.ending, self.limited = True, False
        self._hand_back(self._held)

    def renewal(self, now: float) -> pb.Renewal:
        # Tokens that would expire during a long round are swapped for fresh ones now.
        self._expire(now + (CALM_ROUND_MS if self.grant.calm else 0))
        self._measure(now)
        wanted = self._wanted()
        if self.ending:
            self.end()
        elif self._held > 2 * wanted:
            self._hand_back(self._held - wanted)
        renewal = pb.Renewal(rule=self.rule, key=self.key, demand=self._rate, cost=self._mean_cost, held=self._held)
        renewal.consumed, renewal.direct, renewal.release = self._consumed, self.direct, self.ending
        if self.limit.bucket:
            renewal.returned = sum(self._returned.values())
        else:
            renewal.window = True
            for charged_at, tokens in list(self._returned.items())[-MAX_RETURNED_LOTS:]:
                renewal.returned_lots.add(tokens=tokens, charged_at=charged_at)
        self._returned.clear()
        self._consumed = self.direct = self._unpaid = self._unpaid_calls = self.paid_calls = self.degraded_calls = 0
        return renewal

    def accept(self, grant: pb.Grant, sent_at: float, now: float) -> None:
        """Tokens expire counted from `sent_at`, when the renewal left, so they never outlive their lifetime."""
        tokens = int(grant.tokens)
        self.grant = grant
        self._in_store, self._reset_ms = int(grant.remaining), math.ceil(grant.reset_ms)
        # One renewal brings a bucket at most, so over a slow link the lease cannot carry the key's traffic.
        slow = self.limit.rate * (now - sent_at) / 1000 > 0.6 * self.limit.capacity
        self._slow_renewals = self._slow_renewals + 1 if slow else 0
        self.limited = grant.limited and self._slow_renewals < 2
        self.renew_at = now + grant.renew_in_ms
        self.can_renew_early = (tokens > 0 or (grant.calm and self._held > 0)) and not grant.limited
        self._paced_until = self._pace = 0
        if not self.limit.bucket and grant.charged_at == 0 and not grant.degraded:
            # This owner does not know of the stock.
            self._hand_back(self._held)
        if tokens:
            expires_at = sent_at + grant.ttl_ms
            for lot in self._lots:
                lot.expires_at = min(lot.expires_at, expires_at)
            self._lots.append(Lot(tokens, expires_at, 0 if grant.degraded else grant.charged_at, grant.degraded))
            self._held += tokens
            if grant.limited and grant.renew_in_ms > 0:
                self._paced_until = now + grant.renew_in_ms * PACED_PART
                self._pace = tokens / (grant.renew_in_ms * PACED_PART)
        if self.ending:
            self.end()
            self.renew_at = now

    def fail(self, now: float) -> None:
        """The tokens in hand stay good, but no refusal can rest on an old grant."""
        self.limited = self.can_renew_early = False
        self.renew_at = now + ROUND_MS

    def _measure(self, now: float) -> None:
        """Keeps an average of demand that forgets within about a round, however far apart renewals are."""
        asked, calls = self._consumed + self._unpaid, self.paid_calls + self._unpaid_calls
        elapsed_ms = max(1e-4, now - self._measured_at)
        kept = math.exp(-elapsed_ms / self._round_ms)
        self._rate = self._rate * kept + asked * 1000 / elapsed_ms * (1 - kept)
        self._measured_at = now
        if calls:
            self._mean_cost = max(1, asked / calls)
        calm, shared = self.grant.calm, self.grant.shared
        dry = self._unpaid_calls > 0 and self.can_renew_early
        if now < self._grown_until and (calm or not shared):
            self._rate = max(self._rate, self._grown_rate)
        if dry:
            growth = DRY_GROWTH_ALONE if calm and not shared else DRY_GROWTH
            self._grown_rate = min(growth * self._rate, DRY_MOST * self.limit.rate)
            self._grown_until = now + DRY_HOLD_MS
            self._rate = max(self._rate, self._grown_rate)
        self._quiet_calls += calls
        if now >= self._quiet_check_at:
            self.ending |= self._quiet_calls < QUIET_CALLS
            self._quiet_calls, self._quiet_check_at = 0, now + QUIET_MS

    def _wanted(self) -> int:
        """Demand for this round and the next, and four standard deviations more for random arrivals."""
        round_ms = CALM_ROUND_MS if self.grant.calm else self._round_ms
        this, following = self._rate * round_ms / 1000, self._rate * min(round_ms, CALM_ROUND_MS / 2) / 1000
        return math.ceil(this + following + 4 * math.sqrt(this * self._mean_cost) + self._mean_cost)

    def _make_room(self, cost: int, now: float) -> bool:
        """Makes the first lot one that can pay `cost` now."""
        self._expire(now)
        lots = self._lots
        if self._held < cost or not (self.limit.bucket or any(lot.tokens >= cost for lot in lots)):
            return False
        while lots[0].tokens < cost:
            small = lots.popleft()
            if self.limit.bucket:
                lots[0].tokens += small.tokens
            else:
                # A window's call is paid from one lot, so that a refund finds all its tokens in one charge.
                self._return(small, small.tokens)
        return True

    def _expire(self, time: float) -> None:
        while self._lots and (self._lots[0].expires_at <= time or self._lots[0].tokens == 0):
            lot = self._lots.popleft()
            self._return(lot, lot.tokens)

    def _hand_back(self, tokens: int) -> None:
        for lot in self._lots:
            returned = min(tokens, lot.tokens)
            self._return(lot, returned)
            tokens -= returned

    def _return(self, lot: Lot, tokens: int) -> None:
        lot.tokens -= tokens
        self._held -= tokens
        if tokens:
            self._returned[lot.charged_at] = self._returned.get(lot.charged_at, 0) + tokens
