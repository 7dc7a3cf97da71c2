"""Which lines of a log are shown, which compiles are blamed, and which libraries are seen."""

import pytest

from cukiln.core.diagnosis.excerpts import excerpt, lines_of
from cukiln.core.diagnosis.missing import needs_in_log
from cukiln.core.diagnosis.probes import find_blamed
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.toolchains.libraries import Need

PROBE = ["probe.cu(1): error: nonsense"]
PYTHON = ["  Traceback (most recent call last):", *["    File ..."] * 60]


@pytest.mark.parametrize(
    ("lines", "shown"),
    [
        (
            ["error: subprocess-exited-with-error", "  /src/ops.cpp:7:10: error: no", *PYTHON],
            ["  ops.cpp:7:10: error: no"],
        ),
        (
            ["error: subprocess-exited-with-error", *PYTHON, "  OSError: x", "  [end of output]"],
            ["  OSError: x"],
        ),
        (
            ["g++ -Wno-error error.cpp", "k.o: in function `f':", "collect2: error: ld returned 1"],
            ["k.o: in function `f':", "collect2: error: ld returned 1"],
        ),
        (["probe.c:1:1: error: no", "CMake Error at x:", " yes"], ["CMake Error at x:", " yes"]),
        (["\x1b[31mERROR:\x1b[0m no"], ["ERROR: no"]),
    ],
)
def test_the_cause_comes_first(lines, shown):
    assert excerpt(lines_of("\n".join(lines).encode())).splitlines() == shown


@pytest.mark.parametrize(
    ("driver", "is_blamed"),
    [
        ([*PROBE, "make: *** [Makefile:2: all] Error 2"], True),
        (["make: *** [Makefile:2: out/probe.o] Error 2"], True),
        (["FAILED: [code=2] out/probe.o", *PROBE, "a.cc:1:1: error: too"], True),
        (PROBE, True),
        (["FAILED: out/probe.o", *PROBE, "CMake Error at k_generated_probe.cu.o.cmake:2:"], True),
        (["make: *** [Makefile:2: all] Error 1"], False),
        ([*PROBE, "make: [Makefile:2: a] Error 2 (ignored)", "make: *** [b] Error 1"], False),
        ([*PROBE, "a.cc:1:1: error: this", "make: *** [Makefile:2: a.o] Error 1"], False),
        ([*PROBE, "CMake Error at CMakeLists.txt:5 (message):"], False),
        ([*PROBE, "ValueError: this", "make: *** [Makefile:2: all] Error 1"], False),
        ([*PROBE, "subprocess.CalledProcessError: ['nvcc']", "error: pip gives up"], True),
    ],
)
def test_a_failed_compile_is_blamed_only_if_the_build_stopped_for_it(driver, is_blamed):
    blamed, own = find_blamed(driver, {"out/probe.o": PROBE})
    assert (blamed == {"out/probe.o"}) == is_blamed
    assert PROBE[0] not in own


@pytest.mark.parametrize(
    ("driver", "first"),
    [
        (["nvcc fatal : sm_35", "a.cc:1:1: error: this", "make: *** [a.o] Error 1"], 1),
        (["nvcc fatal : this", "make: *** [a] Error 1", "b.cc:1:1: error: later"], 0),
        (["a.cc:1:1: error: this", "make: *** [a.o] Error 1", "make: [b] Error 1 (ignored)"], 0),
    ],
)
def test_an_error_that_the_build_went_on_after_is_dropped(driver, first):
    assert find_blamed(driver, {})[1] == driver[first:]


def test_the_sources_show_only_the_libraries_that_they_plainly_use():
    texts = {
        "a.cuh": "#ifndef A_H\n#define A_H\n#include <cublas_v2.h>\n"
        "#ifdef MULTI\n#include <nccl.h>\n#include <nvml.h>\n#endif\n#endif\n",
        "b.cu": '/*\n#include <cufft.h>\n*/\n// #include <npp.h>\n#include "zlib.h"\n',
        "own/zlib.h": "",
        "examples/e.cu": "#include <cusparse.h>\n",
        "c.cc": "#include <fmt/core.h>\n  #  include <curand.h>\r\n",
    }
    files = ProjectFiles(Tree(dict.fromkeys(texts, Entry("file"))), lambda p: texts[p].encode())
    shown = {library.package: path for library, (_, path) in files.libraries_shown().items()}
    assert shown == {"libcublas-dev": "a.cuh", "cuda-nvml-dev": "a.cuh", "libcurand-dev": "c.cc"}


LOOKUP = "meson.build:2:36: ERROR: Dependency lookup for {} with method 'any' failed: "
NO_PC_FILE = (
    "Could not generate cflags for libpng:\n"
    "Package zlib was not found in the pkg-config search path.\n"
    "Perhaps you should add the directory containing `zlib.pc'\n"
    "to the PKG_CONFIG_PATH environment variable\n"
    "Package 'zlib', required by 'libpng', not found\n"
)


@pytest.mark.parametrize(
    ("log", "libraries"),
    [
        ("meson.build:2:6: ERROR: Couldn't find requested CUDA module 'cublas'", ["cublas"]),
        (LOOKUP.format("cuda") + "Couldn't find requested CUDA module 'nvidia-ml'", ["nvidia-ml"]),
        (LOOKUP.format("libpng") + NO_PC_FILE, ["zlib"]),
        # An optional dependency, which the build goes on without.
        (NO_PC_FILE + "meson.build:9:0: ERROR: Unknown variable", []),
    ],
)
def test_the_library_that_meson_stopped_for_is_named(log, libraries):
    assert list(needs_in_log(log)) == [Need("library", name) for name in libraries]
