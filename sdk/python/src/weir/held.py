"""Answers that hold permits until they are released."""

from __future__ import annotations

from collections.abc import Coroutine, Generator
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._core.core import Core
from ._core.permits import Holding
from ._input import quote
from ._runtime import Runtime
from .decision import Decision, Verdict
from .errors import RefusedError

if TYPE_CHECKING:
    from typing_extensions import Self

_DECISION = [field.name for field in fields(Decision)]


class _Held:
    _runtime: Runtime
    _holdings: list[Holding]

    def release(self) -> None:
        """Gives the permits back, without waiting for a node. On a refusal, or again, it does nothing."""
        if self._holdings:
            self._runtime.post(Core.release, self._holdings)

    def _enter(self) -> None:
        pass

    def __enter__(self) -> Self:
        self._enter()
        return self

    def __exit__(self, *_: object) -> None:
        # It waits, since a process may end right after its block, as one of multiprocessing does.
        if self._holdings:
            self._runtime.finish(Core.release, self._holdings)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.release()


class Permit(Decision, _Held):
    """A decision that is renewed until it is released. A `with` block on a refused one raises `RefusedError`."""

    def __init__(self, runtime: Runtime, decision: Decision, holdings: list[Holding]) -> None:
        Decision.__init__(self, *(getattr(decision, name) for name in _DECISION))
        self._runtime, self._holdings = runtime, holdings

    def _enter(self) -> None:
        if not self.allowed:
            raise RefusedError(self.reason, f"no permit of {quote(self.rule)}: {self.reason}", self.retry_after_ms)


class GateAnswer(Verdict, _Held):
    """What the policies say of a request. Release it, or use it in a `with` block, to end any permits that it holds."""

    def __init__(self, runtime: Runtime, verdict: Verdict, holdings: list[Holding]) -> None:
        Verdict.__init__(
            self, verdict.status, verdict.message, verdict.headers, verdict.retry_after_ms, verdict.decision
        )
        self._runtime, self._holdings = runtime, holdings


H = TypeVar("H", bound=_Held)


class Pending(Coroutine[Any, Any, H], Generic[H]):
    """A coroutine that can also stand in `async with`."""

    def __init__(self, coroutine: Coroutine[Any, Any, H]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, H]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *args: Any) -> Any:
        return self._coroutine.throw(*args)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> H:
        self._held = await self._coroutine
        return self._held.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self._held.release()
