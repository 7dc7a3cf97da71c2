import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.workshop import bench_in

from cukiln.binaries import archive
from cukiln.binaries.archs import archs_and_whether_empty
from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.images import images_in, kind_of
from cukiln.binaries.names import demangled
from cukiln.binaries.ptxas_log import read_log
from cukiln.binaries.runs_on import Machine, runs_on
from cukiln.core.kernels.spelling import identity, short_name
from cukiln.core.problems import RefusedError

ALL = {"sm_80", "compute_80", "sm_90a"}
FILES = {
    "sm_80.cubin": ("cubin", {"sm_80"}),
    "sm_90a.cubin": ("cubin", {"sm_90a"}),
    "sm_100f.cubin": ("cubin", {"sm_100f"}),
    "relocatable.cubin": ("cubin", {"sm_90"}),
    "sm_80.ptx": ("ptx", {"compute_80"}),
    "speed.fatbin": ("fatbin", {"sm_80", "compute_80"}),
    "size.fatbin": ("fatbin", {"sm_80", "compute_80"}),
    "varied.o": ("object", ALL),
    "embedded.o": ("object", {"sm_80", "sm_90a"}),
    "libvaried.a": ("archive", ALL),
    "libvaried.so": ("library", ALL),
    "program": ("program", ALL),
}


def archs_in(content):
    return archs_and_whether_empty(content)[0]


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_its_archs_and_kernels(made, name):
    assert (kind_of(made[name]), archs_in(made[name])) == FILES[name]
    counts = {len(image.module().kernels) for image in images_in(made[name])}
    assert counts - {0} == {3}


def test_a_file_with_no_cuda_code_has_no_archs(made):
    for content in (made["main.o"], made["usage.txt"], b"", b"\x7fELF", made["varied.o"][:900]):
        assert archs_in(content) == set()


def test_compressed_images_come_back_as_they_went_in(made):
    images = [images_in(made[name])[0] for name in ("speed.fatbin", "size.fatbin")]
    assert [image.entry.compression for image in images] == ["lz4", "zstd"]
    assert [image.content() for image in images] == [made["sm_80.cubin"]] * 2


def test_members_keep_their_long_names_and_their_bytes(made):
    found = [(member.name, member.content) for member in archive.members(made["libvaried.a"])]
    assert found == [("main.o", made["main.o"]), ("a_member_with_a_long_name.o", made["varied.o"])]


def test_figures_equal_those_of_cuobjdump_and_ptxas(made):
    cubins = [image for image in images_in(made["varied.o"]) if image.kind == "cubin"]
    usage = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) (.*)", made["usage.txt"].decode())
    assert sorted(
        (k.symbol, k.registers, k.stack_bytes, k.constant_bytes)
        for i in cubins
        for k in i.module().kernels
    ) == sorted(
        (name, int(registers), int(stack), sum(map(int, re.findall(r"\]:(\d+)", rest))))
        for name, registers, stack, rest in usage
    )
    said = re.findall(
        r"entry function '(\w+)' for '(\w+)'.*?used (\d+) barriers([^\n]*)",
        made["ptxas.txt"].decode(),
        re.DOTALL,
    )
    assert {
        (k.symbol, str(i.arch), k.barriers, k.shared_bytes)
        for i in cubins
        for k in i.module().kernels
    } == {
        (name, arch, int(barriers), sum(map(int, re.findall(r"(\d+) bytes smem", rest))))
        for name, arch, barriers, rest in said
    }


@settings(max_examples=250)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(made, data):
    content = bytearray(made[data.draw(st.sampled_from(sorted(FILES)))])
    marks = [found.start() for found in re.finditer(rb"\x7fELF|\x50\xed\x55\xba|`\n", content)]
    # Headers and tables are where a changed byte misleads a reader.
    near_header = st.builds(int.__add__, st.sampled_from([0, *marks]), st.integers(0, 160))
    in_tables = st.integers(max(len(content) - 2500, 0), len(content))
    places = near_header | in_tables | st.integers(0, len(content))
    values = st.binary(min_size=1, max_size=8) | st.sampled_from([b"\xff" * 8, bytes(8)])
    for place, value in data.draw(st.lists(st.tuples(places, values), min_size=1, max_size=6)):
        content[place : place + len(value)] = value
    assert all(re.fullmatch(r"(sm|compute)_\d+[af]?", arch) for arch in archs_in(bytes(content)))
    with suppress(RefusedError):
        assert runs_on(bytes(content), Machine("9.0", "535", "2.28")).will_run is not None


@given(data=st.data())
def test_a_binary_that_is_cut_short_is_said_to_be(made, data):
    content = made[data.draw(st.sampled_from(sorted(FILES.keys() - {"sm_80.ptx"})))]
    with pytest.raises(DamagedError, match="cut short"):
        runs_on(content[: data.draw(st.integers(9, len(content) - 2))], Machine())


def test_ptx_that_ends_inside_a_kernel_is_said_to_be_cut_short(made):
    text = made["sm_80.ptx"]
    with pytest.raises(DamagedError):
        images_in(text[: text.rindex(b"ret;")])


def test_names_are_demangled_whatever_their_length_or_linkage():
    long = "_Z1kI" + "N3foo3BarIiLi3EEE" * 100 + "EvPf"
    static = "__nv_static_25__f06e8dd7_4_a_cu_2f1254c8__Z4statPd"
    names = demangled([long, static, "plain", "_Znonsense"])
    assert short_name(names[long]) == f"k<{', '.join(['foo::Bar<int, 3>'] * 100)} >"
    assert [names[s] for s in (static, "plain", "_Znonsense")] == [
        "stat(double*)",
        "plain",
        "_Znonsense",
    ]
    assert identity("cub::CUB_300001_SM_800::k()") == identity("cub::CUB_300001_SM_800_900::k()")


def test_a_symbol_that_expands_without_end_costs_only_its_own_name():
    doubling = "".join(f"S_IS{n}_S{n}_E" for n in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
    huge = f"_Z1a4pairIiiE{doubling}"
    assert demangled([huge, "_Z1bv"]) == {huge: huge, "_Z1bv": "b()"}


def test_a_performance_note_goes_to_the_kernel_and_arch_that_follow_it():
    def lines(arch):
        return (
            "ptxas info    : 0 bytes gmem\n"
            f"ptxas info    : Compiling entry function 'k' for '{arch}'\n"
            "ptxas info    : Function properties for k\n"
            "    8 bytes stack frame, 4 bytes spill stores, 12 bytes spill loads\n"
        )

    note = "ptxas info    : (C7510) Potential Performance Loss: serialized in the function 'k'\n"
    said = read_log(lines("sm_80") + note + lines("sm_90a"))
    assert said["sm_80", "k"].notes == []
    assert "C7510" in said["sm_90a", "k"].notes[0]
    assert (said["sm_90a", "k"].spill_stores, said["sm_90a", "k"].spill_loads) == (4, 12)


@pytest.mark.system
def test_cuda_12_files_are_read_and_their_ptx_outruns_driver_535(tmp_path):
    bench = bench_in(tmp_path, "cuda-12.9")
    bench.add("k.cu", "__global__ void k(int* a) { __shared__ int s[8]; s[*a] = 1; *a = s[1]; }")
    bench.output(
        "cd /out; nvcc -arch=compute_80 -ptx /src/k.cu; nvcc -arch=compute_80 -fatbin /src/k.cu;"
        "for arch in 80 90a 100a 100f; do ptxas -arch sm_$arch k.ptx -o sm_$arch; done"
    )
    for arch in ("sm_80", "sm_90a", "sm_100a", "sm_100f"):
        [image] = images_in((tmp_path / "out" / arch).read_bytes())
        assert (str(image.arch), image.module().toolkit) == (arch, (12, 9))
        assert image.module().kernels[0].shared_bytes == 32
    fatbin = (tmp_path / "out/k.fatbin").read_bytes()
    [problem] = runs_on(fatbin, Machine("9.0", "535")).problems
    assert "driver 575" in problem.message
    assert runs_on((tmp_path / "out/sm_80").read_bytes(), Machine("8.6", "535")).will_run
