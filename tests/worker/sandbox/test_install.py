"""A lock is installed whole, checked, and once."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock
from support.service import eventually
from worker.sandbox.mirror import Mirror

from cukiln.conda.install import install_folder, install_lock
from cukiln.conda.sealed import make_once
from cukiln.core.problems import ServiceError
from cukiln.core.sandbox import EPOCH
from cukiln.core.toolchains.lock import Lock

INSTALLER = """
import sys, pathlib
from cukiln.conda.install import install_lock
from cukiln.core.toolchains.lock import Lock
lock, cache, mirror = Lock.model_validate_json(sys.argv[1]), pathlib.Path(sys.argv[2]), sys.argv[3]
install_lock(lock, cache, mirror=mirror, target_prefix="/opt/x", progress=lambda *_: None)
"""


def install(lock: Lock, cache: Path, url: str, prefix: str | None = "/opt/x") -> Path:
    return install_lock(lock, cache, mirror=url, target_prefix=prefix, progress=lambda *_: None)


def installer(lock: Lock, cache: Path, mirror: Mirror) -> list[str]:
    return [sys.executable, "-c", INSTALLER, lock.model_dump_json(), str(cache), mirror.url]


def says(program: Path) -> str:
    return subprocess.check_output([program], text=True).strip()


def test_an_install_shows_nothing_of_its_place_or_time(mirror: Mirror, tmp_path: Path) -> None:
    prefix = install(Lock(name="x", packages=(mirror.publish("a"),)), tmp_path, mirror.url)
    assert says(prefix / "bin/a") == "1.0 /opt/x"
    for path in prefix.rglob("*"):
        assert path.stat().st_mtime == EPOCH
        assert path.is_dir() or bytes(tmp_path) not in path.read_bytes()


def test_a_tool_works_where_it_lies(mirror: Mirror, tmp_path: Path) -> None:
    prefix = install(Lock(name="x", packages=(mirror.publish("a"),)), tmp_path, mirror.url, None)
    assert says(prefix / "bin/a") == f"1.0 {prefix}"


def test_a_shared_package_is_fetched_once_and_progress_counts_the_rest(
    mirror: Mirror, tmp_path: Path
) -> None:
    a, b = mirror.publish("a"), mirror.publish("b")
    install(Lock(name="x", packages=(a,)), tmp_path, mirror.url)
    reports: list[tuple[int, int]] = []
    install_lock(
        Lock(name="y", packages=(a, b)),
        tmp_path,
        mirror=f"{mirror.url}/conda-forge/",
        target_prefix="/opt/x",
        progress=lambda done, total: reports.append((done, total)),
    )
    assert mirror.downloads == [a.file, b.file]
    assert (reports[0], reports[-1]) == ((0, b.size), (b.size, b.size))


def test_installs_at_once_share_one_download(mirror: Mirror, tmp_path: Path) -> None:
    lock = Lock(name="x", packages=(mirror.publish("a"),))
    mirror.may_finish.clear()
    with subprocess.Popen(installer(lock, tmp_path, mirror)) as other, ThreadPoolExecutor() as pool:
        assert mirror.half_sent.wait(60)
        ours = [pool.submit(install, lock, tmp_path, mirror.url) for _ in range(2)]
        mirror.may_finish.set()
        assert [says(each.result() / "bin/a") for each in ours] == ["1.0 /opt/x"] * 2
    assert other.returncode == 0
    assert len(mirror.downloads) == 1


def test_an_install_that_is_stuck_unpacking_holds_up_no_other(
    mirror: Mirror, tmp_path: Path
) -> None:
    shared, slow, quick = (mirror.publish(name) for name in ("shared", "slow", "quick"))
    unpacked = tmp_path / "unpacked"
    unpacked.mkdir()
    with ThreadPoolExecutor() as pool, FileLock(unpacked / f"{slow.sha256}.lock"):
        stuck = pool.submit(install, Lock(name="x", packages=(shared, slow)), tmp_path, mirror.url)
        eventually((unpacked / shared.sha256).exists)
        other = install(Lock(name="y", packages=(shared, quick)), tmp_path, mirror.url)
        assert says(other / "bin/quick") == "1.0 /opt/x"
        assert not stuck.done()
    assert says(stuck.result() / "bin/slow") == "1.0 /opt/x"
    assert (other / "share/shared").samefile(stuck.result() / "share/shared")
    assert sorted(path.name for path in other.iterdir()) == ["CACHEDIR.TAG", "bin", "share"]


def test_an_install_killed_half_way_is_redone(mirror: Mirror, tmp_path: Path) -> None:
    lock = Lock(name="x", packages=(mirror.publish("a"),))
    mirror.may_finish.clear()
    with subprocess.Popen(installer(lock, tmp_path, mirror)) as victim:
        assert mirror.half_sent.wait(60)
        victim.kill()
    assert not install_folder(lock, tmp_path, "/opt/x").exists()
    mirror.may_finish.set()
    assert says(install(lock, tmp_path, mirror.url) / "bin/a") == "1.0 /opt/x"
    assert not [*tmp_path.rglob("*.draft-*"), *tmp_path.rglob("partial")]


def test_a_half_filled_folder_never_appears(tmp_path: Path) -> None:
    def fill(draft: Path) -> None:
        (draft / "half").touch()
        raise OSError("No space left on device")

    with pytest.raises(ServiceError, match="CUKILN_CACHE"):
        make_once(tmp_path / "made", fill)
    assert not list(tmp_path.rglob("half"))


def test_a_package_with_another_hash_is_refused_and_not_kept(
    mirror: Mirror, tmp_path: Path
) -> None:
    package = mirror.publish("a")
    lock, good = Lock(name="x", packages=(package,)), mirror.archives[package.file]
    mirror.archives[package.file] = good[::-1]
    with pytest.raises(ServiceError, match=package.sha256):
        install(lock, tmp_path, mirror.url)
    mirror.archives[package.file] = good
    assert says(install(lock, tmp_path, mirror.url) / "bin/a") == "1.0 /opt/x"


def test_a_missing_package_is_named_without_the_mirrors_password(
    mirror: Mirror, tmp_path: Path
) -> None:
    lock = Lock(name="x", packages=(mirror.publish("a"),))
    mirror.archives.clear()
    with pytest.raises(ServiceError, match=r"a-1\.0-0.*404.*CUKILN_CONDA_MIRROR") as caught:
        install(lock, tmp_path, mirror.url.replace("//", "//me:hush@"))
    assert "hush" not in str(caught.value)
