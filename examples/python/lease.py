"""Decides a busy token-bucket key in this process, from tokens paid for in advance."""

import logging
import threading
from collections import deque
from dataclasses import dataclass
from time import monotonic

import grpc

from client import Client
from weir.v1 import limiter_pb2 as pb

log = logging.getLogger(__name__)

# Seconds before the first renewal, and after one that failed.
ROUND = 0.1


@dataclass
class Lot:
    """What is left of one grant."""

    tokens: float
    expires_at: float


class Lease:
    """Keep one for each key, and release it at the end."""

    def __init__(self, client: Client, rule: str, key: str) -> None:
        self._client, self._rule, self._key = client, rule, key
        self._lock = threading.Lock()
        self._lots: deque[Lot] = deque()
        self._limited = False
        self._renew_at = monotonic() + ROUND
        self._start_round()

    def take(self) -> tuple[bool, bool]:
        """Charges one token. Says whether it is allowed, and whether the lease decided without the cluster."""
        with self._lock:
            self._asked += 1
            if monotonic() >= self._renew_at:
                self._renew(release=False)
            self._drop_lots(every=False)
            if self._lots:
                self._lots[0].tokens -= 1
                self._consumed += 1
                return True, True
            if self._limited:
                self._refused += 1
                return False, True
        allowed = self._client.acquire(self._rule, self._key)
        with self._lock:
            self._direct += allowed
        return allowed, False

    def release(self) -> None:
        """Hands back the tokens that are left."""
        with self._lock:
            self._renew(release=True)

    def _start_round(self) -> None:
        self._asked = self._consumed = self._refused = self._returned = self._direct = 0
        self._renewed_at = monotonic()

    def _drop_lots(self, every: bool) -> None:
        """Sets aside the spent and expired lots, or all of them, for the next renewal to hand back."""
        while self._lots and (every or self._lots[0].tokens < 1 or monotonic() >= self._lots[0].expires_at):
            self._returned += self._lots.popleft().tokens

    def _renew(self, release: bool) -> None:
        self._drop_lots(every=release)
        sent_at = monotonic()
        renewal = pb.Renewal(
            rule=self._rule,
            key=self._key,
            demand=self._asked / max(sent_at - self._renewed_at, 0.001),
            cost=1,
            held=sum(lot.tokens for lot in self._lots),
            consumed=self._consumed,
            returned=self._returned,
            direct=self._direct,
            release=release,
        )
        usage = pb.Usage(rule=self._rule, allowed=self._consumed, refused=self._refused)
        self._start_round()
        try:
            (grant,) = self._client.report(renewals=[renewal], usage=[usage]).grants
        except grpc.RpcError as error:
            # The tokens in hand stay good, but no refusal may rest on an old grant.
            log.warning("a lease was not renewed: %s", error)
            self._limited, self._renew_at = False, monotonic() + ROUND
            return
        self._lots.append(Lot(grant.tokens, sent_at + grant.ttl_ms / 1000))
        self._limited, self._renew_at = grant.limited, monotonic() + grant.renew_in_ms / 1000
