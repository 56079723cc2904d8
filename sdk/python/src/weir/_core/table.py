"""A bounded table."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_ENTRIES = 100_000

KeyId = tuple[str, str]
"""The name of a rule or a breaker, and a key."""


class Table(OrderedDict[K, V]):
    """When it is full, the entry that was put longest ago gives way."""

    def put(self, key: K, value: V) -> V:
        self[key] = value
        self.move_to_end(key)
        if len(self) > MAX_ENTRIES:
            self.popitem(last=False)
        return value
