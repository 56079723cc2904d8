"""Wires the parts together, and has one method for each operation of a client."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._input import invalid, quote
from ..decision import Check, Decision, Verdict
from ..errors import WeirError
from ..v1 import limiter_pb2 as pb
from ..v1.summary_pb2 import Summary
from .attempts import Attempt, Attempts
from .breakers import Breakers, outcomes_of
from .clock import Clock
from .dispatcher import Dispatcher
from .job import Job
from .limits import Limits, decision_of
from .link import Link, Opener, log
from .permits import Holding, Permits
from .policies import Inputs, Policies
from .requests import Call, Reply
from .rules import Rules
from .settlements import Settlements, settlement_of
from .table import KeyId


@dataclass(frozen=True)
class Settings:
    addresses: Sequence[str]
    deadline_ms: float
    on_failure: str
    name: Callable[[], str]


class Core:
    def __init__(self, settings: Settings, clock: Clock, opener: Opener) -> None:
        self.clock = clock
        self.link = Link(f"{settings.name()}#{uuid.uuid4()}", settings.addresses, opener, clock)
        self.rules = Rules(settings.on_failure)
        self._dispatcher = Dispatcher(self.link, settings.deadline_ms, self)
        self.limits = Limits(self.link, self._dispatcher, self.rules)
        self._settlements = Settlements(self.limits)
        self._permits = Permits(self.limits)
        self._breakers = Breakers(self.link, self._dispatcher)
        self._attempts = Attempts(self.limits, self._breakers, self._permits, self._settlements)
        self._policies = Policies(self.limits)
        self._connecting: Job[None] | None = None
        self._closing: list[Job[None]] = []
        self.finished = False

    def inherit(self, parent: "Core") -> None:
        """After a fork: takes over what the nodes have said, and nothing that the parent holds or owes."""
        if parent.rules.summary is not None:
            self._follow(parent.rules.summary)
        self.rules.fleet_size = parent.rules.fleet_size + 1
        self._breakers.states = parent._breakers.states
        self.limits.pauses, self.limits.bans = parent.limits.pauses, parent.limits.bans
        self.limits.keys.inherit(parent.limits.keys)

    def connect(self, job: Job[None], timeout_ms: float) -> None:
        def time_out() -> None:
            if self._connecting:
                log.warning("Weir did not answer, so calls follow on_failure until it does: %s", self.link.last_error)
                self._connected(self.link.denial)
                self.link.give_up()

        self._connecting = job
        self.clock.after(timeout_ms, time_out)

    def acquire(self, job: Job[Decision], checks: Sequence[Check], peek: bool, wait_ms: float | None) -> None:
        self.limits.decide(job, checks, peek, wait_ms, lambda d: job.resolve(d, partial(self._settlements.undo, d)))

    def permit(self, job: Job[tuple[Decision, list[Holding]]], check: Check, wait_ms: float | None) -> None:
        if not self.rules.limit(check.rule).renew_ms and self.rules.summary is not None:
            raise invalid(f"a permit needs a concurrency rule; {quote(check.rule)} limits a rate")

        def decided(decision: Decision) -> None:
            holdings = self._permits.hold(decision, always=True)
            job.resolve((decision, holdings), partial(self._permits.release, holdings))

        self.limits.decide(job, (check,), False, wait_ms, decided)

    def release(self, job: Job[None], holdings: list[Holding]) -> None:
        self._permits.release(holdings, lambda: job.resolve(None))

    def settle(self, job: Job[bool], decision: Decision, cost: int) -> None:
        self._settlements.settle(job, decision, cost)

    def gate(self, job: Job[tuple[Verdict, list[Holding]]], inputs: Inputs, names: Sequence[str], style: str) -> None:
        def decided(verdict: Verdict) -> None:
            holdings = self._permits.hold(verdict.decision) if verdict.decision else []
            job.resolve((verdict, holdings), partial(undo, verdict.decision, holdings))

        def undo(decision: Decision | None, holdings: list[Holding]) -> None:
            self._permits.release(holdings)
            permits = {holding.decision.rule for holding in holdings}
            for check in (decision.checks or (decision,)) if decision else ():
                if check.rule not in permits:
                    self._settlements.undo(check)

        self._policies.gate(job, inputs, names, style, decided)

    def begin(self, job: Job[Attempt], key_id: KeyId, check: Check, wait_ms: float | None) -> None:
        self._attempts.begin(job, key_id, check, wait_ms)

    def end(self, job: Job[None], attempt: Attempt, success: bool | None) -> None:
        self._attempts.end(attempt, success)
        job.resolve(None)

    def breaker_state(self, job: Job[str], key_id: KeyId) -> None:
        self.rules.breaker(key_id[0])
        job.resolve(self._breakers.state(key_id, self.link.down).name)

    def reset(self, job: Job[bool], key_id: KeyId) -> None:
        if self.rules.limit(key_id[0]).renew_ms:
            raise invalid(f"{quote(key_id[0])} is a concurrency rule, whose permits are released and not reset")

        def answered(reply: Reply, _: int) -> None:
            if isinstance(reply, WeirError):
                job.reject(reply)
                return
            if confirmed := reply is not None and any(reply.reset):
                self.limits.forget(key_id)
            job.resolve(confirmed)

        self.limits.own_pauses.ends.pop(key_id, None)
        if self.link.stream:
            self.limits.write_backs.backlog.pop(key_id, None)
        self._dispatcher.report("resets", pb.KeyId(rule=key_id[0], key=key_id[1]), answered)

    def pause(self, job: Job[bool], key_id: KeyId, ms: float) -> None:
        self.rules.limit(key_id[0])
        self.limits.own_pauses.extend(key_id, self.clock.now() + ms)
        self.limits.leases.release(key_id)
        self._send_pause(job, key_id, ms)

    def close(self, job: Job[None]) -> None:
        """Lets calls under way finish, hands back what is held, reports, and ends the stream."""

        def hand_back() -> None:
            self.limits.leases.release_all()
            self._permits.release_all()
            self._send_backlog()
            self._breakers.send()
            self._dispatcher.when_idle(finish)

        def finish() -> None:
            self.link.close()
            self.finished = True
            for closing in self._closing:
                closing.resolve(None)

        if self.finished:
            job.resolve(None)
            return
        self._closing.append(job)
        if not self.limits.closed:
            self.limits.close()
            self._dispatcher.when_idle(hand_back)

    def pushed(self, message: pb.SyncResponse, first: bool) -> None:
        # A later summary may differ only in its overrides, which it does not show.
        if message.HasField("summary") and not (first and message.summary == self.rules.summary):
            self._follow(message.summary)
        if message.HasField("fleet"):
            self.rules.fleet_size = max(1, message.fleet.size)
        if message.HasField("reset_key"):
            self.limits.forget((message.reset_key.rule, message.reset_key.key))
        self.limits.follow_blocks(message)
        self._breakers.follow(message)
        if first:
            self._send_backlog()
            self._connected(None)

    def went_down(self) -> None:
        if self.link.denial and self._connecting:
            self._connected(self.link.denial)
            self.link.close()

    def unwanted(self, call: Call, answer: pb.Answer) -> list[tuple[str, Any]]:
        response = answer.decision
        entries: list[tuple[str, Any]] = []
        if response.probe and call.breaker:
            entries.append(("outcomes", outcomes_of(call.breaker, response.probe)))
        if response.allowed and not call.peek:
            for index, part in enumerate(response.checks or (response,)):
                if part.charged_at:
                    check = call.checks[index] if call.checks else None
                    entries.append(("settlements", settlement_of(decision_of(part), 0, check)))
        return entries

    def _follow(self, summary: Summary) -> None:
        self.rules.follow(summary)
        self._policies.follow(summary.policies)
        self.limits.keys.rules_changed()
        self.limits.leases.release_all()

    def _connected(self, error: WeirError | None) -> None:
        job, self._connecting = self._connecting, None
        if job and error:
            job.reject(error)
        elif job:
            job.resolve(None)

    def _send_backlog(self) -> None:
        self.limits.write_backs.send()
        self._settlements.send()
        self.limits.usage.send()
        for key_id in list(self.limits.own_pauses.ends):
            if ms := self.limits.own_pauses.wait_ms(key_id, self.clock.now()):
                self._send_pause(Job(), key_id, ms)

    def _send_pause(self, job: Job[bool], key_id: KeyId, ms: float) -> None:
        end = self.clock.now() + ms

        def answered(reply: Reply, _: int) -> None:
            confirmed = isinstance(reply, pb.ReportResponse) and any(reply.paused)
            own = self.limits.own_pauses.ends
            if (confirmed or isinstance(reply, WeirError)) and key_id in own and own[key_id][0] <= end:
                del own[key_id]
            if isinstance(reply, WeirError):
                job.reject(reply)
            else:
                job.resolve(confirmed)

        self._dispatcher.report("pauses", pb.Pause(rule=key_id[0], key=key_id[1], ms=ms), answered)
