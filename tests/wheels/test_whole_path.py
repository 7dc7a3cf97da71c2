"""From `cukiln wheel` to pip and uv, with the real package index and no torch."""

import hashlib
import json
import shlex
import subprocess
import sys
import zipfile

import httpx
import pytest
from cli.commandline import Shell
from support.service import TOOLCHAIN, eventually, kernel, running_service
from uv import find_uv_bin
from wheels.projects import new_name, sample

from cukiln.store.blobs import BlobStore

pytestmark = pytest.mark.system

OWN = "{}.{}".format(*sys.version_info)
OTHER = "3.12" if OWN != "3.12" else "3.11"
TAG = "cp{0}-cp{0}".format(OWN.replace(".", ""))
FILE = f"cukiln_sample_saxpy-1.0+cu130-{TAG}-manylinux_2_28_x86_64.whl"
WHEEL = ("wheel", "--toolchain", TOOLCHAIN, "--arch", "80")


@pytest.fixture(scope="module")
def published(farm, tmp_path_factory):
    shell, index = Shell(tmp_path_factory.mktemp("sample"), farm.env), new_name()
    shell.write(sample())
    ran = shell.run(*WHEEL, "--python", f"{OWN},{OTHER},3.9", "--publish", index, "--json")
    return shell, index, json.loads(ran.stdout), ran.stderr


def test_a_matrix_has_one_id_skips_what_cannot_exist_and_compiles_cuda_once(farm, published):
    shell, _, matrix, said = published
    first, second = matrix["builds"]
    assert (matrix["status"], first["matrix"]) == ("succeeded", matrix["id"])
    assert [each["wheel"]["python"] for each in (first, second)] == [OWN, OTHER]
    assert second["compiles"] == {"total": 1, "done": 1, "reused": 1}
    assert "py3.9 is skipped. The project requires Python >=3.10" in said
    assert FILE in {path.name for path in (shell.folder / "cukiln-out").glob("*.whl")}
    assert len(list((shell.folder / "cukiln-out").glob("*.whl"))) == 2
    assert matrix["tests"]["passed"] == 4 - matrix["tests"]["not_run"] >= 2


def test_a_compile_that_another_python_made_is_that_of_a_rebuild(published):
    shell, _, matrix, _ = published
    assert shell.json("verify", matrix["builds"][1]["id"])["outcome"] == "reproduced"
    assert "only its builds have" in shell.run("verify", matrix["id"], status=2).stderr


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_printed_command_installs_it_into_a_new_environment(published, tmp_path, installer):
    shell, index, _, said = published
    [command] = [line for line in said.splitlines() if "pip install" in line]
    url, python = shell.run("index", "url", index).stdout.strip(), tmp_path / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    start = {
        "pip": [sys.executable, "-m", "pip", "--python", python, "install", "--no-cache-dir"],
        "uv": [find_uv_bin(), "pip", "install", "--python", python, "--no-cache"],
    }
    subprocess.run([*start[installer], "--index-url", url, shlex.split(command)[-1]], check=True)
    subprocess.run([python, shell.folder / "tests/check.py"], check=True)


@pytest.mark.parametrize("prefix", ["", "/api/v1"])
def test_the_index_speaks_both_forms_and_needs_a_token(farm, published, prefix):
    shell, index, _, _ = published
    url, auth = f"{farm.url}{prefix}/indexes/{index}/simple/", ("anybody", farm.token)
    for refused in (httpx.get(url), httpx.get(url, auth=("anybody", "wrong"))):
        assert (refused.status_code, refused.headers["WWW-Authenticate"][:5]) == (401, "Basic")
    assert 'href="cukiln-sample-saxpy/"' in httpx.get(url, auth=auth).text
    as_json = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.01"}
    page = httpx.get(f"{url}Cukiln_Sample.Saxpy", auth=auth, headers=as_json, follow_redirects=True)
    [file] = [each for each in page.json()["files"] if each["filename"] == FILE]
    local = shell.folder / "cukiln-out" / FILE
    assert httpx.get(page.url.join(file["url"]), auth=auth).content == local.read_bytes()
    assert file["hashes"]["sha256"] == hashlib.sha256(local.read_bytes()).hexdigest()
    metadata = httpx.get(page.url.join(file["url"] + ".metadata"), auth=auth).content
    assert file["core-metadata"]["sha256"] == hashlib.sha256(metadata).hexdigest()
    assert metadata == zipfile.ZipFile(local).read(
        "cukiln_sample_saxpy-1.0+cu130.dist-info/METADATA"
    )
    for flavour, status in (("cu130", 200), ("cu128", 404)):
        of_one = url.replace("/simple/", f"/{flavour}/simple/cukiln-sample-saxpy/")
        assert httpx.get(of_one, auth=auth).status_code == status


def test_a_file_name_never_changes_its_bytes(shell, published):
    _, index, _, _ = published
    before = shell.json("index", "show", index)
    shell.write(sample())
    shell.run(*WHEEL, "--publish", index)
    shell.write({"csrc/saxpy.cu": sample()["csrc/saxpy.cu"].replace("+=", "-=")})
    refused = shell.json(*WHEEL, "--publish", index, status=1)
    assert refused["problems"][0]["code"] == "file-name-taken"
    assert refused["builds"][0]["id"] == refused["id"]
    assert shell.json("index", "show", index) == before


def test_a_wheel_whose_test_fails_is_not_published(shell):
    index = new_name()
    shell.write(sample() | {"tests/check.py": "import saxpy\nraise SystemExit(1)\n"})
    assert shell.json(*WHEEL, "--publish", index, status=1)["tests"]["failed"]
    shell.run("index", "show", index, status=2)


def test_reports_and_gates_see_into_it(shell, published):
    base = published[2]["builds"][0]["id"]
    assert "saxpy_kernel" in shell.run("kernels", base).stdout
    answer = shell.json("runs-on", published[0].folder / "cukiln-out" / FILE, "--gpu", "8.0")
    assert (answer["will_run"], answer["python"], answer["torch"]) == (True, OWN, None)
    files = sample()
    files["cukiln.toml"] += "[gates]\nsize_growth = 1\n"
    files["csrc/saxpy.cu"] = files["csrc/saxpy.cu"].replace("a * x[i]", "a / sinf(x[i])")
    shell.write(files)
    head = shell.json(*WHEEL, "--baseline", base, status=1)
    assert "saxpy_kernel" in head["problems"][0]["message"]
    assert "saxpy_kernel" in shell.run("diff", base, head["id"]).stdout


def test_a_lock_file_gives_the_same_bytes_under_docker_on_a_farm(published, tmp_path, docker_host):
    original = published[0].folder / "cukiln-out" / FILE
    settings = {"executor": "docker", "keep_packages": True, "env": {"DOCKER_HOST": docker_host}}
    with running_service(tmp_path / "home", **settings) as other:
        shell = Shell(tmp_path / "project", other.env)
        recipe = sample()["cukiln.toml"].replace("[wheel]", f'[wheel]\npython = "{OWN}"')
        shell.write(sample() | {"cukiln.toml": recipe})
        shell.run("toolchain", "lock")
        [locked] = json.loads((shell.folder / "cukiln.lock").read_text())["pythons"]
        build = shell.json(*WHEEL)
        assert "requirements" not in other.steps(build)
        assert (shell.folder / "cukiln-out" / FILE).read_bytes() == original.read_bytes()
        pinned = [each["sha256"] for each in (*locked["wheels"], *locked["packages"])]
        eventually(lambda: not BlobStore(tmp_path / "home/blobs").missing(pinned))
        assert "not-locked" in str(shell.json(*WHEEL, "--python", OTHER, "--dry-run")["problems"])


def test_published_wheels_outlive_collection(farm, published):
    shell, index, matrix, _ = published
    unpublished = farm.build({"k.cu": kernel()})
    farm.http.post("/store/gc", json={"keep_days": 1e-9}).raise_for_status()
    assert farm.http.get(f"/builds/{unpublished['id']}").status_code == 404
    url = f"{farm.url}/indexes/{index}/simple/cukiln-sample-saxpy/{FILE}"
    for address in (url, f"{url}.metadata"):
        assert httpx.get(address, auth=("", farm.token)).status_code == 200
    assert shell.json("verify", matrix["builds"][0]["id"])["outcome"] == "reproduced"
