"""How a host call is read, how far a build tool says it is, and how long a build has left."""

import pytest

from cukiln.core.compilers import gcc
from cukiln.core.compilers.gcc_parts import parts_of
from cukiln.core.drivers.timetable import SoFar, Timed, Timetable, seconds_left
from cukiln.core.drivers.tool_count import last_count


def parsed(line, program="gcc", folder="/src"):
    files = {"/src/more": "-c 'a b.c' @last", "/src/last": "-oa.o", "/src/loop": "@loop"}
    return gcc.parse(program, line.split(), folder, files.get)


@pytest.mark.parametrize(
    ("line", "sources", "output", "links"),
    [
        ("-I inc.c -MF x.c -c a.c -o a.o", ["a.c"], "a.o", False),
        ("@more", ["a b.c"], "a.o", False),
        ("a.o b.cpp c.h -lm --output=app", ["b.cpp"], "app", True),
        ("-x cuda k.txt -x none a.o", ["k.txt"], None, True),
        ("-xc++-header all.txt", ["all.txt"], None, False),
        ("-MM a.c", ["a.c"], None, False),
    ],
)
def test_a_call_is_read(line, sources, output, links):
    call = parsed(line)
    assert (call.sources, call.output, call.links, call.is_work) == (sources, output, links, True)


@pytest.mark.parametrize(
    "line",
    ["--version a.c", "-v", "-xc -c -", "-c a.c -o /dev/null", "-c conftest.c", "@loop", "@absent"],
)
def test_questions_probes_and_streams_are_left_alone(line):
    assert not parsed(line).is_work


def test_a_call_that_compiles_and_links_is_split_with_its_order_kept():
    first, second, link = parts_of(parsed("-I i.c a.c b.o -o bin/app x/a.c -l m -O2 -Wl,-z,now"))
    assert first[:-1] == ["-I", "i.c", "-O2", "-c", "a.c", "-o"]
    assert second[:-1] == ["-I", "i.c", "-O2", "-c", "x/a.c", "-o"]
    one, other = first[-1], second[-1]
    assert one != other
    assert one.startswith("bin/.a.c.")
    assert " ".join(link) == f"-I i.c {one} b.o -o bin/app {other} -l m -O2 -Wl,-z,now"


@pytest.mark.parametrize(
    "words",
    [
        *("-c", "-MD", "-Wp,-MD,d", "-Wa,-al=l", "-flto", "--coverage", "-gsplit-dwarf"),
        *("-save-temps", "-fstack-usage", "-xc++", "b.S", "b.ld", "-Wl,-s,-T,b.ld", "-T b.ld"),
        *("-Wl,b.ld", "-Wl,--dT=b.ld", "-Wl,-z,now,b.ld"),
    ],
)
def test_a_call_stays_whole_if_an_objects_name_could_matter(words):
    assert parts_of(parsed(f"{words} a.c -o app")) == []


@pytest.mark.parametrize(
    ("program", "line", "is_plain"),
    [
        ("gcc", "-c a.c -fplugin=./p.so", True),
        ("gcc", "a.o -Wl,-plugin,p.so", True),
        ("gcc", "-c a.c -ftime-report", True),
        ("gcc", "a.h", False),
        ("clang-18", "a.h", True),
        ("clang-18", "-c -Xclang -emit-pch a.cxx", True),
        ("clang-18", "a.h -Xclang -fno-pch-timestamp", False),
        ("gcc", "-c a.c -flto --coverage -march=native", False),
    ],
)
def test_what_a_trace_cannot_show_runs_plainly(program, line, is_plain):
    assert (parsed(line, program).why_plain() is not None) == is_plain


@pytest.mark.parametrize(
    ("output", "count"),
    [
        (b"[1/98] a\n[2/98] b\nwarning: x[3/4] \n", (2, 98, False)),
        (b"[ 42%] Building\n", (42, 100, True)),
        (b"[1,003 / 2,098] Compiling\n", (1003, 2098, False)),
        (b"[12/30] a\n[30/12] a date\n", (12, 30, False)),
        (b"gcc -c a.c\n", None),
    ],
)
def test_the_tools_own_count_is_read(output, count):
    assert last_count(output) == count


def table(*seconds, **more):
    calls = {str(n): Timed(seconds=each) for n, each in enumerate(seconds)}
    return Timetable(calls=calls, **{"is_whole": True} | more)


@pytest.mark.parametrize(
    ("last", "now", "left"),
    [
        # All is compiled anew, so the calls to come count in full.
        (table(*[60] * 10), SoFar(["1", "2"], [], {"0": 60}, 80, 0), 260),
        (table(100, 10, other_seconds=5), SoFar(["0"], ["1"], {}, 30, 2), 73),
        # Those to come may or may not be reused.
        (table(*[60] * 10), SoFar(["1"], ["0"], {}, 1, 0), None),
        (table(*[60] * 10), SoFar(["0", "1"], [], {}, 1, 0), None),
        (table(10), SoFar(["0", "new"], [], {}, 1, 0), None),
        (table(10, is_whole=False), SoFar(["0"], [], {}, 1, 0), None),
        (table(10), SoFar(["0"], [], {}, 11, 0), None),
    ],
)
def test_the_time_left_is_known_or_not_given(last, now, left):
    assert seconds_left(last, now, slots=2) == left


def test_looking_ahead_needs_a_compile_that_stands_out():
    assert table(1, 1, 1, 1, 9).rewards_looking_ahead(4)
    assert not table(1, 1, 1, 9).rewards_looking_ahead(4)
    assert not table(9, 9, 9, 9, 9).rewards_looking_ahead(4)
    assert not table(1, 1, 1, 1, 9, runs_in_order=1).rewards_looking_ahead(4)


@pytest.mark.parametrize("rest", ["-o a.c", "-o", "-o app -I", "-o -d/app", "a.h"])
def test_a_call_with_an_odd_output_or_a_missing_value_stays_whole(rest):
    assert parts_of(parsed(f"a.c {rest}")) == []
