"""Reads the JSON of Google Benchmark and of NVBench, which do their own timing."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cukiln.core.kernels.spelling import is_named
from cukiln.core.limits import MIB
from cukiln.core.timing.samples import Run, Sample, Subject, UnreadableTimesError, require_subjects

LARGEST_REPORTS = 256 * MIB
_SHORTEST, _LONGEST = 1e-6, 1e18
_NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
_NVBENCH_TIMES = ("nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean")
"""The first that a state has is taken."""
_REMEDY = "Have it write Google Benchmark's or NVBench's JSON, or leave `report` out."


def read_reports(reports: Mapping[str, bytes], patterns: Sequence[str] = ()) -> Run:
    """`reports` are by their paths."""
    times: dict[str, list[float]] = {}
    for path, content in reports.items():
        try:
            for name, nanoseconds in _cases(json.loads(content)["benchmarks"]):
                if not 0 <= nanoseconds < _LONGEST:
                    raise ValueError(f"{name[:200]} took {nanoseconds} ns")
                # An empty loop may take no time at all, and a ratio to zero is undefined.
                if nanoseconds > _SHORTEST:
                    times.setdefault(name.encode(errors="replace").decode(), []).append(nanoseconds)
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ) as error:
            reason = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            cause = f"Its report {path} cannot be read: {str(reason)[:300]}."
            raise UnreadableTimesError("bad-report", cause, _REMEDY) from error
    if not times:
        raise UnreadableTimesError(
            "no-cases", "Its report contains no times.", "Check the benchmark's filter."
        )
    chosen = [name for name in times if not patterns or is_named(patterns, name)]
    require_subjects(len(chosen), times)
    return Run({Subject(name): Sample.of(times[name]) for name in chosen})


def _cases(benchmarks: list[dict[str, Any]]) -> Iterator[tuple[str, float]]:
    repeated = {each.get("run_name") for each in benchmarks if not each.get("aggregate_name")}
    for each in benchmarks:
        if "states" in each:
            yield from _of_nvbench(each)
        elif each.get("error_occurred"):
            cause = f"Its case {each['name'][:200]} failed: {each.get('error_message', '')[:300]}"
            raise UnreadableTimesError("benchmark-failed", cause)
        elif not each.get("skipped"):
            aggregate, name = each.get("aggregate_name"), each.get("run_name", each["name"])
            # --benchmark_report_aggregates_only leaves the repetitions out.
            if not aggregate or (aggregate == "median" and name not in repeated):
                yield name, each["real_time"] * _NANOSECONDS[each["time_unit"]]


def _of_nvbench(benchmark: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for state in benchmark["states"] or ():
        summaries = {each["tag"]: each for each in state.get("summaries") or ()}
        tag = next(filter(summaries.__contains__, _NVBENCH_TIMES), None)
        if tag and not state.get("is_skipped"):
            seconds = {each["name"]: each["value"] for each in summaries[tag]["data"]}["value"]
            axes = state["name"].removeprefix("Device=0").strip()
            yield f"{benchmark['name']} {axes}".strip(), float(seconds) * _NANOSECONDS["s"]
