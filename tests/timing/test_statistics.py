"""Whole trials on seeded samples whose true effect is known."""

import math
import random
from collections import Counter

import pytest

from cukiln.core.timing.intervals import FEWEST_ROUNDS, _student, compare
from cukiln.core.timing.results import Origin, TrialTerms
from cukiln.core.timing.samples import Run, Sample, Shape, Subject
from cukiln.core.timing.trial import OVERALL, TOTAL, Trial

RUN_SECONDS = 0.35
SHAPE = Shape((128, 1, 1), (256, 1, 1), 0)


def run_trial(sides, seed, noise=0.002, drift=0.0, tick=32, stalls=0.0, **terms):
    """A side is its kernels' true nanoseconds, by name. Returns the rows and each side's runs."""
    chance = random.Random(seed)
    origins = tuple(Origin(variants=(f"v{n}",)) for n in range(len(sides)))
    trial, runs = Trial(TrialTerms(origins=origins, **{"seconds": 8} | terms)), Counter()
    while order := trial.next_round(runs.total() * RUN_SECONDS):
        for side in order:
            runs[side] += 1
            shared = (1 + drift * runs.total()) * (1.3 if chance.random() < stalls else 1)
            samples = {}
            for name, true in sides[side].items():
                level = true * shared * chance.lognormvariate(0, noise)
                # The first launches are cold.
                times = [level * (3 if n < 2 else chance.gauss(1, 0.001)) for n in range(12)]
                samples[Subject(name, SHAPE)] = Sample.of(round(t / tick) * tick for t in times)
            trial.add(side, Run(samples, tick))
    return trial.results(), runs


def differences(before, after, trials, **options):
    for seed in range(trials):
        rows, _ = run_trial([before, after], seed, **options)
        yield [row[1].difference for row in rows]


def verdicts(ratio, trials=200, time=100_000, **options):
    found = differences({"k": time}, {"k": time * ratio}, trials, **options)
    return Counter(each.verdict for (each,) in found)


@pytest.mark.parametrize(
    ("degrees", "error_rate", "from_tables"),
    [
        (3, 0.05, 3.182),
        (3, 0.001, 12.924),
        (10, 0.05, 2.228),
        (30, 0.01, 2.75),
        (120, 0.001, 3.373),
    ],
)
def test_students_t_is_that_of_the_tables(degrees, error_rate, from_tables):
    assert _student(degrees, error_rate) == pytest.approx(from_tables, abs=0.002)


@pytest.mark.parametrize("noise", [0.0005, 0.002, 0.02, 0.1])
def test_equal_kernels_are_rarely_called_slower_whatever_the_noise(noise):
    counted = verdicts(1, noise=noise)
    assert counted["slower"] + counted["faster"] <= (0 if noise < 0.01 else 200 * 0.05)


def test_quiet_equal_kernels_are_the_same_and_noisy_ones_unsure():
    assert verdicts(1) == {"same": 200}
    assert verdicts(1, noise=0.05)["unsure"] >= 190


@pytest.mark.parametrize(("ratio", "verdict"), [(1.03, "slower"), (0.97, "faster"), (2, "slower")])
def test_a_real_change_is_found(ratio, verdict):
    assert verdicts(ratio) == {verdict: 200}


def test_three_percent_is_beyond_a_gate_of_two_and_one_and_a_half_within():
    def beyond(ratio):
        found = differences({"k": 1e5}, {"k": 1e5 * ratio}, 200, limit=0.02)
        return sum(each.verdict == "slower" and each.ratio > 1.02 for (each,) in found)

    assert beyond(1.03) == 200
    assert beyond(1.015) <= 2


@pytest.mark.parametrize("kernels", [1, 30])
def test_all_intervals_of_a_trial_hold_together_though_it_stops_when_it_likes(kernels):
    before = {f"k{n}": 1e6 for n in range(kernels)}
    after = dict.fromkeys(before, 1.05e6)
    trials = differences(before, after, 300 if kernels == 1 else 60, noise=0.015, tick=1)
    missed = [any(not each.low <= 1.05 <= each.high for each in found) for found in trials]
    assert sum(missed) <= 0.05 * len(missed)


def test_more_comparisons_widen_each_interval():
    pairs = [(100, 103), (100, 102), (100, 104), (100, 103)]
    few, many = (compare(pairs, count, 0, None) for count in (1, 1000))
    assert (few.verdict, many.verdict) == ("slower", "unsure") and few.ratio == many.ratio


def test_a_gpu_that_drifts_slows_both_sides_alike():
    assert verdicts(1, drift=0.004, trials=100).keys() <= {"same", "unsure"}
    found = differences({"k": 1e5}, {"k": 1e5}, 100, drift=0.004)
    assert abs(sum(math.log(each.ratio) for (each,) in found) / 100) < 0.001


def test_stalled_runs_give_no_false_alarm():
    assert verdicts(1, stalls=0.1)["slower"] <= 1


@pytest.mark.parametrize("tick", [32, 1024])
def test_one_tick_of_a_short_kernel_is_no_change_but_many_are(tick):
    time = 30 * tick
    assert verdicts(31 / 30, 20, time, noise=0, tick=tick) == {"same": 20}
    assert verdicts(36 / 30, 20, time, noise=0, tick=tick) == {"slower": 20}


def test_a_clear_trial_stops_early_and_an_unclear_one_when_its_time_is_up():
    _, runs = run_trial([{"k": 1e5}, {"k": 2e5}], 1)
    assert runs == {0: FEWEST_ROUNDS, 1: FEWEST_ROUNDS}
    _, runs = run_trial([{"k": 1e5}, {"k": 1e5}], 1, noise=0.05)
    assert 8 - 2 * RUN_SECONDS < runs.total() * RUN_SECONDS <= 8


def test_a_side_alone_has_a_time_that_cold_launches_do_not_move():
    (row,), runs = run_trial([{"k": 1e5}], 1)
    assert row[0].difference is None and runs == {0: FEWEST_ROUNDS}
    assert row[0].nanoseconds == pytest.approx(1e5, rel=0.005)
    assert row[0].percentiles[4] == pytest.approx(3e5, rel=0.01)


def test_a_ranking_shows_ties_and_has_a_winner_for_each_kernel():
    times = [(120, 50), (100, 60), (100.2, 70), (150, 70)]
    sides = [{"a": a * 1e3, "b": b * 1e3} for a, b in times]
    for seed in range(10):
        rows, _ = run_trial(sides, seed, ranks=True)
        ranks = {row[0].name: [row[side].rank for side in range(4)] for row in rows}
        assert ranks == {OVERALL: [1, 1, 3, 4], "a": [3, 1, 1, 4], "b": [1, 2, 3, 3]}


def test_hundreds_of_variants_are_ranked_and_the_clear_losers_rest():
    sides = [{"k": 1e5 * (1 + n / 20)} for n in range(300)]
    (row,), runs = run_trial(sides, 1, noise=0.0005, ranks=True)
    assert [side for side, time in row.items() if time.rank == 1] == [0]
    assert row[299].difference.verdict == "slower"
    assert runs.total() < 300 * 5


@pytest.mark.parametrize(
    "after", [{"kept": 1e5, "a": 6e4, "b": 8e4}, {"kept": 1e5, "whole": 9e4, "reduce": 5e4}]
)
def test_a_kernel_that_was_split_is_caught_by_the_total(after):
    (total, *_), _ = run_trial([{"kept": 1e5, "whole": 1e5}, after], 1)
    found = total[1].difference
    assert (total[1].name, found.verdict, round(found.ratio, 1)) == (TOTAL, "slower", 1.2)


def test_a_kernel_that_an_edited_benchmark_adds_is_compared_with_nothing():
    rows, _ = run_trial([{"kept": 1e5}, {"kept": 1e5, "new": 1e5}], 1, is_edited=True)
    assert [(row[1].name, len(row)) for row in rows] == [("kept", 2), ("new", 1)]


def test_a_variant_with_a_second_kernel_is_ranked_by_both():
    sides = [{"k": 1e5}, {"k": 1.2e5}, {"k": 5e4, "reduce": 9e4}]
    (total, *_), _ = run_trial(sides, 1, ranks=True)
    assert [total[side].rank for side in range(3)] == [1, 2, 3]


@pytest.mark.parametrize(("counts", "names"), [([20] * 4, [TOTAL, "k"]), ([20, 21, 20, 19], ["k"])])
def test_more_launches_count_unless_the_benchmark_chooses_their_number_as_it_runs(counts, names):
    origins = (Origin(variants=("a",)), Origin(variants=("b",)))
    trial = Trial(TrialTerms(origins=origins, seconds=8))
    for count in counts:
        for side in trial.next_round(0):
            trial.add(side, Run({Subject("k", SHAPE): Sample.of([1e5] * (count if side else 10))}))
    assert [row[1].name for row in trial.results()] == names
