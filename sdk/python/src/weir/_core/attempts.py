"""Takes a protected call through its limit, its breaker and its permit, and gives them back when it ends."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

from ..decision import Check, Decision
from ..errors import WeirError
from ..v1 import limiter_pb2 as pb
from ..v1.summary_pb2 import BreakerSummary
from .breakers import Breakers, refusal
from .clock import Alarm
from .job import Job
from .limits import Limits
from .permits import Holding, Permits
from .requests import Call, fault_of
from .settlements import Settlements
from .table import KeyId

# A shorter time than this is not worth another look at a breaker, or at the calls that run.
SHORT_MS = 50


@dataclass(slots=True, eq=False)
class Attempt:
    key_id: KeyId
    rule: BreakerSummary
    decision: Decision | None = None
    probe: str | bool = False
    holdings: list[Holding] = field(default_factory=list)
    started_at: float = 0
    counted: bool = False


class Attempts:
    def __init__(self, limits: Limits, breakers: Breakers, permits: Permits, settlements: Settlements) -> None:
        self._limits = limits
        self._breakers = breakers
        self._permits = permits
        self._settlements = settlements
        self._running: set[Attempt] = set()
        self._alarm = Alarm(limits.clock, self._count_timeouts)

    def begin(self, job: Job[Attempt], key_id: KeyId, check: Check, wait_ms: float | None) -> None:
        """`check` has the key, cost, tenant and priority for the breaker's limits."""
        limits = self._limits
        rule = limits.rules.breaker(key_id[0])
        attempt = Attempt(key_id, rule)
        checks = [replace(check, rule=rule.limit)] if rule.limit else []
        if rule.concurrency:
            checks.append(replace(check, rule=rule.concurrency, cost=1))
        wait_ms = (rule.max_wait_ms or None) if wait_ms is None else wait_ms
        if limits.link.down:
            self._admit_alone(attempt)
            self._take_limits(job, attempt, checks, wait_ms)
        elif self._breakers.must_ask(key_id, rule):
            self._breakers.send()
            wait_until = limits.clock.now() + wait_ms if wait_ms is not None and checks else None
            limits.ask(job, Call(partial(self._answered, job, attempt), checks, False, wait_until, key_id))
        else:
            self._take_limits(job, attempt, checks, wait_ms)

    def end(self, attempt: Attempt, success: bool | None) -> None:
        """Passes over one that began before a fork."""
        if attempt in self._running:
            self._running.remove(attempt)
            self._count(attempt, success)
            self._permits.release(attempt.holdings)

    def _count(self, attempt: Attempt, success: bool | None) -> None:
        if not attempt.counted:
            attempt.counted = True
            took_ms, rule = self._limits.clock.now() - attempt.started_at, attempt.rule
            if 0 < rule.timeout_ms <= took_ms:
                success = False
            slow = success is not None and 0 < rule.slow_call_ms <= took_ms
            self._breakers.record(attempt.key_id, rule, success, slow, attempt.probe)

    def _count_timeouts(self) -> None:
        """A call that hangs may never end, and the breaker must hear of it all the same."""
        now = self._limits.clock.now()
        for attempt in self._running:
            if attempt.rule.timeout_ms and not attempt.counted:
                left_ms = attempt.started_at + attempt.rule.timeout_ms - now
                if left_ms > 0:
                    self._alarm.set(max(left_ms, SHORT_MS))
                else:
                    self._count(attempt, False)

    def _admit_alone(self, attempt: Attempt) -> None:
        rules = self._limits.rules
        if rules.summary is None and rules.on_failure == "deny":
            raise refusal(attempt.key_id, "unavailable", None)
        attempt.probe = self._breakers.admit_alone(attempt.key_id, attempt.rule)

    def _take_limits(self, job: Job[Attempt], attempt: Attempt, checks: list[Check], wait_ms: float | None) -> None:
        if not checks:
            self._start(job, attempt, None)
            return
        asked_at = self._limits.clock.now()

        def decided(decision: Decision) -> None:
            if decision and self._limits.link.stream and self._limits.clock.now() - asked_at > SHORT_MS:
                # The breaker may have opened while the call waited for its tokens.
                try:
                    self._breakers.must_ask(attempt.key_id, attempt.rule)
                except WeirError as error:
                    self._settlements.undo(decision)
                    job.reject(error)
                    return
            self._start(job, attempt, decision)

        self._limits.decide(job, checks, False, wait_ms, decided)

    def _answered(self, job: Job[Attempt], attempt: Attempt, call: Call, answer: pb.Answer | None) -> None:
        try:
            if answer is None:
                self._admit_alone(attempt)
                if call.checks:
                    # Its time is used up, so the limits are not asked either.
                    then = partial(self._limits.answered, job, partial(self._start, job, attempt))
                    Call(then, call.checks, wait_until=call.wait_until).end(None)
                else:
                    self._start(job, attempt, None)
                return
            if answer.HasField("fault"):
                raise fault_of(answer.fault)
            response = answer.decision
            if response.reason in ("breaker-open", "ramping-up"):
                retry_ms = math.ceil(response.retry_after_ms) if response.HasField("retry_after_ms") else None
                self._breakers.refused_by_node(attempt.key_id, attempt.rule, response.reason, retry_ms or 0)
                raise refusal(attempt.key_id, response.reason, retry_ms)
            attempt.probe = response.probe
            self._start(job, attempt, self._limits.hear(call, response) if call.checks else None)
        except WeirError as error:
            job.reject(error)

    def _start(self, job: Job[Attempt], attempt: Attempt, decision: Decision | None) -> None:
        rule = attempt.rule
        if decision is not None:
            if not decision.allowed:
                self._breakers.record(attempt.key_id, rule, None, False, attempt.probe)
                full = decision.rule == rule.concurrency and decision.reason in ("over-limit", "exceeds-capacity")
                job.reject(
                    refusal(attempt.key_id, "bulkhead-full" if full else decision.reason, decision.retry_after_ms)
                )
                return
            attempt.holdings = self._permits.hold(decision)
            attempt.decision = (decision.checks or (decision,))[0] if rule.limit else None
        attempt.started_at = self._limits.clock.now()
        self._running.add(attempt)
        if rule.timeout_ms:
            self._alarm.set(rule.timeout_ms)
        job.resolve(attempt, partial(self._undo, attempt))

    def _undo(self, attempt: Attempt) -> None:
        self.end(attempt, None)
        if attempt.decision:
            self._settlements.undo(attempt.decision)
