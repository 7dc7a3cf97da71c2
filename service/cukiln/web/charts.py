"""Places a line chart's points, in percent of its area, so that it fits any width."""

from collections.abc import Sequence
from dataclasses import dataclass

_LEFT, _RIGHT, _TOP, _BOTTOM = 9, 91, 20, 86


@dataclass(frozen=True)
class Chart:
    low: float
    high: float
    points: list[tuple[float, float]]


def line_chart(values: Sequence[float]) -> Chart:
    low, high = min(values, default=0), max(values, default=0)

    def between(start: float, end: float, part: float, whole: float) -> float:
        return round(start + (end - start) * (part / whole if whole else 0.5), 2)

    points = [
        (between(_LEFT, _RIGHT, n, len(values) - 1), between(_BOTTOM, _TOP, y - low, high - low))
        for n, y in enumerate(values)
    ]
    return Chart(low, high, points)
