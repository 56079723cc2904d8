"""Timers on a clock that the host provides. All times are in milliseconds."""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(slots=True)
class Timer:
    at: float
    action: Callable[[], object] | None

    def cancel(self) -> None:
        self.action = None


class Clock:
    def __init__(self, now: Callable[[], float], wall: Callable[[], float], random: Callable[[], float]) -> None:
        self.now = now
        self.wall = wall
        self.random = random
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()

    @property
    def next_at(self) -> float:
        """When the host must call `run`."""
        return self._timers[0][0] if self._timers else math.inf

    def after(self, ms: float, action: Callable[[], object]) -> Timer:
        timer = Timer(self.now() + max(0, math.ceil(ms)), action)
        heapq.heappush(self._timers, (timer.at, next(self._order), timer))
        return timer

    def run(self) -> None:
        while self._timers and self._timers[0][0] <= self.now():
            if action := heapq.heappop(self._timers)[2].action:
                action()


class Alarm:
    """Runs one action at the earliest of the times that it is set for."""

    def __init__(self, clock: Clock, action: Callable[[], object]) -> None:
        self._clock = clock
        self._action = action
        self._timer = Timer(math.inf, None)

    @property
    def at(self) -> float:
        return self._timer.at

    def set(self, ms: float = 0) -> None:
        if self._clock.now() + ms < self._timer.at:
            self._timer.cancel()
            self._timer = self._clock.after(ms, self._ring)

    def cancel(self) -> None:
        self._timer.cancel()
        self._timer.at = math.inf

    def _ring(self) -> None:
        self.cancel()
        self._action()
