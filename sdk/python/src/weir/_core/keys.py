"""What the client remembers of each key."""

import math
from dataclasses import dataclass, replace

from ..decision import Decision
from .rules import Limit, Rules
from .table import KeyId, Table

LONGEST_REFUSAL_MS = 1000
# For a refusal made without the store, so that the store's return is soon noticed.
LONGEST_DEGRADED_MS = 250
# Admissions that end within this part of the hold time of each other are counted together.
HOLD_STEPS = 32


@dataclass(slots=True)
class Key:
    # Set if a plan, an override or a call gave the key a limit other than its rule's.
    limit: Limit | None = None
    # The last usage that a node told of, less this client's own permits.
    used: float = 0
    heard_at: float = 0
    reset_at: float = 0
    # What has been admitted here since: when it stops counting, its tokens, and when the entry was begun.
    mine: list[list[float]] | None = None
    # The fair rate of its lease, and when what has been admitted at that rate is paid off.
    share: float = 0
    share_paid_at: float = -math.inf
    refusal: Decision | None = None
    refused_until: float = 0
    # Its calls since a time, to tell whether it is busy.
    calls: int = 0
    calls_since: float = -math.inf

    def hear(self, used: float, reset_ms: float, now: float) -> None:
        self.used, self.heard_at, self.reset_at, self.mine = used, now, now + reset_ms, None

    def usage_at(self, time: float, limit: Limit) -> float:
        if time >= self.reset_at:
            return 0
        return self.used * (self.reset_at - time) / (self.reset_at - self.heard_at) if limit.bucket else self.used

    def admit(self, tokens: float, limit: Limit, now: float) -> None:
        if self.mine is None:
            self.mine = []
        if self.mine and now - self.mine[-1][2] < limit.hold_ms / HOLD_STEPS:
            self.mine[-1][:2] = now + limit.hold_ms, self.mine[-1][1] + tokens
        else:
            self.mine.append([now + limit.hold_ms, tokens, now])

    def take_back(self, tokens: float) -> None:
        while self.mine and tokens > 0:
            taken = min(tokens, self.mine[-1][1])
            tokens -= taken
            self.mine[-1][1] -= taken
            if self.mine[-1][1] == 0:
                self.mine.pop()

    def remember(self, refusal: Decision, sent_at: float) -> None:
        """Its life counts from when the call was sent, so that it never outlasts the node's own refusal."""
        longest_ms = LONGEST_DEGRADED_MS if refusal.degraded else LONGEST_REFUSAL_MS
        self.refusal = replace(refusal)
        self.refused_until = sent_at + min(refusal.retry_after_ms or longest_ms, longest_ms)

    def repeat(self, cost: int, now: float) -> Decision | None:
        d = self.refusal
        if d is None or d.cost != cost or now >= self.refused_until:
            return None
        age = int(now - self.heard_at)
        retry_ms, reset_ms = d.retry_after_ms and max(1, d.retry_after_ms - age), max(0, d.reset_ms - age)
        return Decision(
            False, d.rule, d.key, d.reason, d.limit, d.used, d.remaining, retry_ms, reset_ms, d.degraded, cost
        )


class Keys:
    def __init__(self, rules: Rules) -> None:
        self.table: Table[KeyId, Key] = Table()
        # How many permits this process holds.
        self.permits: dict[KeyId, int] = {}
        self._rules = rules

    def touch(self, key_id: KeyId) -> Key:
        return self.table.put(key_id, self.table.get(key_id) or Key())

    def limit(self, key_id: KeyId) -> Limit:
        limit = self._rules.limit(key_id[0])
        key = self.table.get(key_id)
        return (key and key.limit) or limit

    def forget_refusal(self, key_id: KeyId) -> None:
        if key := self.table.get(key_id):
            key.refusal = None

    def rules_changed(self) -> None:
        for key in self.table.values():
            key.refusal = key.limit = None

    def inherit(self, parent: "Keys") -> None:
        """After a fork, a spent key stays spent, but the parent's shares are its own."""
        self.table = parent.table
        for key in self.table.values():
            key.share = key.calls = 0
