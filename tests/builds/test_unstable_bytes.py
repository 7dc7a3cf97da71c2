"""gcc's random seed is fixed, and the causes of unstable bytes that remain are named."""

import subprocess
import sys
import uuid

import pytest
from support.host_code import HOST_CODE, unstable, verified

system = pytest.mark.system
KERNELS = {
    "a/k.cu": "__global__ void k() {}\nvoid run() { k<<<1, 1>>>(); }\n",
    "a/h.cpp": "int a() { return 1; }\n",
    "b/h.cpp": "int b() { return 2; }\n",
}


def test_lto_and_coverage_reproduce_in_a_projects_own_build(service):
    build = service.build(HOST_CODE, archs=[])
    assert {"default/program", "default/one.a", "default/a/u.o"} <= service.hashes(build).keys()
    report = verified(service, build)
    assert (report["outcome"], report["differences"]) == ("reproduced", [])
    assert unstable(build) == unstable(report) == []


@system
@pytest.mark.parametrize("option", ["-Xcompiler=-flto", "-Xcompiler=--coverage"])
def test_they_reproduce_and_link_through_nvcc(service, option):
    table = {"sources": list(KERNELS), "nvcc": [option], "link": [option]}
    table["outputs"] = ["object", "shared"]
    build = service.build(KERNELS, recipe={"kernels": {"k": table}})
    assert verified(service, build)["outcome"] == "reproduced"
    assert build["problems"] == []


@system
def test_only_those_options_get_a_seed_and_the_users_own_options_stand(service):
    script = """
        seeds() { gcc -g -S -o - "$@" | grep -o -e '-frandom-seed=[[:alnum:]]*' | sort -u; }
        { echo plain $(seeds a/u.c); echo own $(seeds -flto -frandom-seed=mine a/u.c)
          gcc -wrapper echo,wrapped -flto -S a/u.c | grep -c '^wrapped .*cc1 .*-frandom-seed='
          cp a/u.c u.c; seeds -flto u.c; cp b/u.c u.c; seeds -flto u.c; (cd b; seeds -flto u.c)
        } > result"""
    recipe = {"command": {"run": ["sh", "-ec", script], "artifacts": ["result"]}}
    build = service.build(HOST_CODE, recipe=recipe, archs=[])
    plain, own, wrapped, *ours = service.read(build, "default/result").decode().splitlines()
    assert (plain, own, wrapped) == ("plain", "own -frandom-seed=mine", "1")
    assert len(set(ours)) == 3


@system
def test_the_first_sandbox_keeps_its_random_seed_and_says_so(service):
    build = service.build(HOST_CODE, archs=[], recipe={"make": {}, "sandbox": 1})
    report = verified(service, build)
    (warning,) = unstable(build)
    assert "--coverage and -flto" in warning
    assert (report["outcome"], unstable(report)) == ("differs", [warning])


@system
def test_the_options_of_kernels_are_named_even_if_they_reproduce_here(service):
    table = {"sources": ["a/k.cu"], "nvcc": ["-Xcompiler=-O2,-march=native"], "outputs": ["object"]}
    build = service.build(KERNELS, recipe={"kernels": {"k": table}})
    report = verified(service, build)
    assert "-march=native" in unstable(build)[0]
    assert (report["outcome"], unstable(report)) == ("reproduced", unstable(build))


@system
def test_options_that_cmake_never_prints_are_named_by_both_forms_of_verify(service, tmp_path):
    lists = """cmake_minimum_required(VERSION 3.25)
project(p C)
message("Not using -march=native")
add_executable(p p.c)
target_link_options(p PRIVATE -Wl,--build-id=uuid)
"""
    files = {"CMakeLists.txt": lists, "p.c": f"int main(void) {{}} // {uuid.uuid4()}\n"}
    build = service.build(files, archs=[])
    (warning,) = unstable(build)
    assert "--build-id=uuid" in warning
    assert unstable(service.build(files, archs=[])) == [warning]
    bundle = tmp_path / "bundle.tar"
    bundle.write_bytes(service.http.get(f"/builds/{build['id']}/bundle").content)
    for arguments in ([build["id"]], [str(bundle), "--rebuild"]):
        command = [sys.executable, "-m", "cukiln", "verify", *arguments]
        env = service.env | {"CUKILN_HOME": str(tmp_path)}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 1
        assert done.stderr.count("--build-id=uuid") == 1
