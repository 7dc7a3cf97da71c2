"""Says whether paired times differ, with Student's interval on the logarithms of their ratios.

The unit is a whole run, and never a launch. Launches of one process share its memory addresses
and the GPU's clock of that moment, so a thousand of them prove little more than fifty.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from statistics import fmean, stdev
from typing import Literal

from pydantic import BaseModel, Field

Verdict = Literal["slower", "faster", "same", "unsure"]
FEWEST_ROUNDS = 4
ERROR_RATE = 0.05
"""The chance that any interval of a whole trial misses its true ratio."""
SAME_WITHIN = 0.01
_SAME_TICKS = 2.5
"""A time that moves by one tick, with one more of interval, is still the same."""
_WIDEST = 20.0
"""Keeps the bounds finite when there is next to no evidence."""
_T_PRECISION, _LARGEST_T = 1e-4, 1e6


class Difference(BaseModel):
    verdict: Verdict
    ratio: float = Field(description="This time over the other; above 1 is slower.")
    low: float | None = Field(description="The interval. Null if too few runs had the kernel.")
    high: float | None
    is_settled: bool = Field(default=False, exclude=True, description="More runs would not help.")


def compare(
    pairs: Sequence[tuple[float, float]], comparisons: int, tick: float, limit: float | None
) -> Difference:
    """Each pair is the reference's time and the other's, from one round.

    `comparisons` counts all that the trial makes. `limit` is the gate's, as 0.03 for 3%.
    """
    logs = [math.log(after / before) for before, after in pairs]
    centre = fmean(logs)
    if len(logs) < FEWEST_ROUNDS:
        return Difference(verdict="unsure", ratio=math.exp(centre), low=None, high=None)
    # The trial looks after every round, and stops at the first answer. So each look gets a share
    # of the error rate: 1/2, 1/6, 1/12 and so on, which add up to 1.
    look = len(logs) - FEWEST_ROUNDS + 1
    error_rate = ERROR_RATE / (comparisons * look * (look + 1))
    noise = _student(len(logs) - 1, error_rate) * stdev(logs) / math.sqrt(len(logs))
    # Rounding to the tick repeats in every run, so no number of runs averages it away.
    rounding = math.log1p(tick / fmean(map(min, pairs)))
    reach = min(noise + rounding, _WIDEST)
    low, high = centre - reach, centre + reach
    band = max(math.log1p(min(SAME_WITHIN, limit or SAME_WITHIN)), _SAME_TICKS * rounding)
    verdict: Verdict = "unsure"
    if abs(centre) > max(band, reach):
        verdict = "slower" if centre > 0 else "faster"
    elif abs(centre) + reach <= band:
        verdict = "same"
    is_clear = verdict == "same" or (
        verdict != "unsure" and noise <= max(abs(centre) / 4, band / 2)
    )
    is_near_limit = limit and verdict != "same" and low < math.log1p(limit) < high
    return Difference(
        verdict=verdict,
        ratio=math.exp(centre),
        low=math.exp(low),
        high=math.exp(high),
        is_settled=(is_clear and not is_near_limit) or noise <= band / 20,
    )


@cache
def _student(degrees: int, error_rate: float) -> float:
    """The t that Student's distribution exceeds, to either side, with this probability."""
    # Only a worker that measures needs it, and it takes a while to import.
    import mpmath

    def is_enough(step: int) -> bool:
        share = degrees / (degrees + math.exp(2 * step * _T_PRECISION))
        return bool(mpmath.betainc(degrees / 2, 0.5, 0, share, regularized=True) <= error_rate)

    steps = range(round(math.log(_LARGEST_T) / _T_PRECISION))
    return math.exp(bisect_left(steps, True, key=is_enough) * _T_PRECISION)
