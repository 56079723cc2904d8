"""The core's stand-in for a future."""

from collections.abc import Callable
from typing import Generic, TypeVar

from ..errors import WeirError

T = TypeVar("T")


class Job(Generic[T]):
    """An operation under way. `notify` hears of its end, and `cancel` stops it or gives back what it took."""

    __slots__ = ("cancel", "done", "error", "notify", "value")
    value: T

    def __init__(self) -> None:
        self.done = False
        self.error: WeirError | None = None
        self.notify: Callable[[], object] | None = None
        self.cancel: Callable[[], object] | None = None

    def resolve(self, value: T, undo: Callable[[], object] | None = None) -> None:
        self.value = value
        self._end(undo)

    def reject(self, error: WeirError) -> None:
        self.error = error
        self._end(None)

    def result(self) -> T:
        if self.error:
            raise self.error
        return self.value

    def _end(self, undo: Callable[[], object] | None) -> None:
        self.done = True
        self.cancel = undo
        notify, self.notify = self.notify, None
        if notify:
            notify()
