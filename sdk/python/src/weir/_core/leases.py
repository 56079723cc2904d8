"""Opens, renews and releases this process's leases."""

from collections.abc import Callable
from functools import partial

from ..v1 import limiter_pb2 as pb
from .clock import Alarm
from .dispatcher import Dispatcher
from .keys import Key, Keys
from .lease import Lease
from .link import Link
from .requests import Reply
from .rules import Limit
from .table import KeyId
from .usage import Usage

BUSY_CALLS = 5
BUSY_WITHIN_MS = 500
MAX_LEASES = 10_000
# A renewal that is due this soon joins a message that is leaving anyway.
EARLY_MS = 1.5
CALM_EARLY_MS = 50
# Past this many, a look at all leases is too costly to make each millisecond.
FEW_LEASES = 64


class Leases:
    def __init__(
        self, link: Link, dispatcher: Dispatcher, keys: Keys, usage: Usage, next_id: Callable[[], int]
    ) -> None:
        self.open: dict[KeyId, Lease] = {}
        self._link = link
        self._clock = link.clock
        self._dispatcher = dispatcher
        self._keys = keys
        self._usage = usage
        self._next_id = next_id
        self._alarm = Alarm(link.clock, self._renew_due)

    def count_call(self, key_id: KeyId, key: Key, limit: Limit, cost: int, now: float) -> None:
        """For a key with no lease. Takes one if the key is busy."""
        if now - key.calls_since > BUSY_WITHIN_MS:
            key.calls, key.calls_since = 0, now
        key.calls += 1
        if key.calls >= BUSY_CALLS and len(self.open) < MAX_LEASES and self._link.stream:
            lease = self.open[key_id] = Lease(*key_id, key.limit or limit, self._next_id, now)
            lease.miss(cost, key.calls)
            key.calls = 0
            self._schedule(lease)

    def renew(self, lease: Lease) -> None:
        if lease.renewing:
            return
        lease.renewing = True
        now = self._clock.now()
        if calls := lease.paid_calls:
            self._usage.add(lease.rule, lease.key, (calls, 0, 0, lease.degraded_calls), leased=calls)
        renewal = lease.renewal(now)
        if renewal.release:
            del self.open[lease.rule, lease.key]
            if key := self._keys.table.get((lease.rule, lease.key)):
                key.share = 0
        self._dispatcher.report("renewals", renewal, None if renewal.release else partial(self._granted, lease, now))

    def release(self, key_id: KeyId) -> None:
        """Its tokens go back unspent, and so do any that are on their way."""
        if lease := self.open.get(key_id):
            lease.end()
            self.renew(lease)

    def release_all(self) -> None:
        for key_id in list(self.open):
            self.release(key_id)

    def _granted(self, lease: Lease, sent_at: float, reply: Reply, index: int) -> None:
        now = self._clock.now()
        lease.renewing = False
        if isinstance(reply, pb.ReportResponse):
            grant = reply.grants[index]
            lease.accept(grant, sent_at, now)
            key = self._keys.touch((lease.rule, lease.key))
            key.share = grant.share
            if grant.charged_at or grant.degraded:
                key.hear(lease.limit.capacity - grant.remaining, grant.reset_ms, now)
        else:
            lease.fail(now)
        if lease.ending:
            self.renew(lease)
        else:
            self._schedule(lease)

    def _schedule(self, lease: Lease) -> None:
        self._alarm.set(max(lease.renew_at - self._clock.now(), 10 if len(self.open) > FEW_LEASES else 0))

    def _renew_due(self) -> None:
        now = self._clock.now()
        waiting = []
        for lease in [lease for lease in self.open.values() if not lease.renewing]:
            if lease.renew_at - now <= (CALM_EARLY_MS if lease.grant.calm else EARLY_MS):
                self.renew(lease)
            else:
                waiting.append(lease)
        if waiting:
            self._schedule(min(waiting, key=lambda lease: lease.renew_at))
