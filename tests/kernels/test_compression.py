"""`runs-on` names the thing that a driver is too old for, with a remedy that works."""

import re

import pytest
from support.service import RunningService, kernel

from cukiln.binaries.runs_on import Machine, runs_on


@pytest.mark.system
def test_zstd_is_named_and_its_remedy_works(service: RunningService) -> None:
    """CUDA 13 needs a newer driver than zstd does, so this takes a toolchain of CUDA 12."""
    source = kernel()

    def built_with(mode: str) -> list[bytes]:
        options = [mode, "-Xfatbin=-compress-all"]
        table = {"sources": ["k.cu"], "nvcc": options, "outputs": ["shared", "fatbin"]}
        recipe = {"kernels": {"k": table}}
        build = service.build({"k.cu": source}, recipe=recipe, toolchain="cuda-12.9")
        return [service.read(build, path) for path in service.hashes(build)]

    machines = (Machine(driver="535"), Machine("8.0", "535"))
    answers = [runs_on(f, m) for f in built_with("--compress-mode=size") for m in machines]
    (problem,) = {problem for answer in answers for problem in answer.problems}
    assert not any(answer.will_run for answer in answers)
    assert "compressed with zstd, which needs driver 550" in problem.message
    assert "toolchain" not in problem.remedy
    (advised,) = re.findall(r"--compress-mode=\w+", problem.remedy)
    assert all(runs_on(f, m).will_run for f in built_with(advised) for m in machines)


def test_compression_is_named_beside_a_toolchain_that_is_too_new(made: dict[str, bytes]) -> None:
    (problem,) = runs_on(made["size.fatbin"], Machine("8.0", "535")).problems
    assert "driver 580" in problem.message and "also compressed with zstd" in problem.message
    assert "--toolchain" in problem.remedy and "--compress-mode=speed" in problem.remedy


@pytest.mark.parametrize(("file", "driver"), [("size.fatbin", "550"), ("speed.fatbin", "535")])
def test_compression_that_the_driver_reads_is_not_blamed(
    made: dict[str, bytes], file: str, driver: str
) -> None:
    (problem,) = runs_on(made[file], Machine("8.0", driver)).problems
    assert "compress" not in problem.message + problem.remedy


def test_no_build_is_advised_for_a_driver_that_does_not_know_the_gpu(
    made: dict[str, bytes],
) -> None:
    (problem,) = runs_on(made["sm_80.ptx"], Machine("12.0", "535")).problems
    assert "none before 570 supports that GPU" in problem.remedy
