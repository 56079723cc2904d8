"""Runs a function behind a breaker."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypedDict

from ._core.attempts import Attempt
from ._core.core import Core
from ._core.table import KeyId
from ._input import check_amount, check_function, check_options, check_text, invalid, quote
from ._runtime import Runtime
from .decision import Check, Decision
from .errors import RefusedError


@dataclass(frozen=True)
class Failure:
    """Why a fallback runs."""

    reason: str
    """`failed`, `timeout`, or why the call was refused, such as `breaker-open`."""
    error: Exception | None = None
    result: Any = None
    """The result that `is_failure_result` turned down."""
    retry_after_ms: int | None = None


@dataclass(frozen=True)
class ProtectedCall:
    decision: Decision | None
    """Of the breaker's `limit`, to settle at the true cost."""
    timeout_ms: float | None
    """The breaker's `timeout`."""


class ProtectOptions(TypedDict, total=False):
    """On a decorator, `key`, `limit_key`, `cost`, `tenant` and `priority` may be functions of the call's arguments."""

    key: str | Callable[..., str]
    limit_key: str | Callable[..., str] | None
    cost: int | Callable[..., int]
    tenant: str | Callable[..., str | None] | None
    priority: str | Callable[..., str | None] | None
    max_wait_ms: float | None
    is_failure: Callable[[Exception], bool] | None
    is_failure_result: Callable[[Any], bool] | None
    fallback: Callable[[Failure], Any] | None


_current: ContextVar[Attempt] = ContextVar("weir.protect")


def current_call() -> ProtectedCall:
    """For use inside a protected function."""
    attempt = _current.get(None)
    if attempt is None:
        raise invalid("current_call is for use inside a protected function")
    return ProtectedCall(attempt.decision, attempt.rule.timeout_ms or None)


class Protector:
    def __init__(self, runtime: Runtime, name: str, options: ProtectOptions) -> None:
        check_text(name, "name")
        check_options(options, ProtectOptions.__annotations__)
        for option in ("is_failure", "is_failure_result", "fallback"):
            if options.get(option) is not None:
                check_function(options.get(option), option)
        if options.get("max_wait_ms") is not None:
            check_amount(options["max_wait_ms"], "max_wait_ms")
        self._runtime, self._name, self._options = runtime, name, options

    def decorate(self, function: Callable[..., Any]) -> Callable[..., Any]:
        check_function(function, "what is protected")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise invalid("a generator cannot be protected, since its work is done after it returns")

        @functools.wraps(function)
        async def protected_async(*args: Any, **kwargs: Any) -> Any:
            return await self.call_async(function, *args, **kwargs)

        @functools.wraps(function)
        def protected(*args: Any, **kwargs: Any) -> Any:
            return self.call(function, *args, **kwargs)

        return protected_async if inspect.iscoroutinefunction(function) else protected

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A thread cannot be interrupted, so past the timeout this counts a failure and lets the function finish."""
        try:
            attempt = self._runtime.wait(Core.begin, *self._request(function, args, kwargs))
        except RefusedError as error:
            return self._fall_back(_refused(error))
        with _Running(self._runtime, attempt, self._options) as running:
            result = function(*args, **kwargs)
            if inspect.iscoroutine(result):
                result.close()
                running.ignored = True
                raise invalid("the protected function returned a coroutine; use client.aio.protect")
            running.returned(result)
        return self._fall_back(running.failure) if running.failure else result

    async def call_async(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            attempt = await self._runtime.wait_async(Core.begin, *self._request(function, args, kwargs))
        except RefusedError as error:
            return await awaited(self._fall_back(_refused(error)))
        with _Running(self._runtime, attempt, self._options) as running:
            work = awaited(function(*args, **kwargs))
            result = await (running.within_timeout(work) if attempt.rule.timeout_ms else work)
            running.returned(result)
        return await awaited(self._fall_back(running.failure)) if running.failure else result

    def _request(self, function: object, args: Any, kwargs: Any) -> tuple[KeyId, Check, float | None]:
        def option(name: str, default: object = None) -> Any:
            value = self._options.get(name, default)
            return value(*args, **kwargs) if callable(value) else value

        check_function(function, "what is protected")
        key, limit_key = option("key", ""), option("limit_key")
        check_text(key, "key")
        limit_key = key if limit_key is None else limit_key
        check = Check("", limit_key, option("cost", 1), tenant=option("tenant"), priority=option("priority"))
        return (self._name, key), check, self._options.get("max_wait_ms")

    def _fall_back(self, failure: Failure) -> Any:
        if fallback := self._options.get("fallback"):
            return fallback(failure)
        if failure.error:
            raise failure.error
        return failure.result


class _Running:
    """Reports how a block ends. It swallows an error that counts as a failure, and keeps it in `failure`."""

    def __init__(self, runtime: Runtime, attempt: Attempt, options: ProtectOptions) -> None:
        self._runtime, self._attempt, self._options = runtime, attempt, options
        self.failure: Failure | None = None
        self.ignored = False

    def __enter__(self) -> _Running:
        self._token = _current.set(self._attempt)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        try:
            if self.failure is None and isinstance(error, Exception) and not self.ignored:
                is_failure = self._options.get("is_failure")
                if is_failure is None or is_failure(error):
                    self.failure = Failure("failed", error)
        finally:
            self._runtime.post(Core.end, self._attempt, False if self.failure else None if error else True)
            _current.reset(self._token)
        return self.failure is not None

    def returned(self, result: object) -> None:
        # An error in the caller's own test says nothing of the dependency.
        self.ignored = True
        if (is_failure := self._options.get("is_failure_result")) and is_failure(result):
            self.failure = Failure("failed", result=result)

    async def within_timeout(self, work: Any) -> Any:
        """Cancels the work at the timeout. `asyncio.wait_for` would mistake the function's own TimeoutError for it."""
        timeout_ms = self._attempt.rule.timeout_ms
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task], timeout=timeout_ms / 1000)
        finally:
            timed_out = task.cancel()
        if timed_out:
            error = RefusedError("timeout", f"the call to {quote(self._attempt.key_id[0])} took over {timeout_ms:g} ms")
            self.failure = _refused(error)
            raise error
        return task.result()


def _refused(error: RefusedError) -> Failure:
    return Failure(error.code, error, retry_after_ms=error.retry_after_ms)


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
