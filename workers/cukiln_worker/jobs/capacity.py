"""Counts a worker's slots and memory, as its jobs take and return them."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cukiln.protocol.messages import ALONE

COMPILE = "compile"
LEND_AFTER_SECONDS = 1.0
"""An install that takes longer lends its slot to other builds."""
_POLL_SECONDS = 0.1


class Capacity:
    """Only the compile lane is admitted by memory, since a driver must wait for its compiles."""

    def __init__(self, slots: Mapping[str, int], memory: int) -> None:
        self.slots = slots
        self.memory = memory
        self.lock = threading.RLock()
        self._shares: list[Share] = []

    def free_slots(self, lane: str) -> int:
        return self.slots.get(lane, 0) - sum(share.slots for share in self.holding(lane))

    def free_memory(self, lane: str) -> int:
        shares = self.holding(lane) if lane == COMPILE else []
        return (
            self.memory - sum(share.memory * share.slots for share in shares) if shares else ALONE
        )

    def installing(self) -> frozenset[str]:
        """The toolchains for which a job has lent its slot."""
        with self.lock:
            return frozenset(each.toolchain for each in self._shares if each.is_lent) - {""}

    def take(self, lane: str, memory: int) -> "Share":
        with self.lock:
            share = Share(self, lane, memory)
            self._shares.append(share)
            share.meet_others()
            return share

    def give(self, share: "Share") -> None:
        with self.lock:
            self._shares.remove(share)

    def holding(self, lane: str) -> list["Share"]:
        with self.lock:
            return [share for share in self._shares if share.lane == lane and not share.is_lent]


class Share:
    """What one job holds."""

    def __init__(self, capacity: Capacity, lane: str, memory: int) -> None:
        self._capacity, self.lane, self.memory = capacity, lane, memory
        self.memory_limit = max(min(capacity.free_memory(lane), capacity.memory), 1)
        self.slots, self.had_company = 1, False
        self.toolchain, self._lent_from, self._is_waiting = "", math.inf, False

    @property
    def is_lent(self) -> bool:
        return time.monotonic() > self._lent_from

    def meet_others(self) -> None:
        others = self._capacity.holding(self.lane) if self.lane == COMPILE else []
        for share in others if len(others) > 1 else ():
            share.had_company = True

    @contextmanager
    def spare_slots(self, wanted: int) -> Iterator[int]:
        """Borrows idle slots, each with as much memory as its own."""
        with self._capacity.lock:
            fitting = self._capacity.free_memory(self.lane) // max(self.memory, 1)
            spare = max(min(wanted, self._capacity.free_slots(self.lane), fitting), 0)
            self.slots += spare
            self.had_company |= spare > 0
        try:
            yield spare
        finally:
            self.slots -= spare

    @contextmanager
    def installing(self, toolchain: str, cancelled: threading.Event) -> Iterator[None]:
        """For work that waits on the network or the disk. Afterwards it waits for a slot again."""
        self.toolchain, self._lent_from = toolchain, time.monotonic() + LEND_AFTER_SECONDS
        try:
            yield
        finally:
            with self._capacity.lock:
                # From here on it counts again, so no new job takes the slot that it waits for.
                self._is_waiting, self._lent_from = self.is_lent, math.inf
        while self._is_waiting and not (self._resume() or cancelled.wait(_POLL_SECONDS)):
            pass

    def _resume(self) -> bool:
        with self._capacity.lock:
            at_work = (s.slots for s in self._capacity.holding(self.lane) if not s._is_waiting)
            self._is_waiting = sum(at_work) >= self._capacity.slots[self.lane]
            self.meet_others()
            return not self._is_waiting
