"""Follows the fleet's breakers, reports how calls end, and trips and probes alone in an outage."""

import math
from dataclasses import dataclass

from ..errors import RefusedError
from ..v1 import limiter_pb2 as pb
from ..v1.summary_pb2 import BreakerSummary
from .clock import Alarm
from .dispatcher import Dispatcher
from .link import Link
from .table import KeyId, Table

REPORT_MS = 100
# After a call has failed, been slow or been refused, the node is asked before each call for this long.
TROUBLED_MS = 10_000
# A probe of an outage that has not ended by then is replaced.
PROBE_TIMEOUT_MS = 10_000
PROBE_RETRY_MS = 1000


@dataclass(slots=True, frozen=True)
class State:
    name: str = "closed"
    since: float = 0
    began_at: float = -math.inf
    trips: float = 0

    def open_until(self, rule: BreakerSummary) -> float:
        doubled: float = rule.open_ms * 2 ** min(max(0, self.trips - 1), 50)
        return self.began_at + (min(doubled, max(rule.max_open_ms, rule.open_ms)) if self.name == "open" else 0)


CLOSED = State()


@dataclass(slots=True)
class Health:
    """What this client's own calls say of one key."""

    troubled_until: float = -math.inf
    failures: int = 0
    # In an outage, this takes the place of the pushed state.
    own: State | None = None
    probing_until: float = -math.inf


class Breakers:
    def __init__(self, link: Link, dispatcher: Dispatcher) -> None:
        self.states: Table[KeyId, State] = Table()
        self._link = link
        self._clock = link.clock
        self._dispatcher = dispatcher
        self._health: Table[KeyId, Health] = Table()
        # With the time of each one's last success.
        self._unreported: dict[KeyId, tuple[pb.Outcomes, float]] = {}
        self._reported_at = -math.inf
        self._alarm = Alarm(link.clock, self.send)

    def follow(self, push: pb.SyncResponse) -> None:
        if push.complete:
            self.states.clear()
            for health in self._health.values():
                health.own = None
        for pushed in push.breakers:
            key_id = pushed.breaker.name, pushed.breaker.key
            if pushed.since >= self.states.get(key_id, CLOSED).since:
                began_at = self._clock.now() - pushed.age_ms
                self.states.put(key_id, State(pushed.state, pushed.since, began_at, pushed.trips))
                if known := self._health.get(key_id):
                    known.own, known.failures = None, 0

    def state(self, key_id: KeyId, alone: bool) -> State:
        whole = self.states.get((key_id[0], ""), CLOSED)
        state = whole if whole.name.startswith("forced") else self.states.get(key_id, CLOSED)
        health = self._health.get(key_id)
        return health.own if alone and health and health.own and not state.name.startswith("forced") else state

    def must_ask(self, key_id: KeyId, rule: BreakerSummary) -> bool:
        """While a node answers. Raises if the call is refused here."""
        state, now = self.state(key_id, False), self._clock.now()
        self._refuse_if_open(key_id, state, rule, now)
        if state.name == "forced-closed":
            return False
        health = self._health.get(key_id)
        troubled = health is not None and now < health.troubled_until
        return troubled or state.name != "closed" or now < state.began_at + rule.ramp_up_ms

    def admit_alone(self, key_id: KeyId, rule: BreakerSummary) -> bool:
        """Returns whether the call is a probe. Raises if it is refused."""
        state, now = self.state(key_id, True), self._clock.now()
        self._refuse_if_open(key_id, state, rule, now)
        if state.name.endswith("closed"):
            return False
        health = self._touch(key_id)
        if now < health.probing_until:
            raise refusal(key_id, "breaker-open", PROBE_RETRY_MS)
        health.probing_until = now + max(PROBE_TIMEOUT_MS, rule.timeout_ms)
        return True

    def refused_by_node(self, key_id: KeyId, rule: BreakerSummary, reason: str, retry_ms: float) -> None:
        health, now = self._touch(key_id), self._clock.now()
        health.troubled_until = now + TROUBLED_MS
        if reason == "breaker-open" and self.state(key_id, False).name == "closed":
            # The node's breaker on this client's own calls is open, which no push tells of.
            health.own = State("open", 0, now + retry_ms - rule.open_ms, 1)

    def record(self, key_id: KeyId, rule: BreakerSummary, success: bool | None, slow: bool, probe: str | bool) -> None:
        """`success` is None for a call that counts as neither. `probe` is a node's permit, or true in an outage."""
        now = self._clock.now()
        if probe is True:
            self._touch(key_id).probing_until = -math.inf
        elif probe:
            outcomes = outcomes_of(key_id, probe)
            outcomes.successes, outcomes.failures, outcomes.slow = success is True, success is False, slow
            self._dispatcher.report("outcomes", outcomes)
        if success is None:
            return
        bad = slow or not success
        if bad or probe or key_id in self._health:
            self._judge(key_id, rule, success, bad, bool(probe), now)
        if not isinstance(probe, str) or not probe:
            self._note(key_id, now, success, slow)

    def send(self) -> None:
        unreported, self._unreported = self._unreported, {}
        if unreported:
            self._reported_at = now = self._clock.now()
        for outcomes, succeeded_at in unreported.values():
            if outcomes.successes:
                outcomes.success_age_ms = now - succeeded_at
            self._dispatcher.report("outcomes", outcomes)

    def _judge(self, key_id: KeyId, rule: BreakerSummary, success: bool, bad: bool, probe: bool, now: float) -> None:
        health, state = self._touch(key_id), self.state(key_id, True)
        health.failures = 0 if success else health.failures + 1
        if bad:
            health.troubled_until = now + TROUBLED_MS
        if probe:
            health.own = State("open", 0, now, state.trips + 1) if bad else CLOSED
        elif state.name == "closed" and 0 < rule.failures <= health.failures:
            health.own = State("open", 0, now, 1)
        elif success and self._link.stream:
            health.own = None

    def _refuse_if_open(self, key_id: KeyId, state: State, rule: BreakerSummary, now: float) -> None:
        if state.name == "forced-open" or (state.name == "open" and now < state.open_until(rule)):
            self._touch(key_id).troubled_until = now + TROUBLED_MS
            self._note(key_id, now, None, False)
            raise refusal(
                key_id, "breaker-open", math.ceil(state.open_until(rule) - now) if state.name == "open" else None
            )

    def _note(self, key_id: KeyId, now: float, success: bool | None, slow: bool) -> None:
        """Counts a call for the next report. `success` is None for a refusal."""
        if self._link.down:
            return
        outcomes, succeeded_at = self._unreported.get(key_id) or (outcomes_of(key_id), 0)
        if success:
            outcomes.successes += 1
            outcomes.streak, succeeded_at = 0, now
        elif success is None:
            outcomes.refused += 1
        else:
            outcomes.failures += 1
            outcomes.streak += 1
        if slow:
            outcomes.slow += 1
        self._unreported[key_id] = outcomes, succeeded_at
        self._alarm.set(0 if slow or success is False else max(0, self._reported_at + REPORT_MS - now))

    def _touch(self, key_id: KeyId) -> Health:
        return self._health.put(key_id, self._health.get(key_id) or Health())


def outcomes_of(key_id: KeyId, probe: str = "") -> pb.Outcomes:
    return pb.Outcomes(breaker=pb.BreakerId(name=key_id[0], key=key_id[1]), probe=probe)


def refusal(key_id: KeyId, reason: str, retry_ms: int | None) -> RefusedError:
    return RefusedError(reason, f"the call to {key_id[0]!r} was refused: {reason}", retry_ms)
