"""Runs the core for any number of threads and event loops, and gives a forked child one of its own."""

import asyncio
import atexit
import contextlib
import math
import os
import random
import threading
import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._core.clock import Clock
from ._core.core import Core, Settings
from ._core.job import Job
from ._core.lease import Lease
from ._network import Network, Tls
from .decision import Decision
from .errors import WeirError

P = ParamSpec("P")
T = TypeVar("T")
Operation = Callable[Concatenate[Core, Job[T], P], None]

AFTER_CLOSE = (Core.close, Core.release, Core.end)
EXIT_TIMEOUT_S = 2


class Runtime:
    def __init__(self, settings: Settings, token: str | None, tls: Tls | None) -> None:
        self._settings, self._token, self._tls = settings, token, tls
        self._parent: Core | None = None
        self._reset()
        _open.add(self)

    def spend(self, rule: str, key: str, cost: int) -> Decision | None:
        """The hot path: pays for a call from a lease. Bad input finds none."""
        try:
            lease = self._leases.get((rule, key))
        except TypeError:
            return None
        if lease is None or cost.__class__ is not int or cost < 1:
            return None
        lock = self._lock
        if not lock.acquire(False):
            self._acquire()
        try:
            return lease.take(cost, self._now())
        finally:
            lock.release()

    def wait(self, operation: Operation[T, P], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs an operation, and blocks until it ends."""
        if self._is_inside():
            raise WeirError("invalid-argument", "a signal handler or a finalizer cannot wait for Weir")
        ended = threading.Lock()
        ended.acquire()
        job: Job[T] = Job()
        job.notify = ended.release
        try:
            self._start(job, operation, args)
            ended.acquire()
        except BaseException:
            self._cancel(job)
            raise
        return job.result()

    async def wait_async(self, operation: Operation[T, P], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs an operation. If the task is cancelled, what the operation took is given back."""
        job: Job[T] = Job()
        future = asyncio.get_running_loop().create_future()
        self._start(job, operation, args, future)
        if not job.done:
            try:
                await future
            except asyncio.CancelledError:
                self._cancel(job)
                raise
        return job.result()

    def post(self, operation: Operation[None, P], *args: P.args, **kwargs: P.kwargs) -> None:
        """Starts an operation, and does not wait for it."""
        if self._is_inside() and self._network:
            self._network.loop.call_soon_threadsafe(self._enter, operation, self._core, Job(), *args)
        else:
            self._start(Job(), operation, args)

    def finish(self, operation: Operation[None, P], *args: P.args, **kwargs: P.kwargs) -> None:
        """Waits for an operation, unless this is a signal handler or a finalizer that has interrupted the client."""
        (self.post if self._is_inside() else self.wait)(operation, *args, **kwargs)

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._core: Core | None = None
        self._network: Network | None = None
        self._leases: dict[tuple[str, str], Lease] = {}
        self._now = _now
        self._wakes_at = math.inf
        self._ready: list[asyncio.Future[None]] = []

    def _open_core(self) -> Core:
        network = self._network = Network(self._token, self._tls, self._enter)
        clock = Clock(_now, lambda: time.time() * 1000, random.SystemRandom().random)
        core = Core(self._settings, clock, network.open)
        if self._parent:
            core.inherit(self._parent)
        network.thread.start()
        return core

    def _acquire(self) -> None:
        # A thread that blocked on the lock would get it before it had the GIL back, and all others would then queue
        # behind it, with a thread switch for every call.
        while not self._lock.acquire(False):
            time.sleep(0.00005)

    def _is_inside(self) -> bool:
        if self._pid != os.getpid():
            # Some servers fork from C, and run no hooks.
            self.forked()
        owned: bool = self._lock._is_owned()  # type: ignore[attr-defined]
        return owned or (
            self._network is not None and self._network.thread.ident == threading.get_ident() and self in _open
        )

    def _start(
        self, job: Job[Any], operation: Callable[..., None], args: Any, future: asyncio.Future[None] | None = None
    ) -> None:
        if self._pid != os.getpid():
            self.forked()
        self._acquire()
        try:
            core = self._core
            if core is None:
                core = self._core = self._open_core()
                self._leases = core.limits.leases.open
            if core.limits.closed and operation not in AFTER_CLOSE:
                raise WeirError("closed", "the client is closed")
            operation(core, job, *args)
            if future is not None and not job.done:
                job.notify = lambda: self._ready.append(future)
        finally:
            # Also after an error: a refusal has to be reported.
            if wake := self._ready or (self._core and self._core.clock.next_at < self._wakes_at):
                self._wakes_at = -math.inf
            self._lock.release()
            if wake and self._network:
                self._network.wake()

    def _cancel(self, job: Job[Any]) -> None:
        def cancel(core: Core, _: Job[None]) -> None:
            job.notify = None
            if job.cancel:
                job.cancel()

        with contextlib.suppress(WeirError):
            self._start(Job(), cancel, ())

    def _enter(self, action: Callable[..., None] | None = None, *args: object) -> None:
        """On the network's thread: runs `action` and the timers that are due, then wakes the tasks that can go on."""
        self._acquire()
        core, network = self._core, self._network
        assert core and network
        try:
            if action:
                action(*args)
            core.clock.run()
        finally:
            self._wakes_at = wakes_at = core.clock.next_at
            ready, self._ready = self._ready, []
            self._lock.release()
            network.wake_in(wakes_at - core.clock.now())
            _wake_tasks(ready)
            if core.finished and self in _open:
                _open.discard(self)
                network.stop()

    def forked(self) -> None:
        """The child connects when it is first used. Until then it has no thread and no stream."""
        if self._network:
            self._network.abandon()
            # Finalizers of the parent's streams must not run here.
            _abandoned.append(self._network)
        parent = self._parent = self._core or self._parent
        self._reset()
        if parent and parent.limits.closed:
            self._core, parent.finished = parent, True


def _now() -> float:
    return time.monotonic() * 1000


def _wake_tasks(futures: list[asyncio.Future[None]]) -> None:
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for future in futures:
        by_loop.setdefault(future.get_loop(), []).append(future)
    for loop, batch in by_loop.items():
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_resolve, batch)


def _resolve(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


_open: set[Runtime] = set()
_abandoned: list[Network] = []


def _after_fork() -> None:
    for runtime in list(_open):
        runtime.forked()


@atexit.register
def _close_all() -> None:
    """Hands back leases and permits for a process that ends without `close`."""
    for runtime in list(_open):
        if runtime._pid == os.getpid() and (network := runtime._network):
            runtime.post(Core.close)
            network.thread.join(EXIT_TIMEOUT_S)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
