"""`--toolchain host`. A copy of a real toolkit stands for the one that a machine has installed."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from support.host_code import HOST_CODE, unstable, verified
from support.make_rules import EXPECTED, seen_in_each
from support.service import RunningService, eventually, kernel, running_service
from worker.sandbox.bench import Bench, installed
from worker.sandbox.mirror import Mirror

from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.roots.host import this_host
from cukiln_worker.roots.provide import provide

pytestmark = pytest.mark.system

TOOLS = ("nvcc", "nvcc.profile", "cudafe++", "fatbinary", "nvlink", "ptxas", "crt")
HEADER = "targets/x86_64-linux/include/site.h"


def toolkit_at(folder: Path, answer: int) -> Path:
    """With one header of its own. The rest is the conda toolchain's."""
    prefix = installed("cuda-13.0").prefix
    (folder / "bin").mkdir(parents=True)
    for part in ("nvvm", "targets", *(f"bin/{tool}" for tool in TOOLS)):
        if (prefix / part).is_dir():
            shutil.copytree(prefix / part, folder / part, symlinks=True)
        else:
            shutil.copy2(prefix / part, folder / part)
    (folder / HEADER).write_text(f"#define ANSWER {answer}\n")
    return folder


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return toolkit_at(tmp_path_factory.mktemp("cuda"), 41)


@pytest.fixture(scope="module")
def site(toolkit: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[RunningService]:
    home = tmp_path_factory.mktemp("home")
    with running_service(home, env={"CUDA_HOME": str(toolkit)}, executor="bubblewrap") as service:
        yield service


def source() -> dict[str, str]:
    return {
        "k.cu": "#include <site.h>\n" + kernel("*(int*)out = ANSWER;"),
        "cukiln.toml": '[kernels.k]\nsources = ["*.cu"]\noutputs = ["ptx"]',
    }


def ptx(service: RunningService, build: dict[str, object]) -> str:
    (path,) = service.hashes(build)
    return str(service.read(build, path).decode())


def test_a_build_is_marked_not_pinned_and_follows_an_upgrade(
    site: RunningService, toolkit: Path
) -> None:
    files = source()
    first = site.build(files, toolchain="host")
    assert (first["toolchain"]["name"], first["toolchain"]["pinned"]) == ("host", False)
    assert ", 41;" in ptx(site, first)
    assert site.build(files, toolchain="host")["compiles"]["reused"] == 1

    (toolkit / HEADER).write_text("#define ANSWER 42\n")
    second = site.build(files, toolchain="host")
    assert second["toolchain"]["digest"] != first["toolchain"]["digest"]
    assert ", 42;" in ptx(site, second)


def test_what_no_worker_can_do_is_refused_with_the_remedy(
    site: RunningService, mirror: Mirror
) -> None:
    for request, remedy in (
        ({"toolchain": "host", "archs": ["70"]}, "cuda-12.9"),
        ({"toolchain": f"image:127.0.0.1:{mirror.server_port}/cuda"}, "CUKILN_EXECUTOR=docker"),
    ):
        build = site.submit(source(), wait=200, **request)
        assert build["status"] == "failed"
        assert remedy in build["problems"][0]["remedy"]
    assert site.refusal(source(), toolchain="image:a b")["code"] == "bad-image"


def test_a_worker_with_another_toolkit_takes_none_of_the_steps(
    site: RunningService, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setitem(site.settings, "CUDA_HOME", str(toolkit_at(tmp_path, 7)))
    with site.worker():
        eventually(lambda: len(list(site.items("/workers"))) == 2)
        build = site.build(source(), toolchain="host", archs=["75", "80", "86", "89", "90", "120"])
    assert len({step["worker"] for step in site.steps(build).values()}) == 1


def test_the_sandbox_has_the_hosts_usr_read_only_and_a_constant_pid(
    toolkit: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("CUDA_HOME", str(toolkit))
    lock = Lock(name="host", kind="host", identity=this_host().identity)
    (tmp_path / "shim.c").write_text("int main(void) { return 0; }")
    paths = {"/usr/local/cuda-11.4": "/usr/local/cuda"}
    toolchain = provide(lock, Settings(), print, shim=tmp_path / "shim.c", paths=paths)
    with closing(choose_executor(Settings(executor="bubblewrap"))) as executor:
        bench = Bench(executor, toolchain, tmp_path)
        bench.add("k.cu", kernel())
        assert bench.output("/usr/local/cuda-11.4/bin/nvcc -V; /opt/toolchain/bin/nvcc -V") == ""
        compile_it = "/usr/local/lib/cukiln/nvcc -c k.cu && grep -ao 'tmpxft_[0-9a-f]*' k.o"
        assert set(bench.output(compile_it).split()) == {f"tmpxft_{4242:08x}"}
        assert bench.output("cat /usr/include/stdio.h") == Path("/usr/include/stdio.h").read_text()
        assert bench.output("test -w /usr/include || test -e /home || echo closed") == "closed\n"
    with pytest.raises(RefusedError, match="is on no worker"):
        provide(Lock(name="host", kind="host", identity="0" * 64), Settings(), print)


def test_its_make_remakes_shipped_files_and_its_gcc_is_seeded(site: RunningService) -> None:
    assert seen_in_each(site, toolchain="host") == EXPECTED
    report = verified(site, site.build(HOST_CODE, toolchain="host", archs=[]))
    assert (report["outcome"], unstable(report)) == ("reproduced", [])


def test_a_gcc_that_takes_no_seed_is_warned_of(site: RunningService, toolkit: Path) -> None:
    gcc, before = toolkit / "bin/gcc", (toolkit / HEADER).read_text()
    gcc.write_text('#!/bin/sh\nexec /usr/bin/gcc -specs="$0.specs" "$@"\n')
    gcc.with_suffix(".specs").write_text("*self_spec:\n-pipe\n\n")
    gcc.chmod(0o755)
    # The worker looks at a toolkit again only if it has changed.
    (toolkit / HEADER).write_text(f"{before}\n")
    try:
        build = site.build(HOST_CODE, toolchain="host", archs=[])
        report = verified(site, build)
    finally:
        gcc.unlink()
        (toolkit / HEADER).write_text(before)
    (warning,) = unstable(build)
    assert "could not be given a fixed one" in warning
    assert (report["outcome"], unstable(report)) == ("differs", [warning])
