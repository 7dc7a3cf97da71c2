import httpx
import pytest
from cli.commandline import SLOW_RECIPE, Shell
from support.forge import running_forge
from support.service import TOOLCHAIN, eventually, kernel, running_service

WITH_ONE_LEFT = {"toolchain": f"cuda-12.4,{TOOLCHAIN}", "archs": ["100"]}


@pytest.fixture
def shell(service, tmp_path):
    return Shell(tmp_path, service.env)


def test_a_toolchain_that_lacks_the_arch_is_skipped_and_named(shell):
    shell.write({"k.cu": kernel()})
    matrix = shell.json("build", "--arch", "100", "--toolchain", WITH_ONE_LEFT["toolchain"])
    [build] = matrix["builds"]
    assert (matrix["status"], matrix["compiles"]) == ("succeeded", build["compiles"])
    assert "cuda-12.4 is skipped" in matrix["problems"][0]["message"]
    assert list((shell.folder / "cukiln-out").glob(f"{TOOLCHAIN}/default/**/k.cubin"))
    assert build["id"] in shell.run("show", matrix["id"]).stdout
    assert "only its builds have kernels" in shell.run("kernels", matrix["id"], status=2).stderr


def test_a_repeated_option_keeps_the_last_and_says_so(shell):
    shell.write({"k.cu": kernel()})
    ran = shell.run(
        "build", "--arch", "80", "--toolchain", "12.4", "--toolchain", "13.0", "--dry-run"
    )
    assert "cuda-13.0" in ran.stdout
    assert "--toolchain 12.4,13.0 builds with each" in ran.stderr


def test_a_matrix_fails_with_its_builds_error(service, shell):
    matrix = service.submit({"k.cu": kernel("undeclared;")}, wait=800, **WITH_ONE_LEFT)
    assert (matrix["status"], matrix["refused"]) == ("failed", False)
    error = matrix["problems"][0]
    assert error["message"].startswith(f"{TOOLCHAIN} (build {matrix['builds'][0]['id']})")
    assert '"undeclared" is undefined' in error["message"]
    assert '"undeclared" is undefined' in shell.run("logs", matrix["id"]).stdout


def test_cancelling_a_matrix_cancels_its_builds(service):
    files = {"cukiln.toml": SLOW_RECIPE.format(marker="matrix")}
    matrix = service.submit(files, **WITH_ONE_LEFT)
    [build] = eventually(lambda: service.get(matrix)["builds"])
    service.http.post(f"/builds/{matrix['id']}/cancel").raise_for_status()
    assert service.finish(build)["status"] == "cancelled"


def test_each_build_is_gated_against_the_baselines_build_like_it(service):
    recipe = {"kernels": {"k": {"sources": "*.cu"}}, "gates": {"size_growth": 1}}
    source = "__global__ void k(float* out) {{ *out = {}; }}"
    base = service.build({"k.cu": source.format("1")}, recipe=recipe, **WITH_ONE_LEFT)
    files = {"k.cu": source.format("sinf(*out)")}
    head = service.submit(files, wait=800, recipe=recipe, baseline=base["id"], **WITH_ONE_LEFT)
    alone = service.submit(files, wait=800, recipe=recipe, baseline=base["id"], archs=["100"])
    assert [each["problems"][0]["code"] for each in (head, alone)] == ["gate-size-growth"] * 2
    assert service.http.get(f"/builds/{head['id']}/gates").json()["code"] == "is-a-matrix"


def test_a_matrix_and_its_builds_are_collected_together(tmp_path):
    with running_service(tmp_path, gc_grace_seconds=0) as service:
        large = f"__device__ char ballast[3 << 20] = {{1}};\n{kernel()}"
        pinned, _ = (service.build({"k.cu": text}, **WITH_ONE_LEFT) for text in (kernel(), large))
        service.http.put(f"/builds/{pinned['builds'][0]['id']}/pin", json={}).raise_for_status()
        service.http.post("/store/gc", json={"keep_mb": 2}).raise_for_status()
        kept = {each["id"] for each in service.items("/builds")}
        assert kept == {pinned["id"], pinned["builds"][0]["id"]}


def test_a_matrix_from_git_is_rebuilt_at_its_commit(tmp_path):
    with (
        running_forge(tmp_path / "git") as forge,
        running_service(tmp_path / "home", git_allow="http://127.0.0.1") as service,
    ):
        repository = forge.repository({"k.cu": kernel()})
        first = service.build(source=repository.source("main"), **WITH_ONE_LEFT)
        repository.commit({"k.cu": "broken"})
        answer = httpx.post(f"{first['url']}/rebuild", headers=service.http.headers, timeout=900)
        again = service.finish({"id": answer.headers["Location"].rpartition("/")[2]})
        assert service.hashes(again["builds"][0]) == service.hashes(first["builds"][0]) != {}


@pytest.mark.system
def test_two_toolchains_give_the_bytes_of_each_alone(service):
    files = {"k.cu": kernel()}
    matrix = service.build(files, toolchain=f"cuda-12.9,{TOOLCHAIN}")
    alone = [service.build(files, toolchain=each["label"]) for each in matrix["builds"]]
    assert list(map(service.hashes, matrix["builds"])) == list(map(service.hashes, alone))
    assert service.hashes(alone[0]) != service.hashes(alone[1])
