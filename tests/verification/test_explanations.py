"""Differences between real outputs of nvcc, and between damaged copies of them."""

import random

import pytest

from cukiln.binaries import archive
from cukiln.core.sources.tree import Entry
from cukiln.proof.comparing import MOST_EXPLAINED, Side, compare
from cukiln.proof.explaining import explain

RECIPE = """
[kernels.k]
sources = ["k.cu"]
nvcc = ["-lineinfo"]
outputs = ["cubin", "ptx", "archive"]
"""
SOURCE = """#line 1 "/home/FOLDER/k.cu"
template <int N> __global__ void scale(float* out) { *out = N * 2.0f; }
template __global__ void scale<64>(float*);
const char* stamp() { return "built on Monday"; }
"""


@pytest.fixture(scope="module")
def made(service):
    build = service.build({"cukiln.toml": RECIPE, "k.cu": SOURCE})
    return {path.rpartition(".")[2]: service.read(build, path) for path in service.hashes(build)}


def changed(content, old, new):
    assert old in content
    return explain(content, content.replace(old, new))


def test_another_path_in_the_line_table_is_not_other_code(made):
    (line,) = changed(made["cubin"], b"/home/FOLDER", b"/home/others")
    assert line.startswith("sm_80, section .debug_line: same machine code, another embedded path")
    assert "'/home/others'" in line


def test_a_host_string_is_quoted_with_its_member_and_section(made):
    (line,) = changed(made["a"], b"Monday", b"Friday")
    assert line.startswith(f"member {archive.members(made['a'])[0].name}, section .rodata")
    assert line.endswith("another text: 'built on Monday', and now 'built on Friday'")


def test_a_member_that_only_has_another_time_is_said_to(made):
    header = archive.members(made["a"])[0].header
    (line,) = changed(made["a"], header, header[:16] + b"1700000000  " + header[28:])
    assert "same bytes, another time, owner or mode" in line


def test_ptx_is_traced_to_the_demangled_kernel_and_its_line(made):
    (line,) = changed(made["ptx"], b"1124073472", b"1124073473")
    assert line.startswith("kernel void scale<64>(float*): other PTX")
    assert "1124073473" in line


def test_text_is_quoted_at_its_first_differing_line():
    assert explain(b"a\nbuilt 1\nz\n", b"a\nbuilt 2\ny\n") == [
        "line 2 was 'built 1', and is now 'built 2'"
    ]


def test_any_damage_gets_an_explanation(made):
    chance = random.Random(3)
    for kind in ("cubin", "ptx", "a") * 8:
        content, at = made[kind], chance.randrange(len(made[kind]))
        flipped = content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :]
        assert explain(content, flipped)
        assert explain(content, content[:at])


def test_every_difference_is_listed_and_only_the_first_are_read():
    names = [f"{n:03}" for n in range(MOST_EXPLAINED + 5)]
    one = Side({name: Entry("file", "1", 1) for name in [*names, "gone"]}, lambda path: b"1")
    other = Side({name: Entry("file", "2", 1) for name in names}, lambda path: b"2")
    *common, gone = compare(one, other)
    assert [bool(each.explanation) for each in common] == [True] * MOST_EXPLAINED + [False] * 5
    assert (gone.rebuilt, gone.explanation) == (None, ["only the original has it"])
