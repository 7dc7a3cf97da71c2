import shlex

import pytest

from cukiln.catalog import toolchains
from cukiln.core.compilers.clangd import clang_commands


def translated(command, **variables):
    found = clang_commands(
        shlex.split(command), "/src/b", variables, toolchains()["cuda-13.0"], None
    )
    return {file: shlex.join(words) for file, words in found}


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("-I../a,c", "-I /src/a -I /src/b/c"),
        ("--include-path=/x -isystem=y", "-I /x -isystem /src/b/y"),
        ("-DA=1,B -UC", "-DA=1 -DB -UC"),
        (r"'-DT=pair<a\,b>' '-DS=\"x\"'", """'-DT=pair<a,b>' '-DS="x"'"""),
        ("""'-DS="a,b"'""", """'-DS="a,b"'"""),
        ("-Xcompiler '-Werror -fopenmp,-DH'", " -fopenmp -DH "),
        ("--compiler-options '-iquote q'", "-iquote /src/b/q"),
        ("--std c++20", "-std=c++20"),
        ("-rdc=true", "-fgpu-rdc"),
        ("-gencode arch=compute_90a,code=sm_90a -arch=sm_80", "-D__CUDA_ARCH_LIST__=800,900"),
    ],
)
def test_what_decides_how_a_source_is_read_is_kept(options, kept):
    assert kept in translated(f"nvcc {options} -c ../k.cu")["/src/k.cu"]


def test_what_clang_would_refuse_or_make_errors_of_is_dropped():
    options = "-Xptxas=-v -Werror all-warnings -Xcompiler=-Werror,-fno-gnu-unique -ccbin g++ -o k.o"
    assert translated(f"nvcc {options} -MD -MF k.d -c k.cu") == translated("nvcc -c k.cu")


def test_each_source_has_its_language():
    found = translated("nvcc -std=c++20 a.cu b.cpp c.c d.o e.ptx")
    assert [words.split()[1] for words in found.values()] == ["-xcuda", "-xc++", "-xc"]
    assert "c++20" not in found["/src/b/c.c"]
    assert "-xc++" in translated("g++ -c a.c")["/src/b/a.c"]
    assert "-I /src/i" in translated("gcc -c a.c", CPATH="../i")["/src/b/a.c"]
    assert translated("nvcc -M a.cu") == translated("gcc -E a.c") == translated("gcc -c a.S") == {}
