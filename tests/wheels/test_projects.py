"""Projects as people write them: with forgotten requirements, torch, git versions and faults."""

import io
import socket
import sys
import zipfile

import pytest
from ci.forge_api import running_api
from ci.hooked import Hooked
from support.service import TOOLCHAIN, kernel, running_service
from wheels.projects import MODULE_C, PASSWORD, new_name, setuptools_project

pytestmark = pytest.mark.system

WITH_TORCH = {
    "head": "import torch\nassert torch.cuda.get_device_capability() == (8, 0)",
    "libraries": ("cudart_static", "c10"),
    "folders": 'torch.__path__[0] + "/lib"',
    "nvcc": '["-I" + torch.__path__[0] + "/include"]',
}
SCM = '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n'


def wheel_of(service, build):
    [path] = [path for path in service.hashes(build) if path.endswith(".whl")]
    packed = zipfile.ZipFile(io.BytesIO(service.read(build, path)))
    [metadata] = [name for name in packed.namelist() if name.endswith("/METADATA")]
    return path.partition("/")[2], packed.read(metadata).decode(), packed.namelist()


def problems(build, severity="error"):
    found = (each for each in build["problems"] if each["severity"] == severity)
    return [(each["code"], f"{each['message']} {each['remedy']}") for each in found]


def torch_project(name):
    files = setuptools_project(name, **WITH_TORCH)
    files["module.c"] += "extern int c10_answer;\nint* answer = &c10_answer;\n"
    return files | {"k.cu": '#include "c10.h"\n' + kernel("*out = twice(*out);")}


def test_torch_is_added_chooses_the_toolchain_and_is_left_out(farm):
    name = new_name()
    asked = {"python": ["3.12", "3.11"], "torch": ["2.9+cu130", "2.8+cu130", "2.10+cu130"]}
    matrix = farm.build(torch_project(name), toolchain=None, wheel=asked)
    builds = {each["label"].removesuffix("+cu130"): each for each in matrix["builds"]}
    reused = {label: each["compiles"]["reused"] for label, each in builds.items()}
    assert reused.pop("py3.11-torch2.9") == 1
    assert reused.keys() == {"py3.12-torch2.9", "py3.11-torch2.8", "py3.12-torch2.10"}
    said = str(problems(matrix, "warning"))
    assert "py3.12-torch2.8+cu130 is skipped. The index has no torch 2.8+cu130 for Python" in said
    assert "Added to the build requirements: torch (setup.py imports it)" in said
    file, metadata, files = wheel_of(farm, builds["py3.11-torch2.9"])
    assert file == f"{name}-1.0+cu130torch2.9-cp311-cp311-manylinux_2_28_x86_64.whl"
    assert "Requires-Dist: torch==2.9.*" in metadata
    assert not [each for each in files if "libc10" in each]
    # Its header has the same lines but another size, which -lineinfo records.
    other = builds["py3.12-torch2.10"]
    assert other["compiles"]["reused"] == 0
    for each in (other, builds["py3.11-torch2.9"]):
        again = farm.http.post(f"/builds/{each['id']}/verifications", params={"wait": 800})
        assert again.json()["outcome"] == "reproduced"
    assert PASSWORD not in str(matrix) + farm.log(matrix)


@pytest.mark.parametrize(
    ("torch", "toolchain", "code", "words"),
    [
        ("2.8+cu130", None, "no-such-torch", "no torch 2.8+cu130 for Python 3.12"),
        ("2.9+cu118", None, "torch-needs-other-cuda", "bundles no CUDA 11"),
        ("2.9+cu130", "cuda-12.9", "torch-needs-other-cuda", "has nvcc 12.9"),
    ],
)
def test_a_torch_that_cannot_serve_is_refused_before_any_compile(
    farm, torch, toolchain, code, words
):
    files = torch_project(new_name())
    build = farm.submit(files, wait=800, toolchain=toolchain, wheel={"torch": torch})
    [(found, text)] = problems(build)
    assert (found, build["refused"], list(farm.steps(build))) == (code, True, ["requirements"])
    assert words in text


def test_a_project_of_cpp17_gets_an_older_torch_unless_it_named_one(farm):
    files = torch_project(new_name())
    files["setup.py"] = files["setup.py"].replace(
        "        subprocess.run(",
        '        nvcc.append("-std=c++17")\n        print(*nvcc)\n        subprocess.run(',
    )
    build = farm.build(files, toolchain="cuda-12.9", wheel={})
    assert build["wheel"]["torch"] == "2.13.0+cu129"
    assert "torch-changed" in dict(problems(build, "warning"))
    named = farm.submit(files, wait=800, toolchain="cuda-12.9", wheel={"torch": "2.14"})
    assert [code for code, _ in problems(named)] == ["torch-too-new"]


def test_another_index_is_asked_anew(tmp_path, torch_index):
    files, asked = torch_project(new_name()), {"wheel": {"torch": "2.9"}, "toolchain": TOOLCHAIN}
    with running_service(tmp_path, torch_index=torch_index.replace("{cuda}", "cu118")) as wrong:
        assert problems(wrong.submit(files, wait=800, **asked))[0][0] == "torch-needs-other-cuda"
    with running_service(tmp_path, torch_index=torch_index) as right:
        assert right.build(files, **asked)["wheel"]["torch"] == "2.9.0+cu130"


def test_several_torches_are_not_dropped_when_only_a_run_shows_torch(farm):
    files = setuptools_project(new_name(), "__import__('tor' + 'ch')")
    build = farm.submit(files, wait=800, wheel={"torch": ["2.9", "2.10"]})
    assert [each["code"] for each in build["problems"]] == ["missing-requirement"]
    assert farm.build(files, wheel={"torch": "2.9"})["wheel"]["torch"] == "2.9.0+cu130"


def test_a_requirement_with_no_wheel_is_named(farm):
    files = setuptools_project(new_name())
    build = farm.submit(files, wait=800, recipe={"wheel": {"requires": "docopt==0.6.2"}})
    [(code, text)] = problems(build)
    assert (code, build["refused"]) == ("requirement-has-no-wheel", True)
    assert "docopt==0.6.2 has no usable wheels" in text


def test_an_index_that_is_down_is_the_services_fault(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        index = f"http://user:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/simple"
        with running_service(
            tmp_path, env={"PIP_INDEX_URL": index, "UV_HTTP_RETRIES": "0"}
        ) as alone:
            build = alone.submit(setuptools_project(new_name()), wait=800, wheel={})
    [(code, text)] = problems(build)
    assert (build["status"], code) == ("error", "index-unreachable")
    assert "CUKILN_PYTHON_INDEX" in text
    assert PASSWORD not in text


def test_requirements_that_only_a_run_shows_are_added(farm):
    more = 'version="1.0", setup_requires=["si" + "x"]'
    files = setuptools_project(new_name(), "import sys; sys.path.append('.'); import helper", more)
    build = farm.build(files | {"helper.py": "__import__('psutil')\n"}, wheel={})
    assert {"psutil", "six"} <= set(build["wheel"]["requires"])
    assert "six (the backend asks for it)" in str(problems(build, "warning"))


def test_a_warning_of_a_missing_module_is_not_taken_for_the_cause(farm):
    head = (
        "print(\"UserWarning: Failed to initialize NumPy: No module named 'numpy'\")\n"
        "raise SystemExit(\"ninja: error: 'gone.cpp', needed by 'x', and no known rule\")"
    )
    files = setuptools_project(new_name(), head) | {"PKG-INFO": "Name: k\n"}
    build = farm.submit(files, wait=800, wheel={})
    [(code, text)] = problems(build)
    assert (code, "lacks gone.cpp" in text, build["added_packages"]) == (
        "incomplete-sdist",
        True,
        [],
    )


def test_a_variable_reaches_the_cmake_that_a_setup_py_runs(farm):
    files = setuptools_project(new_name(), 'subprocess.run(["cmake", "-B", "/tmp/b"], check=True)')
    files["CMakeLists.txt"] = (
        'cmake_minimum_required(VERSION 3.20)\nproject(k NONE)\nset(TILE 1 CACHE STRING "")\n'
        'if(NOT TILE STREQUAL "a b")\nmessage(FATAL_ERROR "It is ${TILE}")\nendif()\n'
    )
    assert "It is 1" in problems(farm.submit(files, wait=800, wheel={}))[0][1]
    farm.build(files, wheel={}, variables={"TILE": "a b"})


def test_a_module_of_unknown_origin_is_not_guessed(farm):
    build = farm.submit(setuptools_project(new_name(), "import mystery"), wait=800, wheel={})
    [(code, text)] = problems(build)
    assert (code, "imports mystery" in text) == ("missing-requirement", True)


def test_a_setup_py_that_downloads_its_wheel_builds_or_is_told_how(farm):
    head = """import os, urllib.request
if not os.getenv("{}"):
    urllib.request.urlopen("http://127.0.0.1.invalid/k-1.0-cp312-linux.whl")
"""
    farm.build(setuptools_project(new_name(), head.format("K_FORCE_BUILD")), wheel={})
    files = setuptools_project(new_name(), head.format("K_FROM_SOURCE"))
    [(code, text)] = problems(farm.submit(files, wait=800, wheel={}))
    assert (code, "setup.py reads K_FROM_SOURCE" in text) == ("needs-network", True)
    farm.build(files, wheel={}, variables={"K_FROM_SOURCE": "1"})


def test_cudas_own_library_is_required_and_found_there(farm):
    build = farm.build(setuptools_project(new_name(), libraries=("cudart", "cuda")), wheel={})
    _, metadata, files = wheel_of(farm, build)
    assert "Requires-Dist: nvidia-cuda-runtime==13.*" in metadata
    assert not [each for each in files if "libcuda" in each]


def test_a_wheel_that_does_not_import_fails_unless_it_is_unchecked(farm):
    name = new_name()
    files = setuptools_project(name, more='version="1.0", py_modules=["front"]')
    files["front.py"] = "import undeclared\n"
    [(code, text)] = problems(farm.submit(files, wait=800, wheel={}))
    assert (code, "No module named 'undeclared'" in text) == ("import-failed", True)
    farm.build(files, recipe={"wheel": {"imports": name}})
    farm.build(files, recipe={"wheel": {"check": False}})


def test_only_tests_get_test_requires(farm):
    name = new_name()
    files = setuptools_project(name, more='version="1.0", py_modules=["front"]')
    files["front.py"] = "import six\n"
    wheel, tests = {"test_requires": ["six"]}, {"t": {"run": ["python", "-Pc", "import front"]}}
    [(code, text)] = problems(farm.submit(files, wait=800, recipe={"wheel": wheel, "tests": tests}))
    assert (code, "No module named 'six'" in text) == ("import-failed", True)
    recipe = {"wheel": wheel | {"imports": name}, "tests": tests}
    assert farm.build(files, recipe=recipe)["tests"]["passed"] == 1
    recipe["wheel"]["test_requires"] = ["six>1000"]
    [(_, text)] = problems(farm.submit(files, wait=800, recipe=recipe))
    assert "its `test_requires` cannot be installed" in text


def test_a_wheel_with_no_gpu_code_fails_with_the_switch_to_set(farm):
    setup_py = 'import os, setuptools\nos.getenv("FORCE_CUDA"), os.getenv("K_BUILD_CUDA")\n'
    setup_py += 'setuptools.setup(name="k")\n'
    build = farm.submit({"setup.py": setup_py, "k.cu": kernel()}, wait=800, wheel={})
    [(code, text)] = problems(build)
    assert (code, "--set K_BUILD_CUDA=1" in text, farm.hashes(build)) == ("no-gpu-code", True, {})


def test_meson_python_builds_each_variant_under_its_own_version(farm):
    name = new_name()
    files = {
        "pyproject.toml": f"""[build-system]
requires = ["meson-python"]
build-backend = "mesonpy"
[project]
name = "{name}"
version = "2"
""",
        "meson.build": f"""project('{name}', 'c', 'cpp', 'cuda')
python = import('python').find_installation(pure: false)
python.extension_module('{name}', 'module.c', 'k.cu', install: true)
""",
        "module.c": MODULE_C.format(name=name),
        "k.cu": kernel("*out = TILE;"),
    }
    build = farm.build(files, wheel={}, flags=["TILE=32,64"], archs=["90"])
    versions = sorted(path.split("-")[-4] for path in farm.hashes(build))
    assert (versions, build["built_archs"]) == (["2+cu130.tile.32", "2+cu130.tile.64"], ["sm_90"])


def test_a_version_comes_from_git_for_a_url_and_for_a_checkout(shell, git_host):
    name = new_name()
    files = setuptools_project(name, more="use_scm_version=True") | {"pyproject.toml": SCM}
    repository = git_host.repository(files)
    repository.git("tag", "v3.1")
    commit = repository.commit({"k.cu": kernel()})
    wheels = []
    for out, source in enumerate((repository.url, repository.folder)):
        shell.run("wheel", source, "--toolchain", TOOLCHAIN, "--python", "3.12", "--out", out)
        wheels += (shell.folder / str(out)).glob("*.whl")
    assert wheels[0].name.startswith(f"{name}-3.2.dev1+g{commit[:7]}")
    assert [each.read_bytes() for each in wheels] == [wheels[0].read_bytes()] * 2


def test_in_ci_a_matrix_is_one_status_and_only_a_tag_publishes(farm, git_host):
    name, index = new_name(), new_name()
    recipe = f'toolchain = "{TOOLCHAIN}"\n[wheel]\npython = ["3.11", "3.12"]\n'
    repository = git_host.repository(setuptools_project(name) | {"cukiln.toml": recipe})
    with running_api("github") as api:
        project = Hooked(farm, repository, api, publish=index, forks=True)
        project.told(project.push())
        delivery = project.pull(fork=True)
        project.told(delivery)
        [comment] = api.comments.values()
        assert comment.count("0 changed") == 2
        assert all(each["id"] in comment for each in project.built(delivery)["builds"])
        assert api.states(project.head) == ["pending", "success"] * 2
        assert "2 of its 2 builds passed" in api.statuses[-1]["description"]
        assert farm.http.get(f"/indexes/{index}/wheels").status_code == 404
        project.told(project.push(ref="refs/tags/v1.0"))
        assert len(list(farm.items(f"/indexes/{index}/wheels"))) == 2
        farm.http.delete(project.path)


def test_like_reads_the_python_and_the_torch_of_an_environment(shell, tmp_path):
    shell.write(torch_project(new_name()))
    shell.write(
        {
            "site/torch/__init__.py": "1 / 0",
            "site/torch/version.py": "__version__ = '2.9.0'\ncuda = '12.8'",
        }
    )
    like = ("wheel", "--like", sys.executable, "--arch", "80", "--dry-run")
    resolved = shell.json(*like, env={"PYTHONPATH": str(tmp_path / "site")})
    own = "{}.{}".format(*sys.version_info)
    assert (resolved["wheel"]["python"], resolved["wheel"]["torch"]) == (own, "2.9.0+cu128")
    assert resolved["toolchain"]["name"] == "cuda-12.8"
    assert shell.json("wheel", "--like", "no-such-python", status=2)["code"] == "bad-python"
