"""A package's server that is down is waited for once, as long as it asks."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from support.forge import running_forge, sha256
from support.service import TOOLCHAIN, eventually, kernel, running_service

from cukiln import catalog
from cukiln.conda.download import download_packages, uncached
from cukiln.conda.download_retries import retrying_downloads
from cukiln.core.problems import ServiceError
from cukiln.core.toolchains.lock import Lock, Package
from cukiln.network.retries import HostDownError


@pytest.fixture
def channel(tmp_path):
    with running_forge(tmp_path / "channel") as started:
        yield started


def publish(channel, name, *faults):
    content, file = name.encode(), f"{name}-1-0.conda"
    path = f"/conda-forge/linux-64/{file}"
    channel.files[path] = content
    channel.fail(path, *faults)
    return Package(subdir="linux-64", file=file, sha256=sha256(content), size=len(content))


def download(channel, packages, seconds, cancelled=None):
    with retrying_downloads(seconds, cancelled):
        lock = Lock(name="x", packages=tuple(packages))
        download_packages(lock, channel.root, channel.url, lambda *_: None)


def test_a_server_is_waited_for_as_long_as_it_asks(channel):
    packages = [publish(channel, "a", (429, {"Retry-After": 4}))]
    download(channel, packages, 60)
    assert (uncached(packages, channel.root), len(channel.seen)) == ([], 2)


def test_a_package_that_a_mirror_folder_lacks_is_a_failed_download(tmp_path):
    package = Package(subdir="linux-64", file="a-1-0.conda", sha256=sha256(b"a"), size=1)
    lock, mirror = Lock(name="x", packages=(package,)), (tmp_path / "mirror").as_uri()
    with pytest.raises(ServiceError, match="No such file") as raised:
        download_packages(lock, tmp_path / "cache", mirror, lambda *_: None)
    assert raised.value.code == "download-failed"


def test_a_cancel_ends_the_wait(channel):
    packages, cancelled = [publish(channel, "a", (429, {"Retry-After": 100}))], Event()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(download, channel, packages, 600, cancelled)
        eventually(lambda: channel.seen)
        cancelled.set()
        assert isinstance(waiting.exception(30), HostDownError)


def test_a_server_that_stays_down_is_not_waited_for_by_each_package_or_step(channel):
    packages = [publish(channel, f"p{number}", *[503] * 9) for number in range(40)]
    with pytest.raises(HostDownError, match="It was tried"):
        download(channel, packages, 1)
    assert len(set(channel.seen)) < len(packages)
    channel.seen.clear()
    with pytest.raises(HostDownError):
        download(channel, packages[:1], 1)
    assert len(channel.seen) == 1


@pytest.mark.system
def test_a_step_uses_the_workers_budget_and_is_not_queued_again(channel, tmp_path, service):
    service.build({"k.cu": kernel()})
    lock = catalog.toolchains()[TOOLCHAIN]
    absent = publish(channel, "absent", *[(429, {"Retry-After": 4})] * 9)
    lock = lock.model_copy(update={"packages": (*lock.packages, absent), "extras": ("fmt",)})
    files = {
        "k.cu": kernel(),
        "cukiln.toml": 'packages = ["fmt"]\n[kernels.k]\nsources = ["*.cu"]',
        "cukiln.lock": f'{{"toolchains": [{lock.encode().decode()}]}}',
    }
    with running_service(tmp_path, conda_mirror=channel.url, fetch_retry_seconds=5) as own:
        build = own.submit(files, wait=100)
    assert (build["status"], build["problems"][0]["code"]) == ("error", "download-failed")
    assert len(channel.seen) == 2
