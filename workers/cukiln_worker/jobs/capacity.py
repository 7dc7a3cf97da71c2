"""Counts a worker's slots and memory, as its jobs take and return them."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from cukiln.app.work.scheduling import ALONE

COMPILE = "compile"


@dataclass(eq=False)
class Share:
    """What one job holds."""

    lane: str
    memory: int
    memory_limit: int
    slots: int = 1
    had_company: bool = False


class Capacity:
    """Only the compile lane is admitted by memory, since a driver must wait for its compiles."""

    def __init__(self, slots: Mapping[str, int], memory: int) -> None:
        self.slots = slots
        self.memory = memory
        self._shares: list[Share] = []
        self._lock = threading.RLock()

    def free_slots(self, lane: str) -> int:
        return self.slots.get(lane, 0) - sum(share.slots for share in self._in(lane))

    def free_memory(self, lane: str) -> int:
        shares = self._in(lane) if lane == COMPILE else []
        return (
            self.memory - sum(share.memory * share.slots for share in shares) if shares else ALONE
        )

    def take(self, lane: str, memory: int) -> Share:
        with self._lock:
            share = Share(lane, memory, max(min(self.free_memory(lane), self.memory), 1))
            for other in self._in(lane) if lane == COMPILE else []:
                other.had_company = share.had_company = True
            self._shares.append(share)
            return share

    def give(self, share: Share) -> None:
        with self._lock:
            self._shares.remove(share)

    @contextmanager
    def spare_slots(self, share: Share, wanted: int) -> Iterator[int]:
        """Lends a job idle slots, each with as much memory as its own."""
        with self._lock:
            fitting = self.free_memory(share.lane) // max(share.memory, 1)
            spare = max(min(wanted, self.free_slots(share.lane), fitting), 0)
            share.slots += spare
            share.had_company |= spare > 0
        try:
            yield spare
        finally:
            share.slots -= spare

    def _in(self, lane: str) -> list[Share]:
        with self._lock:
            return [share for share in self._shares if share.lane == lane]
