"""The timer's files, benchmarks' own reports, and which kernel is compared with which."""

import json

import pytest

from cukiln.binaries.names import demangled
from cukiln.core.timing.pairing import match
from cukiln.core.timing.reports import read_reports
from cukiln.core.timing.samples import Shape, Subject, UnreadableTimesError, read_launches

FIRST = """K _Z4spinPfi
0 1056x1x1 256x1x1 0 16 2000 104289
K _Z4tinyPf
1 1x1x1 1x1x1 0 16 3000 928
0 1056x1x1 256x1x1 0 16 4000 103650
0 4x2x1 32x1x1 49152 16 5000 2016
0 1056x1x1 256x1x1 0 16 6000 10"""
SECOND = "K _Z4tinyPf\n0 1x1x1 1x1x1 0 16 1000 864\n7 1x1x1 1x1x1 0 16 1000 864\n"


def launches(*texts, patterns=()):
    return read_launches([text.splitlines(keepends=True) for text in texts], demangled, patterns)


def times(run):
    return {f"{key.name}{key.shape or ''}": each.nanoseconds for key, each in run.samples.items()}


def refusal(read, *arguments, **options):
    with pytest.raises(UnreadableTimesError) as raised:
        read(*arguments, **options)
    return raised.value


def test_launches_are_grouped_by_kernel_and_shape_across_processes_in_order():
    assert list(times(launches(FIRST, SECOND)).items()) == [
        ("tiny(float*)<<<1, 1>>>", 896),
        ("spin(float*, int)<<<1056, 256>>>", 103969.5),
        ("spin(float*, int)<<<(4, 2, 1), 32, 49152>>>", 2016),
    ]


def test_patterns_choose_kernels_and_a_miss_names_what_ran():
    assert len(launches(FIRST, patterns=["spin"]).samples) == 2
    assert "tiny(float*)" in refusal(launches, FIRST, patterns=["other"]).remedy
    assert refusal(launches, "", "K k\n").code == "no-launch"


def test_the_tick_is_read_from_the_times():
    coarse = "K k\n" + "".join(f"0 1x1x1 1x1x1 0 8 1 {t}\n" for t in (2048, 3071, 102403))
    assert (launches(FIRST).tick, launches(coarse).tick) == (32, 1024)


def google(*cases):
    return {"r.json": json.dumps({"benchmarks": [{"time_unit": "us"} | c for c in cases]}).encode()}


def test_google_benchmarks_repetitions_count_and_their_aggregates_only_without_them():
    def aggregate(name, kind, time):
        return {
            "name": f"{name}_{kind}",
            "run_name": name,
            "aggregate_name": kind,
            "real_time": time,
        }

    report = google(
        *({"name": "a/8", "run_name": "a/8", "real_time": time} for time in (1, 3)),
        *(aggregate(name, kind, 7) for name in ("a/8", "b") for kind in ("mean", "median", "cv")),
        {"name": "c", "real_time": 2, "time_unit": "ms", "counter": float("nan")},
        {"name": "d", "skipped": True, "real_time": 0},
        {"name": "a_BigO", "run_name": "a", "aggregate_name": "BigO"},
    )
    assert times(read_reports(report)) == {"a/8": 2000, "b": 7000, "c": 2e6}


def test_nvbench_gives_each_states_cold_gpu_time_or_else_its_batch_time():
    def state(name, **means):
        summaries = [
            {"tag": f"nv/{kind}/time/gpu/mean", "data": [{"name": "value", "value": value}]}
            for kind, value in means.items()
        ]
        return {"name": name, "summaries": summaries or None, "is_skipped": not means}

    states = [state("Device=0 N=2^8", batch="1e-3", cold="2e-3"), state("Device=0", batch="1e-6")]
    document = {"benchmarks": [{"name": "copy", "states": [*states, state("Device=0 N=1")]}]}
    report = {"r.json": json.dumps(document).encode("utf-8-sig")}
    assert times(read_reports(report)) == {"copy N=2^8": 2e6, "copy": 1000}


@pytest.mark.parametrize(
    ("report", "code"),
    [
        ({"r.json": b""}, "bad-report"),
        ({"r.json": b"[1]"}, "bad-report"),
        ({"r.json": b"[" * 100_000}, "bad-report"),
        ({"r.json": b'{"benchmarks": [1]}'}, "bad-report"),
        (google({"name": "a", "real_time": "fast"}), "bad-report"),
        (google({"name": "a", "real_time": float("inf")}), "bad-report"),
        (google({"name": "a", "real_time": 1e305}), "bad-report"),
        (google({"name": "a", "real_time": -1}), "bad-report"),
        (google({"name": "a", "real_time": 1, "time_unit": "weeks"}), "bad-report"),
        (google({"name": "a", "error_occurred": True}), "benchmark-failed"),
        (google(), "no-cases"),
    ],
)
def test_a_report_that_cannot_be_trusted_is_refused(report, code):
    assert refusal(read_reports, report).code == code


def launch(name, blocks, threads=256):
    return Subject(name, Shape((blocks, 1, 1), (threads, 1, 1), 0))


def pairs(before, after, is_edited=False):
    return [(row.get(0), row.get(1)) for row in match({0: before, 1: after}, is_edited)]


def test_the_same_launches_pair_whatever_their_order():
    a, b = launch("k()", 1), launch("k()", 2)
    assert pairs([a, b], [b, a]) == [(a, a), (b, b)]


def test_a_retuned_kernel_pairs_by_order_and_not_by_a_shape_that_happens_to_be_equal():
    for old, new in (("void k<64>()", "void k<32>()"), ("k()", "k()")):
        before, after = [launch(old, 16), launch(old, 32)], [launch(new, 32), launch(new, 64)]
        assert pairs(before, after) == list(zip(before, after, strict=True))


def test_an_edited_benchmarks_equal_shapes_pair():
    a, b, c = (launch("k()", blocks) for blocks in (1, 2, 4))
    assert pairs([b, c], [a, b], is_edited=True) == [(b, b), (c, None), (None, a)]


def test_an_added_size_leaves_the_others_paired_by_shape():
    a, b, c = (launch("k()", blocks) for blocks in (1, 2, 3))
    assert pairs([a, c], [a, b, c]) == [(a, a), (c, c), (None, b)]


def test_cases_of_a_report_pair_only_by_their_whole_names():
    a, b = Subject("sort<int>"), Subject("sort<float>")
    assert pairs([a], [b]) == [(a, None), (None, b)]
