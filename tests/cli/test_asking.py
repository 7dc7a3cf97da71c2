import json
import shlex

import pytest
from support.service import TOOLCHAIN, kernel

RECIPE = f"""
toolchain = "{TOOLCHAIN}"

[flags]
BLAS = {{ kind = "switch", needs = "GPU", help = "Use the BLAS" }}
GPU = {{ kind = "switch", implies = {{ SORT = true }} }}
SORT = {{ kind = "switch" }}
PAGED = {{ needs = "GPU", archs = [90] }}
METAL = {{ unavailable = "it needs macOS" }}
DIMS = {{ kind = "list", choices = [64, 128], default = [64] }}
"""


@pytest.fixture
def project(shell):
    shell.write({"cukiln.toml": RECIPE, "k.cu": kernel()})
    return shell


def answer(shell, lines, *options, status=0):
    typed = shell.folder.parent / f"{shell.folder.name}.typed"
    typed.write_text("".join(f"{line}\n" for line in lines))
    with typed.open() as stdin:
        return shell.run("build", "--ask", "--dry-run", *options, stdin=stdin, status=status)


def test_the_printed_command_asks_for_the_same_build(project):
    done = answer(project, ["81", "8.0", "maybe", "y", "Yes", "96", "64;128"], "--json")
    for told in ("not a GPU arch", "must be on or off", "Use the BLAS", "it needs macOS"):
        assert told in done.stderr
    assert "Not asked: PAGED works only with the archs 90" in done.stderr
    assert "Not asked: GPU implies SORT=on" in done.stderr
    (command,) = [line for line in done.stderr.splitlines() if line.startswith("cukiln build")]
    assert "--arch sm_80 --flag GPU --flag BLAS --flag 'DIMS=64;128'" in command
    assert json.loads(project.run(*shlex.split(command)[1:]).stdout) == json.loads(done.stdout)


def test_nothing_is_asked_that_is_given_or_whose_parent_is_off(project):
    done = answer(project, ["", "n"], "--arch", "90", "--flag", "DIMS=128")
    assert "Not asked: BLAS needs GPU" in done.stderr
    assert done.stdout.startswith("cukiln build --dry-run --arch 90 --flag DIMS=128\n")


def test_plain_kernels_are_asked_for_an_arch_until_they_get_one(shell):
    shell.write({"k.cu": kernel()})
    done = answer(shell, ["", "80"])
    assert "name at least one" in done.stderr
    assert "the build's own" not in done.stderr
    assert done.stdout.startswith("cukiln build --arch sm_80 --dry-run\n")


def test_a_makefile_may_choose_its_own_archs(shell):
    shell.write({"k.cu": kernel(), "Makefile": "k.o: k.cu\n\tnvcc -arch=sm_80 -c k.cu\n"})
    done = answer(shell, [""])
    assert "[the build's own]" in done.stderr
    assert done.stdout.startswith("cukiln build --dry-run\n")


def test_input_that_ends_early_is_refused(project):
    assert "input ended" in answer(project, ["80"], status=2).stderr


def test_a_skipped_combination_is_told_on_a_dry_run_and_on_the_build(project):
    matrix = ("build", "--arch", "80", "--flag", "GPU=off", "--flag", "BLAS=on,off")
    for document in (project.json(*matrix, "--dry-run"), project.json(*matrix)):
        assert list(document["variants"]) == ["default"]
        assert "variant-skipped" in [problem["code"] for problem in document["problems"]]
    refusal = project.json("build", "--arch", "80", "--flag", "GPU", "--flag", "PAGED", status=2)
    assert refusal["code"] == "impossible-flags"


def test_a_bundled_recipes_flags_need_no_source(service):
    form = service.http.post("/recipes/flags", json={"recipe": "fmha-v2"}).raise_for_status().json()
    assert {"STORE_P", "HALF_ACCUMULATION"} <= {flag["name"] for flag in form["flags"]}


@pytest.mark.parametrize("mistake", [["--arhc", "80"], ["a", "b"]])
def test_a_usage_error_is_a_problem_document_too(shell, mistake):
    problem = shell.json("build", *mistake, status=2)
    assert (problem["code"], problem["status"]) == ("usage", 422)
