"""Random edits, after each of which the cached result must be plain nvcc's.

For a long run: DIFFERENTIAL=cuda-12.4,cuda-13.2:SEEDS:EDITS pytest -m system THIS_FILE
"""

import os
import random
from dataclasses import dataclass, field

import pytest
from support.service import TOOLCHAIN

SOURCE = """{top}#include "config.h"
#include <assert.h>
#ifdef LOCATION
#include <source_location>
#endif
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 0
#endif
#ifdef USE_CUB
#include <cub/util_namespace.cuh>
CUB_NAMESPACE_BEGIN
template <int> __global__ void in_cub() {{}}
template __global__ void in_cub<0>();
CUB_NAMESPACE_END
#endif
#ifndef TILE
#define TILE 1
#endif
#ifdef HOST_FIRST
#ifndef __CUDA_ARCH__
int defined_for_the_host_only() {{ return 0; }}
#endif
#endif
namespace {{ __device__ int hidden; }}
__global__ void k{seed}(int* out) {{
#ifndef NO_ASSERT
  assert(out);
#endif
#ifdef LOCATION
  out[2] = std::source_location::current().line();
#endif
  *out = CONFIG + OPTIONAL + TILE + hidden++; // {remark}
#ifdef LIST_ARCHS
  constexpr int archs[] = {{__CUDA_ARCH_LIST__}};
  out[1] = sizeof archs;
#endif
}}
#ifndef __CUDA_ARCH__
int host_only() {{ return {host}; }}
#endif
{bottom}"""
DEFINES = ["UNUSED", "TILE=2", "USE_CUB", "LIST_ARCHS", "HOST_FIRST", "NO_ASSERT", "LOCATION"]
OPTIONS = [[], [], ["-lineinfo"], ["-g"], ["-g", "-lineinfo"], ["-G"], ["-rdc=true"]]
OPTIONS += [["-t2", "-Xptxas=-v"]]
FOR_LOCATION = ["-std=c++20", "--expt-relaxed-constexpr"]
ARCHS = [["80"], ["80", "90"], ["90"], ["80", "90-virtual"], ["8.0+PTX", "90a"]]
OUTPUTS = [["cubin"], ["object"], ["object"], ["cubin", "object"], ["fatbin", "ptx"]]


@dataclass
class Project:
    chance: random.Random
    text: dict
    headers: dict = field(default_factory=lambda: {"late/config.h": "#define CONFIG 1\n"})
    defines: frozenset = frozenset()
    options: tuple = ()
    archs: tuple = ("80",)
    outputs: tuple = ("object",)

    def edit(self):
        pick, number = self.chance.choice, self.chance.randrange(4)
        kind = pick(
            [
                *("host", "remark", "top", "top", "bottom"),
                *("header", "shadow", "optional", "unrelated"),
                *("defines", "defines", "options", "options", "archs", "outputs"),
            ]
        )
        if kind in ("host", "remark"):
            self.text[kind] = "1" * (number + 1)
        elif kind in ("top", "bottom"):
            self.text[kind] = "// a comment\n" * number
        elif kind == "header":
            self.headers["late/config.h"] = f"#define CONFIG {number}\n"
        elif kind == "shadow":
            self.toggle(pick(["early/config.h", "config.h"]), f"#define CONFIG {number + 10}\n")
        elif kind == "optional":
            self.toggle(
                pick(["early/optional.h", "optional.h"]), f"#define OPTIONAL {number + 1}\n"
            )
        elif kind == "unrelated":
            self.toggle("late/other.h", "")
        elif kind == "defines":
            self.defines ^= {pick(DEFINES)}
        else:
            setattr(
                self, kind, pick({"options": OPTIONS, "archs": ARCHS, "outputs": OUTPUTS}[kind])
            )
        return kind

    def toggle(self, path, text):
        if self.headers.pop(path, None) is None:
            self.headers[path] = text

    def request(self):
        table = {"sources": "k.cu", "include": ["early", "late"]}
        options = [*self.options, *(FOR_LOCATION if "LOCATION" in self.defines else ())]
        return {
            "files": {"k.cu": SOURCE.format(**self.text), **self.headers},
            "recipe": {"kernels": {"k": table | {"nvcc": options, "outputs": self.outputs}}},
            "archs": self.archs,
            "flags": sorted(self.defines),
        }


def sequences():
    toolchains, seeds, edits = os.environ.get("DIFFERENTIAL", f"{TOOLCHAIN}:2:10").split(":")
    yield TOOLCHAIN, 0, 5
    for toolchain in toolchains.split(","):
        for seed in range(1, int(seeds) + 1):
            yield pytest.param(toolchain, seed, int(edits), marks=pytest.mark.system)


@pytest.mark.parametrize(("toolchain", "seed", "edits"), list(sequences()))
def test_every_cached_result_is_plain_nvccs(service, toolchain, seed, edits):
    text = {"seed": seed, "top": "", "bottom": "", "remark": "", "host": "0"}
    project = Project(random.Random(f"{toolchain} {seed}"), text)
    done, distinct = [], set()
    for _ in range(edits):
        request = project.request() | {"toolchain": toolchain}
        plain = service.submit(**request, no_cache=True)
        cached = service.build(**request)
        expected = service.hashes(service.finish(plain))
        assert service.hashes(cached) == expected, (done, request)
        assert cached["plain_steps"] == 0, service.steps(cached)
        distinct.add(tuple(expected.values()))
        done += [project.edit() for _ in range(project.chance.randint(1, 2))]
    assert len(distinct) > 1


@pytest.mark.system
@pytest.mark.parametrize(
    "toolchain", os.environ.get("DIFFERENTIAL", TOOLCHAIN).split(":")[0].split(",")
)
@pytest.mark.parametrize(
    ("defines", "options", "moves_bytes"),
    [
        ({"NO_ASSERT"}, (), False),
        (set(), (), True),
        ({"NO_ASSERT"}, ("-g",), True),
        ({"NO_ASSERT"}, ("-lineinfo",), True),
        ({"NO_ASSERT", "LOCATION"}, (), True),
    ],
    ids=["nothing", "assert", "g", "lineinfo", "source_location"],
)
def test_moved_lines_give_plain_nvccs_bytes(service, toolchain, defines, options, moves_bytes):
    text = {"seed": "moved", "top": "", "bottom": "", "remark": "", "host": "0"}
    project = Project(random.Random(0), text, defines=frozenset(defines), options=options)
    before = service.build(**project.request(), toolchain=toolchain)
    text["top"] = "// a comment\n" * 3
    request = project.request() | {"toolchain": toolchain}
    plain, cached = service.submit(**request, no_cache=True), service.build(**request)
    assert service.hashes(cached) == service.hashes(service.finish(plain))
    assert (service.hashes(cached) != service.hashes(before)) == moves_bytes
    (step,) = service.steps(cached).values()
    assert ("line-blind" in step["shortcuts"]) != moves_bytes


SIDE_FILES = """
mkdir -p made/kept
nvcc -arch=sm_80 -I 'my headers' -isystem system -MD -MT 'a target' -MF made/a.d -c k.cu -o made/a.o
nvcc -arch=sm_80 -I 'my headers' -isystem system -MMD -lineinfo -c ./k.cu -o made/b.o
nvcc -gencode=arch=compute_80,code=sm_80 -optf more --keep --keep-dir made/kept -c k.cu -o made/c.o
nvcc -arch=sm_80 -MD -c host.cpp -o made/host.o
"""


@pytest.mark.system
@pytest.mark.parametrize(
    "toolchain", os.environ.get("DIFFERENTIAL", TOOLCHAIN).split(":")[0].split(",")
)
def test_depfiles_and_kept_files_are_plain_nvccs_too(service, toolchain):
    files = {
        "k.cu": '#include "a#b.h"\n#include <s.h>\n__global__ void side() {}\n#line 7 "other.cu"\n',
        "host.cpp": "#include <stddef.h>\nsize_t zero;\n",
        "my headers/a#b.h": "",
        "system/s.h": "",
        "more": '-I"my headers" -isystem system',
    }
    command = {"run": ["sh", "-ec", SIDE_FILES], "artifacts": ["made"]}
    request = {"recipe": {"command": command}, "toolchain": toolchain}
    expected = service.hashes(service.build(files, no_cache=True, **request))
    assert len(expected) > 15
    for edit in ({}, {"k.cu": files["k.cu"] + "// This leaves the preprocessed text alone.\n"}):
        build = service.build(files | edit, **request)
        assert build["plain_steps"] == 0, service.steps(build)
        # Line info holds the source's size.
        differing = {path for path, _ in service.hashes(build).items() ^ expected.items()}
        assert [path.rpartition("/")[2] for path in differing] == (["b.o"] if edit else [])
    assert any(step["reuse"] == "steps" for step in service.steps(build).values())


@pytest.mark.system
@pytest.mark.parametrize(
    "toolchain", os.environ.get("DIFFERENTIAL", TOOLCHAIN).split(":")[0].split(",")
)
def test_a_command_with_threads_and_several_archs_is_cached(service, toolchain):
    text = {"seed": "threads", "top": "", "bottom": "", "remark": "", "host": "0"}
    # The two passes then give the module different ids, so the order of the steps counts.
    project = Project(random.Random(0), text, defines=frozenset({"HOST_FIRST"}))
    project.options, project.archs = ("--threads", "2"), ("80", "90")
    project.outputs = ("object", "fatbin")
    request = project.request() | {"toolchain": toolchain}
    plain, cached = service.submit(**request, no_cache=True), service.build(**request)
    assert cached["plain_steps"] == 0, service.steps(cached)
    assert service.hashes(cached) == service.hashes(service.finish(plain))


@pytest.mark.system
@pytest.mark.parametrize(
    "toolchain", os.environ.get("DIFFERENTIAL", TOOLCHAIN).split(":")[0].split(",")
)
def test_ptx_with_debug_info_is_cached(service, toolchain):
    text = {"seed": "debug", "top": "", "bottom": "", "remark": "", "host": "0"}
    project = Project(random.Random(0), text, options=("-G",), outputs=("ptx",))
    for defines, reuse in (((), None), (("UNUSED",), "steps")):
        project.defines = frozenset(defines)
        request = project.request() | {"toolchain": toolchain}
        cached = service.build(**request)
        assert service.hashes(cached) == service.hashes(service.build(**request, no_cache=True))
        (step,) = service.steps(cached).values()
        assert (cached["plain_steps"], step["reuse"]) == (0, reuse)
