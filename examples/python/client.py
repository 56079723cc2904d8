"""Limits and breakers on plain gRPC."""

import itertools
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from weir.v1 import limiter_pb2 as pb
from weir.v1.limiter_pb2_grpc import LimiterServiceStub

log = logging.getLogger(__name__)


class RefusedError(Exception):
    """A breaker did not let the call through."""


class Client:
    """Serves a whole process. If no node answers within `deadline` seconds, its methods raise grpc.RpcError."""

    def __init__(self, channel: grpc.Channel, deadline: float, token: str | None = None) -> None:
        self._limiter = LimiterServiceStub(channel)
        self._options = {"timeout": deadline, "metadata": [("authorization", f"Bearer {token}")] if token else []}
        self._name = uuid.uuid4().hex
        self._sequence = itertools.count(1)

    def acquire(self, rule: str, key: str) -> bool:
        """Charges one token, and says whether the call may go ahead."""
        return self._ask(checks=[pb.Check(rule=rule, key=key)]).allowed

    @contextmanager
    def protect(self, name: str) -> Iterator[None]:
        """Runs the block unless the breaker refuses it, and tells the fleet how it ended."""
        breaker = pb.BreakerId(name=name)
        decision = self._ask(breaker=breaker)
        if not decision.allowed:
            raise RefusedError(decision.reason)

        # An interrupted call counts as neither, which hands a probe's permit back.
        outcome = pb.Outcomes(breaker=breaker, probe=decision.probe)
        try:
            yield
            outcome.successes = 1
        except Exception:
            outcome.failures = 1
            raise
        finally:
            try:
                self.report(outcomes=[outcome])
            except grpc.RpcError as error:
                log.warning("an outcome was not reported: %s", error)

    def report(self, **entries: list) -> pb.ReportResponse:
        request = pb.ReportRequest(client=self._name, sequence=next(self._sequence), **entries)
        return self._limiter.Report(request, **self._options)

    def _ask(self, **fields: object) -> pb.AcquireResponse:
        return self._limiter.Acquire(pb.AcquireRequest(client=self._name, **fields), **self._options)
