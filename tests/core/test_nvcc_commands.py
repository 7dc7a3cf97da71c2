"""How an nvcc command is read, and how far it is judged to be cacheable."""

import shlex

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cukiln.core.compilers.nvcc import MOST_OPTIONS_FILES, parse
from cukiln.core.compilers.nvcc_caching import can_replay, why_plain
from cukiln.core.compilers.tracing import why_untraceable

FILES = {"/src/f.rsp": '-I"a b" -DX=1', "/src/loop": "-optf loop,loop"}


def call(line):
    return parse(line.split(), "/src", FILES.get)


def way(line, **environment):
    if reason := why_untraceable(environment) or why_plain(call(line)):
        return reason
    return "replay" if can_replay(call(line), environment) else "trace"


def test_values_are_told_from_sources():
    line = "--diag-suppress 177 -x cu -optf f.rsp -Iinc -lineinfo -lm -MT k.o -c k.inl -o k.o -fPIC"
    options = call(line).options
    assert (options[""], options["I"], options["l"]) == (["k.inl"], ["a b", "inc"], ["m"])
    assert (options["diag-suppress"], options["?"]) == (["177"], ["-fPIC"])


def test_an_options_file_that_names_itself_is_given_up_at_once():
    asked = []
    looping = parse(["-optf", "loop"], "/src", lambda path: asked.append(path) or FILES[path])
    assert asked == ["/src/loop"]
    assert set(looping.unread_files) == {"loop"}


@pytest.mark.parametrize(("padding", "reads"), [(0, MOST_OPTIONS_FILES), (400_000, 3)])
def test_options_files_are_limited_in_number_and_in_total_size(padding, reads):
    asked = []

    def read(path):
        asked.append(path)
        return f"-optf a{len(asked)},b{len(asked)} -DX={'x' * padding}"

    assert parse(["-optf", "first"], "/src", read).unread_files
    assert len(asked) == reads


@given(st.text("a \n\"\\'#", max_size=12))
@example("'\"")
def test_an_options_file_is_split_as_a_shell_with_only_double_quotes_would(text):
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.commenters = True, '"', ""
    parsed = parse(["-optf", "f"], "/src", lambda path: text)
    try:
        assert parsed.words[2:] == list(lexer)
    except ValueError:
        assert parsed.unread_files == ["f"]


@pytest.mark.parametrize(
    "options",
    [
        "-forward-unknown-to-host-compiler --options-file f.rsp -O3 -std=c++17 -ccbin g++",
        "--generate-code=arch=compute_80,code=[sm_80] -Xcompiler=-fPIC,-Wall -Xptxas -v",
        "--use_fast_math -lineinfo --keep --keep-dir temp -MD -MT k.o -MF k.d -x cu",
        "--compiler-options '-fPIC' -Xcompiler -pipe -fopenmp -Wno-psabi -Xnvlink=-v",
        "--frandom-seed=k.o --split-compile=2 -Xfatbin=-compress-level=3 -arch=native",
    ],
)
def test_the_options_of_real_builds_are_replayed(options):
    assert way(f"-c k.cu {options}", NVCC_GENCODE="x", LD_LIBRARY_PATH="/usr/lib:") == "replay"


@pytest.mark.parametrize(
    "line",
    [
        "k.cu -o k",
        "-c a.cu b.cu",
        *(f"-c k.cu {each}" for each in ("-dlto", "-v -objtemp", "--source-in-ptx", "-DX=$Y")),
        *(f"-c k.cu {each}" for each in ("-ccbin ./cc", "-Xcompiler -B.", "-Xptxas -optf=x")),
        "-c k.cu --an-option-of-a-later-nvcc",
    ],
)
def test_what_a_replay_does_not_know_is_traced(line):
    assert way(line) == "trace"


@pytest.mark.parametrize("variable", ["NVCC_APPEND_FLAGS", "PATH", "PTXAS_FLAGS"])
def test_so_is_a_command_whose_variables_steer_its_steps(variable):
    assert way("-c k.cu", **{variable: "/src/bin"}) == "trace"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-Xcompiler -O2,-fplugin=p.so", "-fplugin=p.so loads a plugin"),
        ("-mtune=native", "-mtune=native depends on the worker's processor"),
        ("-Xlinker @more", "@more takes more options from a file"),
        ("--time t.csv", "--time records how long"),
        ("-DX=`date`", "runs the command in -DX=`date`"),
        ("-optf gone", "the options file gone"),
    ],
)
def test_the_rest_is_plain_and_says_why(options, reason):
    assert reason in way(f"-c k.cu {options}")


@pytest.mark.parametrize("variable", ["LD_PRELOAD", "LD_LIBRARY_PATH", "BASH_ENV"])
def test_code_that_a_variable_loads_makes_it_plain(variable):
    assert variable in way("-c k.cu", **{variable: "//src/lib"})
