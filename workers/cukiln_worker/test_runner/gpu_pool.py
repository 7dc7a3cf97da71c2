"""A worker's GPUs, each of which runs one test at a time."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from cukiln.core.problems import CukilnError
from cukiln.core.test_reports.cases import GpuKind
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.gpus import Gpu, list_gpus

_POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


def visible_gpus() -> list[Gpu]:
    """CUDA_VISIBLE_DEVICES narrows them, by nvidia-smi's numbers or by UUID."""
    try:
        gpus = list_gpus()
    except CukilnError as error:
        log.warning("This worker offers no GPU: %s", error)
        return []
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return gpus
    words = {word.strip() for word in chosen.split(",")}
    starts = tuple(word for word in words if word.startswith("GPU-"))
    return [gpu for gpu in gpus if str(gpu.index) in words or gpu.uuid.startswith(starts)]


def kind_of(gpu: Gpu) -> GpuKind:
    return GpuKind(name=gpu.name, capability=gpu.capability, driver=gpu.driver)


class GpuPool:
    """The caller must hold the worker's claim lock from `offers` until `take`."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self.kinds = [kind_of(gpu) for gpu in gpus]
        self._free = list(gpus)

    def offers(self) -> frozenset[str]:
        return frozenset(kind_of(gpu).tag for gpu in self._free.copy())

    def take(self, kind: GpuKind) -> Gpu:
        gpu = next(gpu for gpu in self._free if kind_of(gpu) == kind)
        self._free.remove(gpu)
        return gpu

    def release(self, gpu: Gpu) -> None:
        self._free.append(gpu)


@contextmanager
def holding_gpu(job: Job) -> Iterator[None]:
    """Locks the job's GPU, if it has one, against the other workers of this machine.

    A job that is cancelled stops waiting for the lock.
    """
    if job.gpu is None:
        yield
        return
    job.meter.show(f"Waiting for {job.gpu.name}")
    job.settings.cache.mkdir(parents=True, exist_ok=True)
    lock = FileLock(job.settings.cache / f"{job.gpu.uuid}.lock")
    while not lock.is_locked and not job.cancelled.is_set():
        with suppress(Timeout):
            lock.acquire(timeout=_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
