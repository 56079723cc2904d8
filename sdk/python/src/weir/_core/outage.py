"""Decides by each rule's `onFailure` while no node answers."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from ..decision import Check, Decision
from .clock import Clock
from .keys import Key, Keys
from .rules import Limit, Rules
from .table import KeyId
from .write_backs import WriteBacks

# The retry time of a refusal that only the cluster's return can lift.
RETRY_MS = 1000
PERMIT_RETRY_MS = 25
# A lease's share may be spent this far ahead.
SHARE_BURST_MS = 200


class Outage:
    def __init__(
        self,
        rules: Rules,
        keys: Keys,
        write_backs: WriteBacks,
        clock: Clock,
        blocked: Callable[[KeyId, float], tuple[str, float] | None],
        next_id: Callable[[], int],
    ) -> None:
        self._rules = rules
        self._keys = keys
        self._write_backs = write_backs
        self._clock = clock
        self._blocked = blocked
        self._next_id = next_id

    def decide(self, checks: Sequence[Check], peek: bool = False, unwritten: Collection[KeyId] = ()) -> Decision:
        """Charges all of the checks or none. Those in `unwritten` are not written back."""
        now = self._clock.now()
        decisions = []
        # Several checks may name one key.
        earlier: dict[KeyId, int] = {}
        for check in checks:
            key_id = check.rule, check.key
            decisions.append(self._judge(check, earlier.get(key_id, 0), now))
            earlier[key_id] = earlier.get(key_id, 0) + check.cost
        if not peek and all(decisions):
            for check, decision in zip(checks, decisions, strict=True):
                decision.id, decision.decided_at = self._next_id(), self._clock.wall()
                if decision.reason == "allowed":
                    self._charge(check, decision, now, (check.rule, check.key) not in unwritten)
        if len(decisions) == 1:
            return decisions[0]
        if refusals := [d for d in decisions if not d]:
            chosen = max(refusals, key=lambda d: d.retry_after_ms or math.inf)
        else:
            chosen = min(decisions, key=lambda d: (self._rules.limit(d.rule).shadow, d.remaining))
        return replace(chosen, checks=tuple(decisions))

    def count(self, key_id: KeyId, tokens: int, limit: Limit) -> None:
        """Counts tokens against this client's part of a key, or takes them back."""
        key, now = self._keys.touch(key_id), self._clock.now()
        if key.share:
            key.share_paid_at = max(key.share_paid_at, now) + tokens * 1000 / key.share
        elif tokens > 0:
            key.admit(tokens, limit, now)
        else:
            key.take_back(-tokens)

    def _charge(self, check: Check, decision: Decision, now: float, write_back: bool) -> None:
        key_id = check.rule, check.key
        limit = self._limit(check)
        if limit.on_failure == "local":
            self.count(key_id, check.cost, limit)
            decision.used += check.cost
            decision.remaining = max(0, decision.remaining - check.cost)
            decision.reset_ms = max(decision.reset_ms, math.ceil(limit.hold_ms))
        if write_back and check.cost and not limit.renew_ms:
            self._write_backs.add(check, check.cost)

    def _limit(self, check: Check) -> Limit:
        return self._keys.limit((check.rule, check.key))

    def _judge(self, check: Check, earlier: int, now: float) -> Decision:
        key_id, limit = (check.rule, check.key), self._limit(check)
        d = Decision(True, check.rule, check.key, "allowed", limit.limit, 0, limit.capacity, 0, 0, True, check.cost)
        d.terms = None if check.plain else check
        reason, wait_ms = "over-limit", 0.0
        if limit.on_failure == "deny":
            reason, wait_ms = "unavailable", RETRY_MS
        elif limit.on_failure == "local":
            key = self._keys.touch(key_id)
            if key.share:
                wait_ms = _within_share(d, key, earlier, now)
            else:
                wait_ms = self._within_part(d, key, limit, earlier + self._keys.permits.get(key_id, 0), now)
            if check.cost > limit.capacity:
                # With a plan or a limit of its own, the call may yet pass at a node.
                reason, wait_ms = ("exceeds-capacity", math.inf) if check.plain else (reason, RETRY_MS)
            elif wait_ms and limit.renew_ms:
                wait_ms = PERMIT_RETRY_MS
        if block := self._blocked(key_id, now):
            reason, wait_ms = block[0], max(wait_ms, block[1])
        if wait_ms and limit.shadow:
            d.reason = "shadow"
        elif wait_ms:
            # A pause is the cluster's own word, and no estimate.
            d.allowed, d.reason, d.degraded = False, reason, reason != "paused"
            d.retry_after_ms = math.ceil(wait_ms) if wait_ms < math.inf else None
            if reason != "over-limit" or block:
                d.remaining = 0
        return d

    def _within_part(self, d: Decision, key: Key, limit: Limit, held: int, now: float) -> float:
        """Fills in the decision's level, and returns the time until its cost fits."""
        size = self._rules.fleet_size
        entries = key.mine = [entry for entry in key.mine or () if entry[0] > now]
        mine = held + sum(entry[1] for entry in entries)
        usage = math.ceil(key.usage_at(now, limit) - 1e-9)
        d.used = int(usage + mine)
        d.remaining = int(max(0, (limit.capacity - usage) // size - mine))
        d.reset_ms = math.ceil(max(now, key.reset_at, entries[-1][0] if entries else now) - now)

        # In turn, for each span of time until another of this client's admissions stops counting.
        start = now
        for end, tokens, *_ in (*entries, (math.inf, 0)):
            room = limit.capacity - ((mine + d.cost) * size if mine else d.cost)
            if room >= 0:
                at = start
                if key.usage_at(start, limit) > room + 1e-9:
                    at = key.reset_at - (room / key.used * (key.reset_at - key.heard_at) if limit.bucket else 0)
                if at < end:
                    return at - now
            start, mine = end, mine - tokens
        return RETRY_MS


def _within_share(d: Decision, key: Key, earlier: int, now: float) -> float:
    owed = max(0, key.share_paid_at - now) * key.share / 1000 + earlier
    burst = max(d.cost, key.share * SHARE_BURST_MS / 1000)
    d.remaining = int(max(0, burst - owed))
    d.used = max(0, d.limit - d.remaining)
    return max(0, owed + d.cost - burst) * 1000 / key.share
