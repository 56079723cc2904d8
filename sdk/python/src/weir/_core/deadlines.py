"""Time as it counts towards a deadline."""

import math
from collections.abc import Callable

from .clock import Clock

# A timer that is later than this shows that the process was stalled.
SLACK_MS = 3


class Deadlines:
    """A clock that stops while the process is stalled, which it notices by ticking often and seeing how late it is."""

    def __init__(self, clock: Clock, timeout_ms: float, review: Callable[[float], float]) -> None:
        """`review` is given the time, ends what is overdue, and returns the next deadline."""
        self._clock = clock
        self._step_ms = timeout_ms / 8
        self._review = review
        self._stalled_ms = 0.0
        self._stops_at = math.inf

    def start(self) -> float:
        """Gives the time, and keeps ticking until there is no deadline left."""
        if self._stops_at == math.inf:
            self._schedule(self._step_ms)
        return self.now()

    def now(self) -> float:
        return min(self._clock.now(), self._stops_at) - self._stalled_ms

    def _schedule(self, ms: float) -> None:
        self._stops_at = self._clock.after(ms, self._tick).at + SLACK_MS

    def _tick(self) -> None:
        self._stalled_ms += max(0, self._clock.now() - self._stops_at)
        self._stops_at = self._clock.now()
        now = self.now()
        left_ms = self._step_ms
        try:
            left_ms = self._review(now) - now
        finally:
            self._stalled_ms += self._clock.now() - self._stops_at
            self._stops_at = math.inf
            if left_ms < math.inf:
                self._schedule(max(1, min(left_ms, self._step_ms)))
