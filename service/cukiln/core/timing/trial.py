"""Collects the runs of a trial, says which sides must run again, and works out the results."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean, quantiles

from cukiln.core.timing.intervals import FEWEST_ROUNDS, Difference, compare
from cukiln.core.timing.pairing import Matched, match
from cukiln.core.timing.results import PERCENTILES, SideTime, TrialTerms
from cukiln.core.timing.samples import Run, Sample, Subject

TOTAL = "(all launches together)"
"""Compares sides that launch different things, as when a kernel was split, fused or renamed."""
OVERALL = "(all kernels)"
"""In a ranking: the geometric mean."""
MOST_ROUNDS = 200
_CONTENDERS = 10
"""Further down a ranking, a side runs again only while it may still be the fastest."""

_Series = tuple[Subject, dict[int, Sample]]
"""A subject's samples, by round."""
_Row = dict[int, _Series]
"""By side."""


class Trial:
    def __init__(self, terms: TrialTerms) -> None:
        self._terms = terms
        self._runs: dict[int, dict[int, Run]] = {side: {} for side in range(len(terms.origins))}
        self.rounds = 0

    def next_round(self, seconds_spent: float) -> list[int]:
        """The sides to run now, in order. Empty when the trial is over."""
        sides = list(self._runs)
        if not sides:
            return []
        if self.rounds >= FEWEST_ROUNDS:
            sides = sorted(self._unsettled()) if self.rounds < MOST_ROUNDS else []
        # A side that is alone needs no interval, so one run will do if that takes long.
        if self.rounds >= (FEWEST_ROUNDS if len(self._runs) > 1 else 1):
            each = seconds_spent / max(sum(map(len, self._runs.values())), 1)
            allowed = self._terms.seconds * max(len(self._terms.origins) / 2, 1)
            sides = sides if seconds_spent + each * len(sides) <= allowed else []
        self.rounds += bool(sides)
        # A B, B A, A B: a drift, as of a GPU that warms up, affects both sides equally.
        return sides if self.rounds % 2 else sides[::-1]

    def add(self, side: int, run: Run) -> None:
        self._runs[side][self.rounds] = run

    def drop(self, side: int) -> None:
        del self._runs[side]

    def results(self) -> list[dict[int, SideTime]]:
        return [times for times, _ in self._judged()]

    def _unsettled(self) -> set[int]:
        return {side for _, open_sides in self._judged() for side in open_sides}

    def _judged(self) -> Iterator[tuple[dict[int, SideTime], set[int]]]:
        rows = self._rows()
        tick = min((run.tick for runs in self._runs.values() for run in runs.values()), default=0)
        # A ranking chooses its pairs after it has seen the times, so every pair counts.
        count = sum(
            len(row) * (len(row) - 1) // 2 if self._terms.ranks else len(row) - 1 for row in rows
        )
        for row in rows:
            yield _Judge(row, self._terms, count, tick).judge(min(self._runs))

    def _rows(self) -> list[_Row]:
        series: dict[int, dict[Subject, dict[int, Sample]]] = {side: {} for side in self._runs}
        for side, runs in self._runs.items():
            for number, run in runs.items():
                for subject, sample in run.samples.items():
                    series[side].setdefault(subject, {})[number] = sample

        def row_of(matched: Matched) -> _Row:
            return {side: (subject, series[side][subject]) for side, subject in matched.items()}

        subjects = {side: list(each) for side, each in series.items()}
        rows = list(map(row_of, match(subjects, self._terms.is_edited)))
        is_alike = all(len(row) == len(series) and len(_counts(row)) == 1 for row in rows)
        # An edited benchmark may well launch more, and that is no fault of the kernels.
        if not (is_alike or self._terms.is_edited) and (total := self._total(series)):
            return [total, *rows]
        is_whole = all(len(row) == len(series) for row in rows)
        return [_overall(rows), *rows] if self._terms.ranks and is_whole and rows[1:] else rows

    def _total(self, series: Mapping[int, Mapping[Subject, dict[int, Sample]]]) -> _Row | None:
        """None unless each side launches the same in every run. A harness that fills a fixed time
        would make any two sums equal."""
        summed: _Row = {}
        for side, subjects in series.items():
            runs, own = self._runs[side], subjects.values()
            is_steady = all(
                subject.shape
                and len(each) == len(runs)
                and len(_counts({side: (subject, each)})) == 1
                for subject, each in subjects.items()
            )
            if not is_steady:
                return None
            totals = {n: sum(each[n].nanoseconds * each[n].count for each in own) for n in runs}
            summed[side] = Subject(TOTAL), {n: Sample.of([total]) for n, total in totals.items()}
        return summed


def _counts(row: _Row) -> set[int]:
    return {sample.count for _, samples in row.values() for sample in samples.values()}


def _overall(rows: Sequence[_Row]) -> _Row:
    def samples(side: int) -> dict[int, Sample]:
        own = [row[side][1] for row in rows]
        rounds = set(own[0]).intersection(*own)
        return {n: Sample.of([geometric_mean(s[n].nanoseconds for s in own)]) for n in rounds}

    return {side: (Subject(OVERALL), found) for side in rows[0] if (found := samples(side))}


class _Judge:
    """Compares the sides of one row."""

    def __init__(self, row: _Row, terms: TrialTerms, comparisons: int, tick: float) -> None:
        self._row, self._terms, self._comparisons, self._tick = row, terms, comparisons, tick
        self._unsettled, self._far_behind = set[int](), set[int]()

    def judge(self, first: int) -> tuple[dict[int, SideTime], set[int]]:
        times = {side: _time_of(*series) for side, series in self._row.items()}
        if self._terms.ranks and times:
            first = self._rank(times)
        for side, time in times.items():
            if side != first and first in times and (found := self._compare(first, side)):
                time.against, time.difference = first, found
        return times, self._unsettled

    def _rank(self, times: Mapping[int, SideTime]) -> int:
        """A side shares the rank of its group's fastest unless it is shown to be slower."""
        order = sorted(times, key=lambda side: times[side].nanoseconds)
        leader = order[0]
        times[leader].rank, self._far_behind = 1, set(order[_CONTENDERS:])
        for place, side in enumerate(order[1:], 2):
            found = self._compare(leader, side, skip_reruns=side in self._far_behind)
            if found and found.verdict == "slower":
                leader = side
            times[side].rank = place if leader == side else times[leader].rank
        return order[0]

    def _compare(self, first: int, second: int, *, skip_reruns: bool = False) -> Difference | None:
        before, after = self._row[first][1], self._row[second][1]
        pairs = [(before[n].nanoseconds, after[n].nanoseconds) for n in before if n in after]
        if not pairs:
            return None
        found = compare(pairs, self._comparisons, self._tick, self._terms.limit)
        is_out = second in self._far_behind and found.verdict == "slower"
        if not (found.is_settled or skip_reruns or is_out):
            self._unsettled |= {first, second}
        return found


def _time_of(subject: Subject, by_round: Mapping[int, Sample]) -> SideTime:
    samples = list(by_round.values())
    pooled = [time for sample in samples for time in sample.quantiles]
    twentieths = quantiles(pooled, n=20, method="inclusive")
    return SideTime(
        name=subject.name,
        symbol=samples[0].symbol,
        shape=subject.shape,
        registers=samples[0].registers,
        nanoseconds=geometric_mean(sample.nanoseconds for sample in samples),
        percentiles=[twentieths[percent // 5 - 1] for percent in PERCENTILES],
        launches=sum(sample.count for sample in samples),
        runs=len(samples),
    )
