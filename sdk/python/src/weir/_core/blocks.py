"""Keys that are stopped for a time: by a pause, or by a ban."""

from collections.abc import Iterable

from ..v1.limiter_pb2 import Ban
from .table import KeyId, Table


class Blocks:
    def __init__(self) -> None:
        # When each ends, and when a caller should try again.
        self.ends: Table[KeyId, tuple[float, float]] = Table()

    def follow(self, bans: Iterable[Ban], complete: bool, now: float) -> set[KeyId]:
        """Returns the keys whose block has begun, changed or ended."""
        changed = set(self.ends) if complete else set()
        if complete:
            self.ends.clear()
        for ban in bans:
            key_id = ban.rule, ban.key
            changed.add(key_id)
            if ban.left_ms > 0:
                self.ends.put(key_id, (now + ban.left_ms, now + max(ban.left_ms, ban.retry_after_ms)))
            else:
                self.ends.pop(key_id, None)
        return changed

    def extend(self, key_id: KeyId, end: float) -> None:
        end = max(end, self.ends.get(key_id, (end,))[0])
        self.ends.put(key_id, (end, end))

    def wait_ms(self, key_id: KeyId, now: float) -> float:
        """0 if the key is not blocked."""
        entry = self.ends.get(key_id)
        if entry is None:
            return 0
        if entry[0] <= now:
            del self.ends[key_id]
            return 0
        return entry[1] - now
