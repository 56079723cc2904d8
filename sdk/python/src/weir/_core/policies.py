"""Has a node apply the policies to an inbound request, and applies what it can of them in an outage."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from ..decision import Check, Verdict
from ..errors import WeirError
from ..v1 import limiter_pb2 as pb
from ..v1.summary_pb2 import Condition, PolicyLimit, PolicySummary
from .job import Job
from .limits import Limits
from .outage import RETRY_MS
from .proxies import caller_behind
from .requests import Call, fault_of
from .rules import unknown
from .table import KeyId, Table

# In characters. It is well within a node's limit.
MAX_INPUT = 65_536
UNAVAILABLE = "Service Unavailable"

Inputs = Mapping[str, str]


class Policies:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._policies: dict[str, PolicySummary] = {}
        # For each rule, the lists of inputs that its keys are made from, each with its policy's trusted proxies.
        self._key_inputs: dict[str, set[tuple[tuple[str, ...], tuple[str, ...]]]] = {}
        # The headers that are read as lists, and name no sender.
        self._lists: set[str] = set()
        # By a rule and the digest of a request's inputs: its keys. Routes that overlap can give an endpoint several.
        self._keys: Table[KeyId, tuple[str, ...]] = Table()
        # By a policy and the digest of a sender: true if it is on the `allow` list, and false if on `deny`.
        self._listed: Table[KeyId, bool] = Table()

    def follow(self, policies: Iterable[PolicySummary]) -> None:
        self._policies = {policy.name: policy for policy in policies}
        self._key_inputs = {}
        lists, senders = {"x-forwarded-for"}, set[str]()
        for policy in self._policies.values():
            lists.update(condition.input for condition in policy.when)
            senders.update(policy.sender)
            for limit in policy.limits:
                lists.update(condition.input for condition in limit.when)
                senders.update(limit.key)
                self._key_inputs.setdefault(limit.rule, set()).add((tuple(limit.key), tuple(policy.trusted_proxies)))
        self._lists = lists - senders

    def gate(
        self, job: Job[Any], inputs: Inputs, names: Sequence[str], style: str, then: Callable[[Verdict], None]
    ) -> None:
        rules = self._limits.rules
        inputs = {
            name: self._one_value(name, value) if name[:1] != ":" else value
            for name, value in inputs.items()
            if name[:1] == ":" or name in rules.headers
        }
        for name in names:
            if rules.summary is not None and name not in self._policies:
                raise unknown("policy", name)
        if sum(map(len, inputs.values())) > MAX_INPUT:
            # Cutting it short could hide what a policy looks for.
            then(Verdict(431, "Request Header Fields Too Large"))
            return
        request = pb.GateRequest(inputs=inputs, policies=names, headers=style)
        self._limits.ask(job, Call(partial(self._answered, job, inputs, names, then), gate=request))

    def _one_value(self, header: str, lines: str) -> str:
        """A handler knows the sender by the first. If a second changed the key, each request could have a new one."""
        return lines.replace("\n", ", ") if header in self._lists else lines.partition("\n")[0]

    def _answered(
        self,
        job: Job[Any],
        inputs: Inputs,
        names: Sequence[str],
        then: Callable[[Verdict], None],
        call: Call,
        answer: pb.Answer | None,
    ) -> None:
        if answer is None:
            try:
                then(self._gate_alone(inputs, names))
            except WeirError as error:
                job.reject(error)
            return
        if answer.HasField("fault"):
            job.reject(fault_of(answer.fault))
            return
        gate = answer.gate
        decision = self._limits.hear(call, answer.decision) if answer.HasField("decision") else None
        keys = [] if decision is None else [(d.rule, d.key) for d in decision.checks or (decision,)]
        if gate.HasField("banned"):
            keys.append((gate.banned.rule, gate.banned.key))
        for rule in {rule for rule, _ in keys}:
            self._learn(rule, tuple({key for of, key in keys if of == rule}), inputs, names)
        if self._listed or gate.denied_by or gate.allowed_by:
            for policy in self._matching(inputs, names):
                sender = policy.name, digest(inputs, policy.sender, policy.trusted_proxies)
                if policy.name == gate.denied_by or policy.name in gate.allowed_by:
                    self._listed.put(sender, policy.name != gate.denied_by)
                elif not gate.denied_by:
                    self._listed.pop(sender, None)
        retry_ms = math.ceil(gate.retry_after_ms) if gate.HasField("retry_after_ms") else None
        then(Verdict(gate.status, gate.message, dict(gate.headers), retry_ms, decision))

    def _learn(self, rule: str, keys: tuple[str, ...], inputs: Inputs, names: Sequence[str]) -> None:
        """Remembers keys only under the inputs that made them, or a visitor could tie its own key to another's name."""
        senders = {
            digest(inputs, key, proxies) for key, proxies in self._key_inputs.get(rule, ()) if has_key(inputs, key)
        }
        if len(senders) > 1:
            senders = {
                digest(inputs, limit.key, policy.trusted_proxies)
                for policy in self._matching(inputs, names)
                for limit in policy.limits
                if limit.rule == rule and applies(limit, inputs)
            }
        if len(senders) == 1:
            self._keys.put((rule, senders.pop()), keys)

    def _matching(self, inputs: Inputs, names: Sequence[str]) -> list[PolicySummary]:
        return [p for name, p in self._policies.items() if (not names or name in names) and holds(p.when, inputs)]

    def _gate_alone(self, inputs: Inputs, names: Sequence[str]) -> Verdict:
        limits = self._limits
        if limits.rules.summary is None and limits.rules.on_failure == "deny":
            return refusal(503, UNAVAILABLE, RETRY_MS)
        applied: dict[KeyId, PolicyLimit] = {}
        unknown_keys = set()
        for policy in self._matching(inputs, names):
            listed = self._listed.get((policy.name, digest(inputs, policy.sender, policy.trusted_proxies)))
            if listed is False:
                limits.usage.add(policy.name, None, (0, 1, 0, 1))
                return Verdict(403, "Forbidden")
            for limit in () if listed else policy.limits:
                if applies(limit, inputs):
                    stand_in = limit.rule, digest(inputs, limit.key, policy.trusted_proxies)
                    keys = self._keys.get(stand_in) if limit.key else ("",)
                    if keys is None:
                        unknown_keys.add(stand_in)
                    for key in keys or stand_in[1:]:
                        applied.setdefault((limit.rule, key), limit)
        for key_id, limit in applied.items():
            if limit.ban_message and (wait_ms := limits.bans.wait_ms(key_id, limits.clock.now())):
                limits.usage.add(*key_id, (0, 1, 0, 1))
                return refusal(limit.status, limit.ban_message, math.ceil(wait_ms))
        if not applied:
            return Verdict()
        decision = limits.outage.decide([Check(*key_id) for key_id in applied], unwritten=unknown_keys)
        limits.count(decision, unknown_keys)
        limit = applied[decision.rule, decision.key]
        if decision.allowed:
            verdict = Verdict()
        elif decision.reason == "unavailable":
            verdict = refusal(503, UNAVAILABLE, decision.retry_after_ms)
        else:
            verdict = refusal(limit.status, limit.message, decision.retry_after_ms)
        verdict.decision = decision
        return verdict


def refusal(status: int, message: str, retry_ms: int | None) -> Verdict:
    return Verdict(status, message, {"retry-after": str(math.ceil(retry_ms / 1000))} if retry_ms else {}, retry_ms)


def digest(inputs: Inputs, names: Iterable[str], proxies: Sequence[str]) -> str:
    """Of a fixed size, and with no API key in it."""
    if proxies and ":address" in inputs:
        caller = caller_behind(tuple(proxies), inputs[":address"], inputs.get("x-forwarded-for", ""))
        inputs = {**inputs, ":address": caller}
    return hashlib.blake2b(repr(values(inputs, names)).encode(), digest_size=16).hexdigest()


def values(inputs: Inputs, names: Iterable[str]) -> list[str]:
    """A user or an API key from the application hides the header after it, which a visitor could vary at will."""
    found, hidden = [], False
    for name in names:
        found.append("" if hidden and name[0] != ":" else inputs.get(name, ""))
        hidden = name in (":user", ":api-key") and name in inputs
    return found


def has_key(inputs: Inputs, names: Sequence[str]) -> bool:
    """Callers with no address, as on a Unix socket, share a key."""
    return not names or ":address" in names or any(values(inputs, names))


def applies(limit: PolicyLimit, inputs: Inputs) -> bool:
    return holds(limit.when, inputs) and has_key(inputs, limit.key)


def holds(conditions: Iterable[Condition], inputs: Inputs) -> bool:
    return all(c.input in inputs and compiled(c.pattern).search(inputs[c.input]) for c in conditions)


@lru_cache(maxsize=10_000)
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)
