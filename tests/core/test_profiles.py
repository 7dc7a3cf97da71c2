import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cukiln.core.profile.critical_path import critical_path
from cukiln.core.profile.occupancy import evenly, idle_seconds, lulls, occupancy
from cukiln.core.profile.time_trace import Sum, sum_up
from cukiln.core.profile.trace import trace_events
from cukiln.core.profile.units import Unit, arch_of

KINDS = ("compile", "host-compile", "link", "test", "generate", "tool")


def unit(name, start, end, kind="compile", **fields):
    return Unit(name, kind, fields.pop("variant", "v"), start, end, start, **fields)


@st.composite
def builds(draw):
    units = []
    for n in range(draw(st.integers(1, 12))):
        start = draw(st.integers(0, 40))
        earlier = [each.name for each in units if each.end <= start]
        needs = draw(st.lists(st.sampled_from(earlier), max_size=2)) if earlier else []
        end, kind = start + draw(st.integers(1, 20)), draw(st.sampled_from(KINDS))
        units.append(unit(str(n), start, end, kind, needs=needs, peak_memory=n))
    return units


def names(units):
    return [each.name for each in units]


def test_waiting_for_a_slot_is_no_part_of_the_critical_path():
    units = [unit("a", 0, 5), unit("b", 5, 12), unit("c", 12, 13)]
    units += [unit("lib", 13, 14, "link", needs=["a", "b", "c"])]
    units += [unit("t1", 14, 16, "test"), unit("t2", 16, 19, "test")]
    assert names(critical_path(units)) == ["b", "lib", "t2"]


def test_a_driver_stands_for_its_own_chain_and_no_other_variant_holds_it_up():
    parts = [
        unit("configure", 2, 4, "configure"),
        unit("a.o", 4, 10),
        unit("b.o", 4, 6),
        unit("app", 10, 11, "host-link", follows_compiles=True),
    ]
    for part in parts:
        part.driver = "make"
    outer = [unit("gen", 0, 1, "generate"), unit("other", 0, 2, "generate", variant="w")]
    path = critical_path([*outer, unit("make", 2, 12, "driver"), *parts])
    assert names(path) == ["gen", "configure", "a.o", "app"]


@given(builds())
def test_the_critical_path_is_in_order_and_no_known_chain_is_longer(units):
    path, longest = critical_path(units), {}
    for each in units:
        longest[each.name] = each.seconds + max((longest[n] for n in each.needs), default=0)
    assert all(before.end <= after.start for before, after in pairwise(path))
    assert sum(each.seconds for each in path) >= max(longest.values())


@given(builds())
def test_busy_and_idle_time_add_up(units):
    stretches, work = occupancy(units, 70), sum(each.seconds for each in units)
    assert idle_seconds(stretches, 12) == pytest.approx(12 * 70 - work)
    assert sum(each.busy * each.seconds for each in evenly(stretches, 9)) == pytest.approx(work)
    at_starts = ([u.peak_memory for u in units if u.start <= at.start < u.end] for at in units)
    assert max(each.memory for each in stretches) == max(map(sum, at_starts))


def test_a_straggler_is_a_lull():
    stretches = occupancy([unit("long", 1, 10), unit("a", 1, 3), unit("b", 1, 3)], 10)
    assert [each[:3] for each in lulls(stretches, 4)] == [(3, 10, 1), (0, 1, 0)]


@given(builds())
def test_no_slices_of_a_trace_overlap_on_a_thread(units):
    events = trace_events(units, critical_path(units), occupancy(units, 70))
    slices = sorted((e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X")
    assert len(slices) == len(units) + len(critical_path(units))
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] for a, b in pairwise(slices))


def test_a_phases_arch_is_one_of_its_units():
    both = unit("k", 0, 1, archs=("sm_80", "compute_80", "sm_90a", "compute_120"))
    found = [arch_of(both, target) for target in ("80", "90", "90a", "120", "52", "")]
    assert found == ["sm_80", "sm_90a", "sm_90a", "compute_120", "", ""]


def test_a_time_trace_counts_nested_time_once():
    header, template = "Processing Header File", "Instantiating Template Class"
    rows = [
        (1, 0, 100, "Front-End", ""),
        (1, 0, 50, header, "/src/x/../a.h"),
        (1, 10, 30, header, "/src/b.h"),
        (1, 50, 40, template, "fib [fib<2>]"),
        (1, 60, 20, template, "fib [fib<1>]"),
        (2, 5, 10, header, "/src/a.h"),
    ]
    events = [
        {"ph": "X", "pid": pid, "ts": at, "dur": length, "name": name, "args": {"detail": detail}}
        for pid, at, length, name, detail in rows
    ]
    sums = sum_up(json.dumps({"traceEvents": [*events[::-1], {}]}).encode())
    assert sums.headers == {"a.h": Sum(2, 60, 30), "b.h": Sum(1, 30, 30)}
    assert sums.templates == {"fib": Sum(2, 40, 40)}
    assert sums.phases["Front-End"] == Sum(1, 100, 100)
    with pytest.raises(ValueError, match="unknown form"):
        sum_up(b'{"traceEvents": [{"ph": "X"}]}')
