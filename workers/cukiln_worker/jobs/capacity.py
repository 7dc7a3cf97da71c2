"""Counts a worker's slots and memory, as its jobs take and return them."""

import bisect
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from cukiln.protocol.messages import ALONE

COMPILE = "compile"
LEND_AFTER_SECONDS = 1.0
"""An install that takes longer lends its slot to other builds."""
_POLL_SECONDS = 0.1
_CLAIM_SECONDS = 0.25


class Capacity:
    """Only the compile lane is admitted by memory, since a driver must wait for its compiles.

    Its slots also serve the calls that drivers run in place. While both those and the service's
    steps wait, they take turns.
    """

    def __init__(
        self, slots: Mapping[str, int], memory: int, offer_slots: Callable[[], bool] = bool
    ) -> None:
        """`offer_slots` makes the worker claim steps for free slots, and says if any wait."""
        self.slots = slots
        self.memory = memory
        self.lock = threading.RLock()
        self.claiming = threading.Lock()
        """Held from the look at the free slots until one is taken. It comes before `lock`."""
        self._shares: list[Share] = []
        self._offer_slots = offer_slots
        self._changed = threading.Condition(self.lock)
        self._waiting: list[tuple[float, int]] = []
        """The calls that wait to run in place, the longest first."""
        self._arrivals = itertools.count()
        self._is_turn_of_steps = False

    def free_slots(self, lane: str) -> int:
        """For steps."""
        is_promised = lane == COMPILE and bool(self._waiting) and not self._is_turn_of_steps
        return self._idle_slots(lane) - is_promised

    def has_room_in_place(self, memory: int) -> bool:
        return not self._waiting and self._fits(memory)

    @contextmanager
    def slot_in_place(
        self, seconds: float, memory: int, is_wanted: Callable[[], bool]
    ) -> Iterator[None]:
        """Waits for a compile slot and holds it. It gives up once that is no longer wanted."""
        place, share = (-seconds, next(self._arrivals)), None
        with self.lock:
            bisect.insort(self._waiting, place)
        try:
            while share is None and is_wanted():
                share = self._try_in_place(place, memory)
        finally:
            with self.lock:
                self._waiting.remove(place)
                self._changed.notify_all()
        try:
            yield
        finally:
            if share:
                self.release(share)
                if not self._waiting:
                    self._offer_slots()

    def _try_in_place(self, place: tuple[float, int], memory: int) -> "Share | None":
        def is_next() -> bool:
            return self._waiting[0] == place and self._fits(memory)

        with self.lock:
            # No event tells of a slot that is lent.
            if not self._changed.wait_for(is_next, _CLAIM_SECONDS):
                return None
        if self._is_turn_of_steps and self._offer_slots():
            with self.lock:
                self._changed.wait_for(lambda: not self._is_turn_of_steps, _CLAIM_SECONDS)
        with self.claiming, self.lock:
            share = self.take(COMPILE, memory) if is_next() else None
            self._is_turn_of_steps = share is not None
            return share

    def _fits(self, memory: int) -> bool:
        return self._idle_slots(COMPILE) > 0 and memory <= self.free_memory(COMPILE)

    def _idle_slots(self, lane: str) -> int:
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
            share.note_overlap()
            self._is_turn_of_steps &= lane != COMPILE
            self._changed.notify_all()
            return share

    def release(self, share: "Share") -> None:
        with self.lock:
            self._shares.remove(share)
            self._changed.notify_all()

    def holding(self, lane: str) -> list["Share"]:
        with self.lock:
            return [share for share in self._shares if share.lane == lane and not share.is_lent]


class Share:
    """The slots and memory that one job holds."""

    def __init__(self, capacity: Capacity, lane: str, memory: int) -> None:
        self.capacity, self.lane, self.memory = capacity, lane, memory
        self.memory_limit = max(min(capacity.free_memory(lane), capacity.memory), 1)
        self.slots, self.shared_the_machine = 1, False
        self.toolchain, self._lent_from, self._is_waiting = "", math.inf, False

    @property
    def is_lent(self) -> bool:
        return time.monotonic() > self._lent_from

    def note_overlap(self) -> None:
        others = self.capacity.holding(self.lane) if self.lane == COMPILE else []
        for share in others if len(others) > 1 else ():
            share.shared_the_machine = True

    @contextmanager
    def spare_slots(self, wanted: int) -> Iterator[int]:
        """Borrows idle slots, each with as much memory as its own."""
        with self.capacity.lock:
            fitting = self.capacity.free_memory(self.lane) // max(self.memory, 1)
            spare = max(min(wanted, self.capacity.free_slots(self.lane), fitting), 0)
            self.slots += spare
            self.shared_the_machine |= spare > 0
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
            with self.capacity.lock:
                # From here on it counts again, so no new job takes the slot that it waits for.
                self._is_waiting, self._lent_from = self.is_lent, math.inf
        while self._is_waiting and not (self._resume() or cancelled.wait(_POLL_SECONDS)):
            pass

    def _resume(self) -> bool:
        with self.capacity.lock:
            at_work = (s.slots for s in self.capacity.holding(self.lane) if not s._is_waiting)
            self._is_waiting = sum(at_work) >= self.capacity.slots[self.lane]
            self.note_overlap()
            return not self._is_waiting
