"""Places a chart's points, in percent of its area, so that it fits any width."""

from collections.abc import Sequence
from dataclasses import dataclass

_LEFT, _RIGHT, _TOP, _BOTTOM = 9, 91, 20, 86


@dataclass(frozen=True)
class Chart:
    low: float
    high: float
    points: list[tuple[float, float]]


def line_chart(values: Sequence[float], least_span: float = 0) -> Chart:
    """The axis covers at least `least_span` of the highest value."""
    low, high = _range(values, least_span)
    points = [
        (_between(_LEFT, _RIGHT, n, len(values) - 1), _between(_BOTTOM, _TOP, y - low, high - low))
        for n, y in enumerate(values)
    ]
    return Chart(low, high, points)


def box_plots(*percentiles: Sequence[float]) -> list[list[float]]:
    """Each distribution's percentiles on one axis, which covers at least 5% of the times."""
    low, high = _range([value for each in percentiles for value in each], 0.05)
    return [[_between(2, 98, value - low, high - low) for value in each] for each in percentiles]


def _range(values: Sequence[float], least_span: float) -> tuple[float, float]:
    low, high = min(values, default=0), max(values, default=0)
    margin = max(high * least_span - (high - low), 0) / 2
    return low - margin, high + margin


def _between(start: float, end: float, part: float, whole: float) -> float:
    return round(start + (end - start) * (part / whole if whole else 0.5), 2)
