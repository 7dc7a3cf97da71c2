"""Any command can drive a build, and what stops it is explained."""

import pytest
from support.service import kernel, running_service

PACK = """\
import os, subprocess, zipfile
for arch in os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "").split(";"):
    open("options", "w").write(f"-cubin -arch=sm_{arch}")
    subprocess.run(["nvcc", "--options-file", "options", "k.cu", "-o", f"{arch}.bin"], check=True)
    with zipfile.ZipFile("k.whl", "a") as wheel:
        wheel.write(f"{arch}.bin")
"""
WHEEL = {"command": {"run": ["python3", "pack.py"], "artifacts": ["*.whl"]}}


def test_a_command_gets_the_archs_and_its_options_files_are_read(service):
    build = service.build({"pack.py": PACK, "k.cu": kernel()}, recipe=WHEEL, archs=["80", "86"])
    assert list(service.hashes(build)) == ["default/k.whl"]
    compiled = [step["archs"] for step in service.steps(build).values() if step["archs"]]
    assert sorted(compiled) == [["sm_80"], ["sm_86"]]


def test_a_build_that_reaches_for_the_network_is_told_of_downloads(service):
    recipe = {"command": {"run": ["git", "clone", "https://dependency.invalid/lib.git"]}}
    (problem,) = service.submit({"k.cu": kernel()}, wait=800, recipe=recipe)["problems"]
    assert problem["code"] == "needs-network"
    assert "https://dependency.invalid/lib.git" in problem["message"]
    assert "SHA-256" in problem["remedy"]


@pytest.mark.system
def test_a_cmake_project_that_overrules_the_archs_fails(service):
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_CUDA_ARCHITECTURES 75-real)\n"
        "project(k CUDA)\nadd_library(k STATIC k.cu)\n"
    )
    build = service.submit({"CMakeLists.txt": lists, "k.cu": kernel()}, wait=800)
    assert (build["status"], build["compiles"]["total"]) == ("failed", 1)
    assert "contains sm_75: sm_80 is missing" in build["problems"][0]["message"]
    assert list(service.hashes(build)) == ["default/build/libk.a"]


@pytest.mark.system
def test_a_program_is_the_same_under_docker(service, docker_host, tmp_path):
    makefile = "app: k.o\n\tnvcc -o $@ $<\nk.o: k.cu\n\tnvcc -arch=sm_80 -lineinfo -c $<\n"
    files = {"Makefile": makefile, "k.cu": kernel() + "int main() {}\n"}
    with running_service(tmp_path, env={"DOCKER_HOST": docker_host}, executor="docker") as other:
        build = other.build(files)
        assert build["compiles"]["total"] == 1
        assert other.hashes(build) == service.hashes(service.build(files))
        assert set(other.hashes(build)) == {"default/app", "default/k.o"}
