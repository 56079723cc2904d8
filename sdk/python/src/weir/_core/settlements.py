"""Corrects what admitted checks were charged."""

from collections.abc import Callable
from functools import partial

from .._input import invalid
from ..decision import Check, Decision
from ..v1 import limiter_pb2 as pb
from .clock import Alarm
from .job import Job
from .limits import Limits
from .requests import Reply, flow_of, terms_of
from .table import Table

RETRY_MS = 1000


class Settlements:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Higher costs that no node has confirmed, by id, each with the time that it was settled.
        self._unsent: Table[str, tuple[pb.Settlement, float]] = Table()
        # The ids of those that were made here, where the store cannot tell a copy.
        self._made_here: Table[str, None] = Table()
        self._alarm = Alarm(limits.clock, self.send)

    def settle(self, job: Job[bool], decision: Decision, cost: int) -> None:
        if decision.checks:
            raise invalid("this decision has several checks; settle one of its `checks`")
        if not (decision.allowed and decision.id):
            raise invalid("nothing to settle: a refusal or a peek is not charged")
        if decision._settled:
            raise invalid("this decision is already settled")
        decision._settled = True

        def ended(settled: bool) -> None:
            # The store admits an id once, so another try is safe.
            decision._settled = settled
            job.resolve(settled)

        self._correct(decision, cost, ended)

    def undo(self, decision: Decision) -> None:
        """For an admission that nobody is waiting for any more."""
        for check in decision.checks or (decision,):
            if decision.allowed and check.id:
                self._correct(check, 0, lambda _: None)

    def send(self) -> None:
        if self._limits.link.stream:
            unsent, self._unsent = self._unsent, Table()
            for settlement, at in unsent.values():
                if not settlement.charged_at:
                    settlement.age_ms = max(0, self._limits.clock.wall() - at)
                self._limits.dispatcher.report("settlements", settlement, partial(self._resent, settlement, at))

    def _resent(self, settlement: pb.Settlement, at: float, reply: Reply, _: int) -> None:
        if reply is None:
            self._unsent.put(settlement.id, (settlement, at))
            self._alarm.set(RETRY_MS)

    def _correct(self, d: Decision, cost: int, then: Callable[[bool], None]) -> None:
        limits, key_id, difference = self._limits, (d.rule, d.key), cost - d.cost
        limit = limits.rules.limits.get(d.rule)
        settlement = settlement_of(d, cost)
        settlement.id = f"{d.charged_at or d.decided_at:.0f}/{d.id}"
        if d.degraded:
            settlement.age_ms = max(0, limits.clock.wall() - d.decided_at) if d.decided_at else 0
        limits.keys.forget_refusal(key_id)

        def made_here() -> None:
            self._made_here.put(settlement.id, None)
            if limit:
                limits.outage.count(key_id, difference, limit)
            then(True)

        def answered(reply: Reply, index: int) -> None:
            limits.keys.forget_refusal(key_id)
            if reply is None and difference >= 0:
                self._resent(settlement, d.decided_at, None, 0)
                made_here()
                return
            settled = isinstance(reply, pb.ReportResponse) and not any(reply.unsettled[index : index + 1])
            if settled and (key := limits.keys.table.get(key_id)):
                key.used = max(0, key.used + difference)
            then(settled)

        alone = d.degraded and not d.charged_at
        if d.reason == "shadow":
            # A shadow rule counts only what it would have admitted.
            then(True)
        elif settlement.id in self._made_here:
            then(False)
        elif alone and (
            (limit and limit.renew_ms) or (difference < 0 and limits.write_backs.remove(key_id, -difference))
        ):
            made_here()
        else:
            limits.write_backs.send_for([key_id])
            limits.dispatcher.report("settlements", settlement, answered)


def settlement_of(decision: Decision, cost: int, check: Check | None = None) -> pb.Settlement:
    check = check or decision.terms
    given = {"terms": terms_of(check), **flow_of(check)} if check and not check.plain else {}
    rule, key, charged, charged_at = decision.rule, decision.key, decision.cost, decision.charged_at
    return pb.Settlement(rule=rule, key=key, charged=charged, charged_at=charged_at, cost=cost, **given)
