"""Decides a request: here if that is safe, at a node if one answers, and otherwise alone."""

import itertools
import math
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..decision import Check, Decision
from ..errors import WeirError
from ..v1 import limiter_pb2 as pb
from .blocks import Blocks
from .dispatcher import Dispatcher
from .job import Job
from .keys import Keys
from .leases import Leases
from .link import Link
from .outage import Outage
from .requests import Call, fault_of
from .rules import Limit, Rules
from .table import KeyId
from .usage import Usage
from .write_backs import WriteBacks

# A call that waits in an outage looks this often for a node.
RECHECK_MS = 250

Then = Callable[[Decision], None]


class Limits:
    def __init__(self, link: Link, dispatcher: Dispatcher, rules: Rules) -> None:
        self.link = link
        self.clock = link.clock
        self.dispatcher = dispatcher
        self.rules = rules
        self.closed = False
        self.next_id = itertools.count(1 + secrets.randbits(52)).__next__
        self.keys = Keys(rules)
        self.pauses, self.bans = Blocks(), Blocks()
        # This client's pauses that the cluster has yet to confirm.
        self.own_pauses = Blocks()
        self.usage = Usage(link, dispatcher)
        self.write_backs = WriteBacks(link, dispatcher)
        self.leases = Leases(link, dispatcher, self.keys, self.usage, self.next_id)
        self.outage = Outage(rules, self.keys, self.write_backs, self.clock, self.blocked, self.next_id)
        self._waiting: dict[Call, Callable[[], None]] = {}

    def decide(self, job: Job[Any], checks: Sequence[Check], peek: bool, wait_ms: float | None, then: Then) -> None:
        """Gives the decision to `then`, or else a fault to `job`, which can cancel it until then."""
        for check in checks:
            limit = self.rules.limit(check.rule)
        if len(checks) == 1 and not peek and check.plain:
            decision = self._decide_here(check, limit, bool(wait_ms))
            if decision is not None:
                then(decision)
                return
        wait_until = None if wait_ms is None else self.clock.now() + wait_ms
        self.ask(job, Call(partial(self.answered, job, then), checks, peek, wait_until))

    def ask(self, job: Job[Any], call: Call) -> None:
        if self.write_backs.backlog:
            self.write_backs.send_for((check.rule, check.key) for check in call.checks)
        job.cancel = partial(self.dispatcher.cancel, call)
        self.dispatcher.ask(call)

    def answered(self, job: Job[Any], then: Then, call: Call, answer: pb.Answer | None) -> None:
        if answer is None:
            self._decide_alone(job, then, call)
        elif answer.HasField("fault"):
            job.reject(fault_of(answer.fault))
        else:
            then(self.hear(call, answer.decision))

    def hear(self, call: Call, response: pb.AcquireResponse) -> Decision:
        """Makes a decision of a node's answer, and remembers what it says of each key."""
        charged, now = response.allowed and not call.peek, self.clock.now()
        if response.checks:
            checks: Sequence[Check | None] = call.checks or [None] * len(response.checks)
            parts = tuple(self._hear(r, c, charged, now) for r, c in zip(response.checks, checks, strict=True))
            return replace(decision_of(response), checks=parts)
        check = call.checks[0] if call.checks else None
        decision = self._hear(response, check, charged, now)
        if check and check.plain and not call.peek:
            key_id = check.rule, check.key
            if decision.allowed:
                if lease := self.leases.open.get(key_id):
                    lease.direct += check.cost
            elif call.wait_until is None and (decision.used > 1 or decision.retry_after_ms is None):
                # No push would tell of the reset of a key that is barely used, nor of a permit that comes back.
                limit = self.rules.limits.get(check.rule)
                if limit and not limit.renew_ms:
                    self.keys.table[key_id].remember(decision, call.sent_at)
        return decision

    def count(self, decision: Decision, unknown_keys: Collection[KeyId] = ()) -> None:
        """Counts a decision that was made alone. A refusal counts only for the checks that refused."""
        checks = [d for d in decision.checks or (decision,) if d.allowed == decision.allowed]
        for index, d in enumerate(checks):
            self.usage.count(d, duplicate=index > 0, keyed=(d.rule, d.key) not in unknown_keys)

    def blocked(self, key_id: KeyId, now: float) -> tuple[str, float] | None:
        """The reason and the wait, if the key is paused or locked out."""
        if wait_ms := max(self.pauses.wait_ms(key_id, now), self.own_pauses.wait_ms(key_id, now)):
            return "paused", wait_ms
        limit = self.rules.limits.get(key_id[0])
        if limit and limit.lockout and (wait_ms := self.bans.wait_ms(key_id, now)):
            return "over-limit", wait_ms
        return None

    def follow_blocks(self, push: pb.SyncResponse) -> None:
        now = self.clock.now()
        changed = self.pauses.follow(push.pauses, push.complete, now) | self.bans.follow(push.bans, push.complete, now)
        for key_id in changed:
            self.keys.forget_refusal(key_id)
            if self.blocked(key_id, now):
                self.leases.release(key_id)

    def forget(self, key_id: KeyId) -> None:
        """The key has been reset."""
        self.leases.release(key_id)
        if key := self.keys.table.get(key_id):
            key.hear(0, 0, self.clock.now())
            key.refusal = None

    def close(self) -> None:
        self.closed = True
        for resume in list(self._waiting.values()):
            resume()

    def _hear(self, response: pb.AcquireResponse, check: Check | None, charged: bool, now: float) -> Decision:
        decision = decision_of(response)
        if charged:
            decision.id = self.next_id()
            if decision.degraded:
                decision.decided_at = self.clock.wall()
        if check and not check.plain:
            decision.terms = check
        key_id = decision.rule, decision.key
        key = self.keys.touch(key_id)
        key.limit = Limit.of(response.summary) if response.HasField("summary") else None
        key.refusal = None
        key.hear(max(0, decision.used - self.keys.permits.get(key_id, 0)), decision.reset_ms, now)
        return decision

    def _decide_here(self, check: Check, limit: Limit, may_wait: bool) -> Decision | None:
        key_id, cost, now = (check.rule, check.key), check.cost, self.clock.now()
        refusal = None
        lease = self.leases.open.get(key_id)
        key = self.keys.table.get(key_id)
        if lease and cost and not lease.ending:
            if decision := lease.take(cost, now):
                return decision
            lease.miss(cost)
            if not self.link.stream:
                return None
            if lease.stands_in_the_way(cost, now):
                self.leases.release(key_id)
                return None
            if lease.can_renew_early:
                self.leases.renew(lease)
            refusal = None if may_wait else lease.refuse(cost, now)
        elif lease is None and ((key and key.limit) or limit).leased and not self.blocked(key_id, now):
            key = self.keys.touch(key_id)
            self.leases.count_call(key_id, key, limit, cost, now)
        if may_wait or self.link.down:
            return None
        if refusal is None and self.own_pauses.ends and self.own_pauses.wait_ms(key_id, now) and not limit.shadow:
            refusal = self.outage.decide((check,), peek=True)
        if refusal is None and key:
            refusal = key.repeat(cost, now)
        if refusal is not None:
            self.usage.count(refusal)
        return refusal

    def _decide_alone(self, job: Job[Any], then: Then, call: Call) -> None:
        try:
            # One that stood in line when the client closed is refused.
            stopped = self.closed and call.wait_until is not None
            decision = self.outage.decide(call.checks, call.peek or stopped)
        except WeirError as error:
            job.reject(error)
            return
        if stopped and decision:
            decision = replace(decision, allowed=False, reason="unavailable", retry_after_ms=RECHECK_MS)
        retry_ms = decision.retry_after_ms
        if retry_ms and call.wait_until and not self.closed and self.clock.now() + retry_ms <= call.wait_until:
            self._wait(job, replace(call, over=False), min(retry_ms, RECHECK_MS))
            return
        if not call.peek:
            self.count(decision)
        then(decision)

    def _wait(self, job: Job[Any], call: Call, ms: float) -> None:
        def resume() -> None:
            if self._waiting.pop(call, None) is None:
                return
            if self.closed:
                call.end(None)
            else:
                self.ask(job, call)

        self._waiting[call] = resume
        job.cancel = partial(self._waiting.pop, call, None)
        self.clock.after(ms, resume)


def decision_of(r: pb.AcquireResponse) -> Decision:
    allowed = r.allowed
    retry_ms = 0 if allowed else math.ceil(r.retry_after_ms) if r.HasField("retry_after_ms") else None
    # fmt: off
    return Decision(allowed, r.rule, r.key, r.reason, int(r.limit), int(r.used), int(r.remaining), retry_ms,
                    math.ceil(r.reset_ms), r.degraded, int(r.cost), r.charged_at, crossed=tuple(r.crossed))
    # fmt: on
