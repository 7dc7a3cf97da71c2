"""What a driver's calls took the last time, and what follows from that for this run."""

import statistics
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from cukiln.core.actions.action import Action

LONG_SECONDS = 2.0
"""From here on, a compile is long enough to be scheduled with the fleet's other steps."""
STARTING_AGAIN = "cukiln: the build starts again, with fewer commands at once."
"""A line in a driver's log. What comes before it is of a run that does not count."""
_NEGLIGIBLE_SHARE = 0.2
_RUNS_IN_ORDER = 20


class Timed(BaseModel):
    seconds: float
    peak_memory: int = 0
    source: str | None = None
    """If it is among the sources."""
    content: str | None = None
    """That source's digest."""
    action: Action | None = None
    """A host call's."""
    key: str | None = None
    """A host call's, in the compile cache."""


class Timetable(BaseModel):
    calls: dict[str, Timed] = {}
    """By the absolute path of what each call makes."""
    is_whole: bool = False
    """It is of a run that succeeded."""
    other_seconds: float = 0
    """For how long no call was open, after configure."""
    runs_in_order: int = 0
    """How many more runs must not look ahead, since one that did had to start again."""

    def after_a_run(self, *, needed_its_order: bool) -> "Timetable":
        left = _RUNS_IN_ORDER if needed_its_order else max(self.runs_in_order - 1, 0)
        return self.model_copy(update={"runs_in_order": left})

    def rewards_looking_ahead(self, jobs: int) -> bool:
        """Whether a compile that the tool calls late could leave the other slots idle."""
        times = [call.seconds for call in self.calls.values()]
        if self.runs_in_order or len(times) <= jobs:
            return False
        return max(times) >= max(1.5 * LONG_SECONDS, 2 * statistics.median(times))


class SoFar(NamedTuple):
    """How a run has gone so far. Calls are named as in the timetable."""

    open: Collection[str]
    reused: Collection[str]
    ran: Mapping[str, float]
    """With the seconds that each took."""
    slot_seconds: float
    """The time of the slots that had a call to run."""
    other_seconds: float


def seconds_left(last: Timetable, now: SoFar, slots: int) -> float | None:
    """None unless the timetable covers what is open, and says what the calls to come will cost."""
    if not (last.is_whole and slots and all(name in last.calls for name in now.open)):
        return None

    def times(names: Collection[str]) -> list[float]:
        return sorted((last.calls[n].seconds for n in names if n in last.calls), reverse=True)

    under_way, ran = times(now.open), times(now.ran)
    unseen = times(last.calls.keys() - {*now.open, *now.reused, *now.ran})
    # A future call may be a cache hit, so its cost is unknown unless almost nothing has been.
    nothing_is_reused = bool(ran) and sum(times(now.reused)) <= _NEGLIGIBLE_SHARE * sum(ran)
    if not under_way or (
        sum(unseen) > _NEGLIGIBLE_SHARE * sum(under_way) and not nothing_is_reused
    ):
        return None
    taken = sum(seconds for name, seconds in now.ran.items() if name in last.calls)
    # The first few seconds say little about the pace.
    pace = (taken + 5 * LONG_SECONDS) / (sum(ran) + 5 * LONG_SECONDS)
    spent = max(now.slot_seconds - sum(now.ran.values()), 0)
    if spent > pace * sum(under_way[:slots]):
        return None
    work = pace * (sum(under_way) + sum(unseen)) - spent
    longest = pace * max(under_way[:1] + unseen[:1]) - spent / min(slots, len(under_way))
    return round(max(work / slots, longest) + max(last.other_seconds - now.other_seconds, 0), 1)
