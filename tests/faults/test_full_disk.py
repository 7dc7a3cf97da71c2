"""A full disk must not become a result: neither a file cut short nor a failure of the sources."""

import random
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from support.dockerd import private_engine
from support.service import kernel, running_service
from support.small_disk import resize, small_disk

from cukiln.core.limits import MIB

pytestmark = pytest.mark.system

ROOMY, TIGHT = 512 * MIB, 96 * MIB
PAGE = 4096
FILL = "head -c 128M /dev/zero >/tmp/filler 2>&-; sleep 1"
"""Fills a tight disk and not a roomy one, and says nothing of it."""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with small_disk(home / "work", ROOMY), running_service(home, jobs=1) as service:
        yield service


@pytest.fixture
def disk(own):
    """The disk of the worker's workspaces."""
    yield own.home / "work"
    resize(own.home / "work", ROOMY)


def ending(build):
    return build["status"], [problem["code"] for problem in build["problems"]]


def peak_use(disk, work):
    peak = 0
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        while not wait([working], 0.001).done:
            peak = max(peak, shutil.disk_usage(disk).used)
        working.result()
    return peak


def test_a_cubin_is_whole_though_its_last_page_did_not_fit(own, disk):
    def sources():
        # The array makes the cubin the largest file, so the disk is fullest when ptxas ends.
        return {"k.cu": "__device__ char big[5000000] = {1};\n" + kernel("*out = big[*out > 0];")}

    # The first compiles also leave a shared prefix, which later ones only read.
    for _ in range(3):
        own.build(sources())
    peak = peak_use(disk, lambda: own.build(sources()))
    built = []
    for missing_pages in range(3):
        files = sources()
        resize(disk, peak - missing_pages * PAGE)
        build = own.submit(files, wait=4)
        resize(disk, ROOMY)
        built.append((files, own.finish(build)))
    for files, build in built:
        assert ending(build) == ("succeeded", [])
        assert own.hashes(build) == own.hashes(own.build(files, no_cache=True))


@pytest.mark.parametrize("otherwise", ["true", "exit 1"])
@pytest.mark.parametrize("kind", ["generate", "command"])
def test_a_disk_that_has_room_again_at_the_end_is_still_blamed(own, disk, kind, otherwise):
    script = f"{FILL}; echo whole >made || ending={otherwise!r}; rm /tmp/filler"
    step = {"run": ["sh", "-c", f"exec 2>/dev/null; {script}; $ending"], "artifacts": ["made"]}
    asked = {"files": {"k.cu": kernel()}} | {
        "generate": {"recipe": {"generate": {"g": step | {"outputs": ["made"]}}}},
        "command": {"recipe": {"command": step}, "archs": []},
    }[kind]
    resize(disk, TIGHT)
    assert ending(own.submit(wait=800, **asked)) == ("error", ["disk-full"])
    resize(disk, ROOMY)
    assert own.read(own.build(**asked), "default/made") == b"whole\n"


def test_a_host_compile_beside_a_full_disk_is_not_cached(own, disk):
    run = ["sh", "-c", f"{FILL}; rm /tmp/filler; gcc -c a.c; sleep 1.1; gcc -c b.c"]
    recipe = {"command": {"run": run, "artifacts": ["*.o"]}}
    asked = {"files": {"a.c": "int a;\n", "b.c": "int b;\n"}, "recipe": recipe, "archs": []}
    resize(disk, TIGHT)
    assert ending(own.submit(wait=800, **asked)) == ("error", ["disk-full"])
    resize(disk, ROOMY)
    assert own.build(**asked)["host_compiles"] == {"total": 2, "done": 2, "reused": 0}


def test_a_command_that_passes_a_limit_publishes_nothing_from_a_full_disk(tmp_path):
    run = ["sh", "-c", f"{FILL}; echo whole >made; rm /tmp/filler; sleep 60"]
    recipe = {"command": {"run": run, "artifacts": ["made"]}}
    with small_disk(tmp_path / "work", TIGHT), running_service(tmp_path, action_seconds=2) as own:
        build = own.submit({"note": "text"}, recipe=recipe, archs=[], wait=800)
        assert (ending(build), own.hashes(build)) == (("error", ["disk-full"]), {})


@pytest.mark.parametrize("filler", ["output", "source"])
def test_what_filled_the_disk_is_removed_for_the_next_build(own, disk, filler):
    run = ["sh", "-c", "head -c 48M /dev/zero >big"]
    asked = {
        "output": {
            "files": {"note": "text"},
            "recipe": {"command": {"run": run, "artifacts": ["big"]}},
            "archs": [],
        },
        "source": {"files": {"k.cu": kernel(), "big.txt": "x" * 48 * MIB}},
    }[filler]
    resize(disk, TIGHT)
    assert ending(own.submit(wait=800, **asked)) == ("error", ["disk-full"])
    own.build({"k.cu": kernel()})


def test_a_fetch_on_a_full_disk_is_not_blamed_on_the_url(tmp_path):
    repository, home = tmp_path / "repository", tmp_path / "home"
    repository.mkdir()
    (repository / "k.cu").write_text(kernel())
    (repository / "noise").write_bytes(random.Random(1).randbytes(TIGHT + MIB))
    for words in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all"):
        subprocess.run(["git", *words.split()], cwd=repository, check=True)
    url = f"file://{repository}"
    with small_disk(home, TIGHT), running_service(home, git_allow=url) as own:
        build = own.submit(source={"git": {"url": url}}, wait=800)
        assert ending(build) == ("error", ["disk-full"])
        own.build({"k.cu": kernel()})


def test_a_docker_engine_with_no_room_is_not_said_to_be_down(tmp_path):
    with (
        # Not under pytest's folders: a unix socket's path must be short.
        tempfile.TemporaryDirectory(prefix="dockerd-") as folder,
        small_disk(Path(folder, "data"), 16 * MIB),
        private_engine(Path(folder)) as host,
        running_service(tmp_path, env={"DOCKER_HOST": host}, executor="docker") as service,
    ):
        build = service.submit({"k.cu": kernel()}, wait=800)
    assert build["status"] == "error"
    (problem,) = build["problems"]
    assert "no space left on device" in problem["message"]
    assert "docker system df" in problem["remedy"]
