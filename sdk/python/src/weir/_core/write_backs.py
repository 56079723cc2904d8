"""Tells the store what was admitted in an outage, once a node answers again."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from ..decision import Check
from ..v1 import limiter_pb2 as pb
from .clock import Alarm
from .dispatcher import WINDOW, Dispatcher
from .link import Link
from .requests import Reply, terms_of
from .table import KeyId, Table

# With these, a write-back is within a node's limits on keys and on entries.
KEYS_A_MESSAGE = 64
ENTRIES_A_KEY = 32
RETRY_MS = 100


@dataclass(slots=True)
class Admitted:
    check: Check
    # The time and the tokens of each, the oldest first.
    entries: list[list[float]]
    # Admissions this close together share an entry.
    step_ms: float = 1


class WriteBacks:
    def __init__(self, link: Link, dispatcher: Dispatcher) -> None:
        self.backlog: Table[KeyId, Admitted] = Table()
        self._link = link
        self._dispatcher = dispatcher
        # Those that got no answer. They go again unchanged, under the same id.
        self._again: list[tuple[str, list[Admitted]]] = []
        self._sending = 0
        self._alarm = Alarm(link.clock, self.send)

    def add(self, check: Check, tokens: int) -> None:
        now = self._link.clock.now()
        key_id = check.rule, check.key
        admitted = self.backlog.put(key_id, self.backlog.get(key_id) or Admitted(check, []))
        admitted.check = check
        entries = admitted.entries
        if entries and now - entries[-1][0] < admitted.step_ms:
            entries[-1][1] += tokens
        else:
            entries.append([now, tokens])
        if len(entries) == ENTRIES_A_KEY:
            admitted.step_ms = (now - entries[0][0]) / ENTRIES_A_KEY * 2
            admitted.entries = [[b[0], a[1] + b[1]] for a, b in zip(entries[::2], entries[1::2], strict=True)]
        if self._link.stream:
            self._alarm.set(RETRY_MS)

    def remove(self, key_id: KeyId, tokens: float) -> bool:
        """False if that many are not waiting here."""
        admitted = self.backlog.get(key_id)
        if admitted is None or sum(entry[1] for entry in admitted.entries) < tokens:
            return False
        for entry in reversed(admitted.entries):
            taken = min(tokens, entry[1])
            entry[1] -= taken
            tokens -= taken
        return True

    def send_for(self, key_ids: Iterable[KeyId]) -> None:
        """The store must hear of these keys' admissions before it decides them again."""
        if self._link.stream and (keys := [self.backlog.pop(i) for i in key_ids if i in self.backlog]):
            self._send(uuid.uuid4().hex, keys)

    def send(self) -> None:
        while self._link.stream and self._sending < WINDOW and (self._again or self.backlog):
            if self._again:
                self._send(*self._again.pop())
            else:
                self.send_for(list(islice(self.backlog, KEYS_A_MESSAGE)))

    def _send(self, write_id: str, keys: list[Admitted]) -> None:
        now = self._link.clock.now()
        message = pb.WriteBack(id=write_id)
        for admitted in keys:
            check, entries = admitted.check, [entry for entry in admitted.entries if entry[1] > 0]
            if entries:
                tokens, ages = [entry[1] for entry in entries], [now - entry[0] for entry in entries]
                terms = None if check.plain else terms_of(check)
                message.admitted.add(rule=check.rule, key=check.key, tokens=tokens, age_ms=ages, terms=terms)
        self._sending += 1
        self._dispatcher.report("write_back", message, partial(self._sent, write_id, keys))

    def _sent(self, write_id: str, keys: list[Admitted], reply: Reply, _: int) -> None:
        self._sending -= 1
        if reply is None:
            self._again.append((write_id, keys))
            self._alarm.set(RETRY_MS)
            return
        if not isinstance(reply, pb.ReportResponse) and len(keys) > 1:
            # One key is at fault, as with an anchor that no node has checked. The others must still count.
            self._again += [(f"{write_id}-{index}", [key]) for index, key in enumerate(keys)]
        self.send()
