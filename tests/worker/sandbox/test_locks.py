"""The bundled locks, and locks with a recipe's extra packages."""

import subprocess
from pathlib import Path

import pytest
from worker.sandbox.bench import bundled_lock
from worker.sandbox.mirror import Mirror

from cukiln.conda.solve import extend_lock
from cukiln.conda.tools import Tool, find_tool
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings


@pytest.mark.parametrize(
    ("version", "has", "lacks"),
    [
        ("12.4", "sm_90a", "sm_100"),
        ("12.6", "sm_90a", "sm_100"),
        ("12.8", "sm_120a", "sm_120f"),
        ("12.9", "sm_120f", "sm_110"),
        ("13.0", "sm_110f", "sm_70"),
        ("13.2", "sm_121a", "sm_80a"),
    ],
)
def test_a_bundled_lock_knows_its_nvcc(version: str, has: str, lacks: str) -> None:
    lock = bundled_lock(f"cuda-{version}")
    assert lock.nvcc.startswith(f"{version}.")
    assert has in lock.archs
    assert lacks not in lock.archs


def test_extras_keep_every_version_of_the_base(mirror: Mirror, tmp_path: Path) -> None:
    base = Lock(name="x", nvcc="1.0", packages=(mirror.publish("nvcc"),))
    base_digest = base.digest
    mirror.publish("nvcc", "2.0")
    mirror.publish("blas", "2.0", ["nvcc >=2"])
    blas, fft = mirror.publish("blas", "1.0", ["nvcc"]), mirror.publish("fft")
    lock = extend_lock(base, ["fft>=1", "blas"], tmp_path, mirror.url)
    assert lock.packages == (blas, fft, *base.packages)
    assert (lock.name, lock.nvcc, lock.extras) == ("x", "1.0", ("blas", "fft>=1"))
    assert lock.digest != base_digest


def test_python_gives_way_to_a_package_built_for_cuda(mirror: Mirror, tmp_path: Path) -> None:
    nvcc = mirror.publish("nvcc")
    base = Lock(name="x", packages=(nvcc, mirror.publish("python", "3.12")))
    mirror.publish("nvcc", "2.0")
    newer = mirror.publish("python", "3.13")
    torch = mirror.publish("torch", "2.0", ["python >=3.13", "__cuda"])
    assert extend_lock(base, ["torch"], tmp_path, mirror.url).packages == (nvcc, newer, torch)


@pytest.mark.parametrize("spec", ["absent", "nvcc=2", "nvcc>=,"])
def test_an_extra_that_does_not_fit_is_refused(mirror: Mirror, tmp_path: Path, spec: str) -> None:
    base = Lock(name="x", packages=(mirror.publish("nvcc"),))
    mirror.publish("nvcc", "2.0")
    with pytest.raises(RefusedError, match="loosen their versions"):
        extend_lock(base, [spec], tmp_path, mirror.url)


@pytest.mark.parametrize("spec", ["other::a", "{url}/a-1-0.conda", "a[channel=b]", "a.conda", ""])
def test_an_extra_from_elsewhere_is_refused(mirror: Mirror, tmp_path: Path, spec: str) -> None:
    with pytest.raises(RefusedError, match="Channels, URLs and files are refused"):
        extend_lock(Lock(name="x"), [spec.format(url=mirror.url)], tmp_path, mirror.url)


@pytest.mark.system
@pytest.mark.parametrize("tool", ["redis-server", "bwrap"])
def test_a_tool_that_the_system_lacks_comes_from_its_lock(
    tool: Tool, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("PATH", str(tmp_path))
    settings = Settings()
    program = find_tool(tool, settings)
    assert program.is_relative_to(settings.cache)
    subprocess.run([program, "--version"], check=True)
