"""The two faces of one connection: `Client` blocks, and `AsyncClient` is awaited."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _options as given
from ._core.core import Core
from ._options import AcquireOptions, GateOptions, PeekOptions, WaitOptions
from ._runtime import Runtime
from .decision import Check, Decision
from .held import GateAnswer, Pending, Permit
from .protect import ProtectOptions, Protector

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class _Base:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def breaker_state(self, name: str, key: str = "") -> str:
        """`closed`, `open`, `half-open`, `forced-open` or `forced-closed`. It asks no node."""
        return self._runtime.wait(Core.breaker_state, given.key_id(name, key))


class Client(_Base):
    """Made by `weir.connect`. Any number of threads may share it, and a forked child may go on using it."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.aio = AsyncClient(runtime)
        """The same connection, for asyncio."""

    def acquire(self, rule: str, key: str = "", *, cost: int = 1, **options: Unpack[AcquireOptions]) -> Decision:
        """Takes tokens if the limit has them. Neither a refusal nor an outage is an error."""
        if not options and (decision := self._runtime.spend(rule, key, cost)) is not None:
            return decision
        return self._runtime.wait(Core.acquire, *given.one(rule, key, cost, options))

    def acquire_all(self, checks: Iterable[Check], **options: Unpack[WaitOptions]) -> Decision:
        """Charges all of the checks, or none."""
        return self._runtime.wait(Core.acquire, *given.several(checks, options))

    def peek(self, rule: str, key: str = "", *, cost: int = 1, **options: Unpack[PeekOptions]) -> Decision:
        """What `acquire` would say. It charges nothing."""
        return self._runtime.wait(Core.acquire, *given.one(rule, key, cost, options, peek=True))

    def peek_all(self, checks: Iterable[Check]) -> Decision:
        return self._runtime.wait(Core.acquire, *given.several(checks, {}, peek=True))

    def settle(self, decision: Decision, cost: int) -> bool:
        """Corrects what a decision was charged. False if a copy was settled before, or no node confirmed a refund."""
        return self._runtime.wait(Core.settle, *given.settlement(decision, cost))

    def permit(self, rule: str, key: str = "", *, cost: int = 1, **options: Unpack[AcquireOptions]) -> Permit:
        """Takes a permit of a concurrency rule, for a `with` block."""
        (check,), _, wait_ms = given.one(rule, key, cost, options)
        return Permit(self._runtime, *self._runtime.wait(Core.permit, check, wait_ms))

    def reset(self, rule: str, key: str = "") -> bool:
        """Gives a key its full allowance back. False if that was not confirmed."""
        return self._runtime.wait(Core.reset, given.key_id(rule, key))

    def pause(self, rule: str, key: str, ms: float) -> bool:
        """Stops a key for the whole fleet, and here at once. False if that was not confirmed."""
        return self._runtime.wait(Core.pause, *given.pause(rule, key, ms))

    def gate(self, method: str, path: str, **options: Unpack[GateOptions]) -> GateAnswer:
        """Applies the policies to an inbound request."""
        return GateAnswer(self._runtime, *self._runtime.wait(Core.gate, *given.gate(method, path, options)))

    @overload
    def protect(self, name: str, /, **options: Unpack[ProtectOptions]) -> Callable[[F], F]: ...
    @overload
    def protect(self, name: str, function: Callable[[], T], /, **options: Unpack[ProtectOptions]) -> T: ...
    def protect(self, name: str, function: Any = ..., /, **options: Unpack[ProtectOptions]) -> Any:
        """Calls `function` behind a breaker. With no function, it gives a decorator for plain and async ones."""
        protector = Protector(self._runtime, name, options)
        if function is ...:
            return protector.decorate
        return (protector.call_async if inspect.iscoroutinefunction(function) else protector.call)(function)

    def close(self) -> None:
        """Hands back leases and permits, reports, and disconnects."""
        self._runtime.finish(Core.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base):
    """As `Client`, from any event loop. A call whose task is cancelled is not charged."""

    async def acquire(self, rule: str, key: str = "", *, cost: int = 1, **options: Unpack[AcquireOptions]) -> Decision:
        if not options and (decision := self._runtime.spend(rule, key, cost)) is not None:
            return decision
        return await self._runtime.wait_async(Core.acquire, *given.one(rule, key, cost, options))

    async def acquire_all(self, checks: Iterable[Check], **options: Unpack[WaitOptions]) -> Decision:
        return await self._runtime.wait_async(Core.acquire, *given.several(checks, options))

    async def peek(self, rule: str, key: str = "", *, cost: int = 1, **options: Unpack[PeekOptions]) -> Decision:
        return await self._runtime.wait_async(Core.acquire, *given.one(rule, key, cost, options, peek=True))

    async def peek_all(self, checks: Iterable[Check]) -> Decision:
        return await self._runtime.wait_async(Core.acquire, *given.several(checks, {}, peek=True))

    async def settle(self, decision: Decision, cost: int) -> bool:
        return await self._runtime.wait_async(Core.settle, *given.settlement(decision, cost))

    def permit(self, rule: str, key: str = "", *, cost: int = 1, **options: Unpack[AcquireOptions]) -> Pending[Permit]:
        """Await it, or use it in `async with`."""
        (check,), _, wait_ms = given.one(rule, key, cost, options)

        async def take() -> Permit:
            return Permit(self._runtime, *await self._runtime.wait_async(Core.permit, check, wait_ms))

        return Pending(take())

    async def reset(self, rule: str, key: str = "") -> bool:
        return await self._runtime.wait_async(Core.reset, given.key_id(rule, key))

    async def pause(self, rule: str, key: str, ms: float) -> bool:
        return await self._runtime.wait_async(Core.pause, *given.pause(rule, key, ms))

    async def gate(self, method: str, path: str, **options: Unpack[GateOptions]) -> GateAnswer:
        return GateAnswer(self._runtime, *await self._runtime.wait_async(Core.gate, *given.gate(method, path, options)))

    @overload
    def protect(self, name: str, /, **options: Unpack[ProtectOptions]) -> Callable[[F], F]: ...
    @overload
    def protect(
        self, name: str, function: Callable[[], Awaitable[T]], /, **options: Unpack[ProtectOptions]
    ) -> Coroutine[Any, Any, T]: ...
    def protect(self, name: str, function: Any = ..., /, **options: Unpack[ProtectOptions]) -> Any:
        protector = Protector(self._runtime, name, options)
        return protector.decorate if function is ... else protector.call_async(function)

    async def close(self) -> None:
        await self._runtime.wait_async(Core.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
