"""A worker: Celery tasks that claim runs, do them, and hand their results in."""

import ctypes
import gc
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from cukiln.core.actions.action import Result
from cukiln.core.limits import MIB
from cukiln.core.problems import CukilnError, Problem, RefusedError, ServiceError
from cukiln.protocol import messages
from cukiln.protocol.broker import WORK_TASK, Broker, lane_queue, worker_queue
from cukiln.protocol.coordinator import Coordinator
from cukiln.protocol.messages import Claimant, Lease
from cukiln.settings import Settings
from cukiln.store.blobs import BlobStore
from cukiln.store.outage import OutageError
from cukiln_worker.executors.base import Executor
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.handlers import HANDLERS
from cukiln_worker.heartbeat import Heartbeat
from cukiln_worker.jobs.capacity import COMPILE, Capacity
from cukiln_worker.jobs.disk_watch import DiskWatch
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.log import Log
from cukiln_worker.jobs.memory import available_memory
from cukiln_worker.jobs.remains import keeping_remains
from cukiln_worker.jobs.workspaces import Workspaces
from cukiln_worker.jobs.wrappers import (
    blaming_full_disks,
    in_workspace,
    logged,
    metered,
    waiting_for_downloads,
    waiting_out_outages,
)
from cukiln_worker.test_runner.gpu_pool import GpuPool, visible_gpus
from cukiln_worker.toolchains.offers import ToolchainOffers

BEAT_SECONDS = 0.5
ANNOUNCE_SECONDS = 5
_M_ARENA_MAX = -8
"""glibc's number for that option of `mallopt`."""
_SPARE_THREADS = 16
"""For jobs that have lent their slots while they install a toolchain."""

log = logging.getLogger(__name__)


def _slots(settings: Settings, gpus: int) -> dict[str, int]:
    if settings.gpu_only and not gpus:
        raise ServiceError(
            "no-gpu",
            "CUKILN_GPU_ONLY is set, but no GPU is visible on this machine.",
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or unset CUKILN_GPU_ONLY.",
        )
    building = {"compile": settings.jobs, "driver": max(2, settings.jobs // 4)}
    return ({} if settings.gpu_only else building) | ({"gpu": gpus} if gpus else {})


class Worker:
    def __init__(
        self, settings: Settings, coordinator: Coordinator, blobs: BlobStore, broker: Broker
    ) -> None:
        self._settings, self._coordinator = settings, coordinator
        self._blobs, self._broker = blobs, broker
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        self._gpus = GpuPool(visible_gpus())
        self._slots = _slots(settings, len(self._gpus.kinds))
        chosen_mb = settings.worker_memory_mb
        memory = chosen_mb * MIB if chosen_mb else available_memory()
        self._capacity = Capacity(self._slots, memory, self._offer_compile_slots)
        self._jobs: dict[str, Job] = {}
        self._heartbeat = Heartbeat(coordinator, self._jobs, settings.lease_seconds)
        self._claiming = self._capacity.claiming
        self.is_draining = False
        self._is_stopping = False
        self._workspaces = Workspaces(settings.home / "work", self.name)
        self._executor: Executor | None = None
        if settings.broker_url:
            # A farm's worker must not join without a sandbox. A local one does, so that each
            # build can tell its user how to fix the machine.
            self._executor = choose_executor(settings)
        self._offers = ToolchainOffers(coordinator, blobs, self._executor_name)

    def stop(self, *, at_once: bool) -> None:
        self.is_draining = True
        self._is_stopping |= at_once

    def serve(self) -> int:
        # A full collection would walk all that was imported, and stop every job for 0.1 s.
        gc.freeze()
        # Otherwise each thread keeps a heap of its own, as large as the texts that it has read.
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)
        # Hundreds of threads answer a driver's calls, and each waits this long after a system call.
        sys.setswitchinterval(0.001)
        self._announce()
        consumer = threading.Thread(target=self._consume, name="celery", daemon=True)
        consumer.start()
        self._heartbeat.start()
        slots = ", ".join(f"{count} {lane}" for lane, count in self._slots.items())
        log.info("Worker %s is ready, with these slots: %s", self.name, slots)
        announced = time.monotonic()
        while consumer.is_alive() and not self._has_drained():
            time.sleep(BEAT_SECONDS)
            try:
                self._beat()
                if time.monotonic() - announced > ANNOUNCE_SECONDS:
                    self._announce()
                    announced = time.monotonic()
            except Exception:
                log.exception("Could not report to the service")
        if self._executor:
            self._executor.close()
        self._workspaces.close()
        self._coordinator.leave(self.name)
        return 0 if self.is_draining else 3

    def _has_drained(self) -> bool:
        with self._claiming:
            return self.is_draining and not self._jobs

    def _consume(self) -> None:
        celery = self._broker.celery

        def work(lane: str) -> None:
            while job := self._claim(lane):
                try:
                    self._run(job)
                finally:
                    if job.gpu:
                        self._gpus.release(job.gpu)
                    self._capacity.release(job.share)
                    del self._jobs[job.lease.token]

        celery.task(name=WORK_TASK)(work)
        celery.WorkController(
            hostname=self.name,
            pool_cls="threads",
            concurrency=sum(self._slots.values()) + _SPARE_THREADS,
            queues=[worker_queue(self.name), *map(lane_queue, self._slots)],
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        ).start()

    def _claimant(self, lane: str) -> Claimant | None:
        """None unless it has room in the lane."""
        capacity = self._capacity
        if self.is_draining or capacity.free_slots(lane) <= 0:
            return None
        offers = self._gpus.offers() if lane == "gpu" else self._offers.current()
        room = capacity.free_memory(lane)
        return Claimant(self.name, self._executor_name, lane, room, offers, capacity.installing())

    def _claim(self, lane: str) -> Job | None:
        with self._claiming:
            claimant = self._claimant(lane)
            if (lease := self._coordinator.claim(claimant) if claimant else None) is None:
                return None
            self._jobs[lease.token] = job = self._job(lease)
            return job

    def _job(self, lease: Lease) -> Job:
        limits, test = self._settings.limits, lease.action.test
        share = self._capacity.take(lease.action.lane, lease.memory)
        return Job(
            lease,
            self._settings,
            self._blobs,
            self._coordinator,
            self._sandboxes,
            self._workspaces,
            share,
            replace(limits, memory_bytes=min(limits.memory_bytes, share.memory_limit)),
            Log(self._blobs, limits.log_bytes),
            DiskWatch(self._workspaces.parent),
            gpu=self._gpus.take(test.gpu) if test and test.gpu else None,
        )

    def _sandboxes(self) -> Executor:
        self._executor = self._executor or choose_executor(self._settings)
        return self._executor

    @cached_property
    def _executor_name(self) -> str:
        try:
            return self._sandboxes().name
        except CukilnError:
            return "none"

    def _run(self, job: Job) -> None:
        coordinator, lease = self._coordinator, job.lease
        try:
            handler = keeping_remains(HANDLERS[job.action.kind])
            handler = metered(blaming_full_disks(in_workspace(handler)))
            result = waiting_out_outages(logged(waiting_for_downloads(handler)))(job)
        except RefusedError as error:
            coordinator.finish(lease, Result(problem=error.problem(), blame="request"))
        except CukilnError as error:
            log.warning("%s: %s", lease.step, error)
            coordinator.give_back(lease, error.problem())
        except Exception as error:
            log.exception("%s: the worker failed", lease.step)
            cause = f"The worker {self.name} failed: {error}."
            coordinator.give_back(lease, Problem("error", "worker-failed", cause, "See its log."))
        else:
            lacked_memory = result.problem and result.problem.code == "out-of-memory"
            if job.cancelled.is_set():
                coordinator.give_back(lease, None)
            elif lacked_memory and job.share.shared_the_machine:
                coordinator.give_back(lease, None, alone=True)
            else:
                coordinator.finish(lease, result)

    def _beat(self) -> None:
        for job in list(self._jobs.values()) if self._is_stopping else ():
            job.cancelled.set()
        self._offers.renew()
        # This makes up for lost messages, and for those that went to a busy worker.
        self._offer(self._slots)

    def _offer_compile_slots(self) -> bool:
        with suppress(OutageError):
            return self._offer([COMPILE])
        return False

    def _offer(self, among: Iterable[str]) -> bool:
        """Has this worker claim what fits its free slots. False if there is nothing."""
        claimants = filter(None, map(self._claimant, among))
        lanes = [each.lane for each in claimants if self._coordinator.has_work(each)]
        self._broker.nudge({lane: self._capacity.free_slots(lane) for lane in lanes}, self.name)
        return bool(lanes)

    def _announce(self) -> None:
        me = messages.Worker(
            name=self.name,
            executor=self._executor_name,
            jobs=self._slots.get("compile", 0),
            gpus=self._gpus.kinds,
            memory_bytes=self._capacity.memory,
            seen_at=datetime.now(UTC),
        )
        self._coordinator.announce(me)
