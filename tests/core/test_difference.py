import pytest
from hypothesis import given
from hypothesis import strategies as st

from cukiln.core.checks.difference import SHOWN_LINES, compare


def header(nvcc="11.8.89", isa="7.8", code="add.f32"):
    lines = [
        f"// Compiler Build ID: CL-{nvcc.replace('.', '')}",
        f"// Cuda compilation tools, release {nvcc[:4]}, V{nvcc}",
        f".version {isa}",
        ".target sm_37",
        *(f"mov.u32 %r{n}, 0;" for n in range(9)),
        f"{code} %f1, %f1, %f2;",
    ]
    return "".join(f'  "{line}\\n"\n' for line in lines).encode()


def test_a_changed_banner_is_told_from_changed_code():
    older = header("11.4.152", "7.4")
    banner = compare(older, header())
    assert (banner.kind, banner.compilers) == ("banner", ("11.4.152", "11.8.89"))
    assert '+  ".version 7.8' in banner.detail
    both = compare(older, header(code="sub.f32"))
    assert (both.kind, both.compilers) == ("code", banner.compilers)
    assert "@@ -12,3 +12,3 @@" in both.detail
    assert '-  "add.f32' in both.detail
    assert '+  "sub.f32' in both.detail
    assert ".version" not in both.detail


def test_another_target_is_changed_code():
    assert compare(header(), header().replace(b"sm_37", b"sm_50")).kind == "code"


@pytest.mark.parametrize("saved", [header().replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + header()])
def test_a_file_that_an_editor_saved_is_not_called_changed_code(saved):
    assert compare(saved, header()).kind == "line-endings"


@given(st.binary(), st.binary(), st.binary())
def test_binary_files_are_told_by_their_first_differing_byte(start, old, new):
    found = compare(start + b"\0" + old, start + b"\1" + new)
    assert found.kind == "bytes"
    assert f"at byte {len(start):,};" in found.detail


def test_a_long_diff_is_cut_and_starts_at_the_first_change():
    old = [b"line %d" % n for n in range(100_000)]
    new = old[:50_000] + [line + b"x" * 1000 for line in old[50_000:]]
    lines = compare(b"\n".join(old), b"\n".join(new)).detail.splitlines()
    assert "-line 50000" in lines
    assert len(lines) <= SHOWN_LINES + 3
