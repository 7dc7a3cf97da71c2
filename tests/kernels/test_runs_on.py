import os

import pytest
from cli.commandline import Shell
from support.service import clean_environment

from cukiln.binaries.runs_on import Machine, runs_on
from cukiln.core.problems import RefusedError


@pytest.fixture
def alone(made, tmp_path):
    """A shell with the files, and no service."""
    for name in ("sm_90a.cubin", "libvaried.so", "main.o"):
        (tmp_path / name).write_bytes(made[name])
    return Shell(tmp_path, clean_environment() | {"CUKILN_HOME": str(tmp_path / "home")})


def ways(content):
    return {each.gpu: each.runs for each in runs_on(content, Machine()).gpus if each.runs != "no"}


def test_each_kind_of_target_runs_where_nvidia_says(made):
    assert ways(made["sm_90a.cubin"]) == {"9.0": "natively"}
    assert ways(made["sm_100f.cubin"]).keys() == {"10.0", "10.3", "10.7"}
    assert ways(made["sm_80.cubin"]).keys() == {"8.0", "8.6", "8.8", "8.9"}
    program = ways(made["program"])
    assert [program.get(gpu) for gpu in ("7.5", "8.7", "9.0", "12.0")] == [
        None,
        "by JIT",
        "natively",
        "by JIT",
    ]


def test_a_kernel_runs_if_any_of_its_embedded_cubins_does(made):
    assert ways(made["embedded.o"])["9.0"] == "natively"
    renamed = made["embedded.o"].replace(
        made["sm_80.cubin"], made["sm_80.cubin"].replace(b"5tiled", b"5other")
    )
    [problem] = runs_on(renamed, Machine("9.0")).problems
    assert "1 of its kernels, such as _Z5otherILi64EEvPf, have no code" in problem.message


def test_sm_90a_code_will_not_run_on_a_12_0_gpu(alone):
    said = alone.run("runs-on", "sm_90a.cubin", "--gpu", "12.0", status=1)
    assert "will not run" in said.stdout
    assert "sm_90a runs only on 9.0" in said.stderr
    assert "--arch 120" in said.stderr
    assert alone.json("runs-on", "sm_90a.cubin", "--gpu", "H100", "--driver", "580.65.06")[
        "will_run"
    ]
    assert not (alone.folder / "home").exists()


def test_a_jetson_is_told_that_it_needs_code_of_its_own(made):
    [problem] = runs_on(made["sm_80.cubin"], Machine("8.7")).problems
    assert "a Jetson shares no machine code" in problem.message


def test_ptx_needs_a_driver_that_knows_its_version(made):
    [problem] = runs_on(made["sm_80.ptx"], Machine("9.0", "535")).problems
    assert "must compile its PTX" in problem.message
    assert "driver 580" in problem.message
    assert "--arch 90" in problem.remedy
    newer = made["sm_80.ptx"].replace(b".version 9.0", b".version 9.2")
    assert runs_on(made["sm_80.ptx"], Machine("9.0", "580")).will_run
    assert not runs_on(newer, Machine("9.0", "580")).will_run


def test_a_library_needs_the_glibc_and_libstdcxx_that_it_names(made):
    library = made["libvaried.so"]
    answer = runs_on(library, Machine(glibc="2.28"))
    assert (answer.will_run, answer.glibc) == (True, "2.25")
    assert "libstdc++.so.6" in answer.libraries
    [problem] = runs_on(
        library.replace(b"GLIBC_2.25", b"GLIBC_2.34"), Machine(glibc="2.28")
    ).problems
    assert problem.message == "It needs glibc 2.34, and the machine has 2.28."
    assert not runs_on(library, Machine(libstdcxx="GLIBCXX_3.4.19")).will_run


def test_what_is_not_cuda_code_is_refused_in_plain_words(alone):
    os.mkfifo(alone.folder / "pipe")
    (alone.folder / "short.so").write_bytes((alone.folder / "libvaried.so").read_bytes()[:5000])
    for name, words in {
        "main.o": "contains no CUDA code",
        "short.so": "cut short",
        "pipe": "not a regular file",
        "absent": "No such file",
    }.items():
        assert words in alone.run("runs-on", name, status=2).stderr


@pytest.mark.parametrize("machine", [Machine("9;8"), Machine(driver="12.4"), Machine(glibc="new")])
def test_a_misspelt_machine_is_refused(made, machine):
    with pytest.raises(RefusedError):
        runs_on(made["sm_80.cubin"], machine)


def test_the_service_answers_for_an_artifact(service, matrix):
    url = f"/builds/{matrix['id']}/runs-on/default/k/sm_80/k.cubin"
    assert service.http.get(url, params={"gpu": "8.6"}).json()["will_run"] is True
    answer = service.http.get(url, params={"gpu": "9.0"}).json()
    assert [problem["code"] for problem in answer["problems"]] == ["no-code-for-gpu"]
