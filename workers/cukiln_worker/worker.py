"""A worker: Celery tasks that claim runs, and the heartbeat that keeps their leases."""

import logging
import os
import socket
import threading
import time
from datetime import UTC, datetime
from functools import cached_property

from cukiln.app import documents
from cukiln.app.service import Service
from cukiln.app.work import fleet, leases
from cukiln.app.work.scheduling import Claimant
from cukiln.core.actions.action import Result
from cukiln.core.limits import MIB
from cukiln.core.problems import CukilnError, Problem, RefusedError, ServiceError
from cukiln.protocol.broker import WORK_TASK, lane_queue, worker_queue
from cukiln.settings import Settings
from cukiln_worker.executors.base import Executor
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.handlers import HANDLERS
from cukiln_worker.jobs.capacity import Capacity
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.memory import available_memory
from cukiln_worker.jobs.workspaces import Workspaces
from cukiln_worker.test_runner.gpu_pool import GpuPool, visible_gpus
from cukiln_worker.toolchains.offers import ToolchainOffers

BEAT_SECONDS = 0.5
ANNOUNCE_SECONDS = 5
_SPARE_THREADS = 2

log = logging.getLogger(__name__)


def _slots(settings: Settings, gpus: int) -> dict[str, int]:
    if settings.gpu_only and not gpus:
        raise ServiceError(
            "no-gpu",
            "CUKILN_GPU_ONLY is set, and this machine shows no GPU.",
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or unset it.",
        )
    building = {"compile": settings.jobs, "driver": max(2, settings.jobs // 4)}
    return ({} if settings.gpu_only else building) | ({"gpu": gpus} if gpus else {})


class Worker:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        self._gpus = GpuPool(visible_gpus())
        self._slots = _slots(service.settings, len(self._gpus.kinds))
        chosen_mb = service.settings.worker_memory_mb
        self._capacity = Capacity(self._slots, chosen_mb * MIB if chosen_mb else available_memory())
        self._jobs: dict[str, Job] = {}
        self._claiming = threading.Lock()
        self.is_draining = False
        self._is_stopping = False
        self._workspaces = Workspaces(service.settings.home / "work", self.name)
        self._executor: Executor | None = None
        if service.settings.broker_url:
            # A farm's worker must not join without a sandbox. A local one does, so that each
            # build can tell its user how to mend the machine.
            self._executor = choose_executor(service.settings)
        self._offers = ToolchainOffers(service, self._executor_name)

    def stop(self, *, at_once: bool) -> None:
        self.is_draining = True
        self._is_stopping |= at_once

    def serve(self) -> int:
        self._announce()
        consumer = threading.Thread(target=self._consume, name="celery", daemon=True)
        consumer.start()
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
                log.exception("The heartbeat failed")
        if self._executor:
            self._executor.close()
        self._workspaces.close()
        fleet.leave(self._service, self.name)
        return 0 if self.is_draining else 3

    def _has_drained(self) -> bool:
        with self._claiming:
            return self.is_draining and not self._jobs

    def _consume(self) -> None:
        celery = self._service.broker.celery

        def work(lane: str) -> None:
            while job := self._claim(lane):
                try:
                    self._run(job)
                finally:
                    if job.gpu:
                        self._gpus.give(job.gpu)
                    self._capacity.give(job.share)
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

    def _wanting(self, lane: str) -> Claimant | None:
        """This worker as a claimant, if it has room in the lane and something there fits."""
        if self.is_draining or self._capacity.free_slots(lane) <= 0:
            return None
        memory = self._capacity.free_memory(lane)
        offers = self._gpus.offers() if lane == "gpu" else self._offers.current()
        claimant = Claimant(self.name, self._executor_name, lane, memory, offers)
        return claimant if leases.has_ready_work(self._service, claimant) else None

    def _claim(self, lane: str) -> Job | None:
        with self._claiming:
            claimant = self._wanting(lane)
            lease = leases.claim(self._service, claimant) if claimant else None
            if lease is None:
                return None
            job = Job(self._service, lease, self._sandboxes, self._workspaces, self._capacity)
            if lease.action.test and lease.action.test.gpu:
                job.gpu = self._gpus.take(lease.action.test.gpu)
            self._jobs[lease.token] = job
            return job

    def _sandboxes(self) -> Executor:
        self._executor = self._executor or choose_executor(self._service.settings)
        return self._executor

    @cached_property
    def _executor_name(self) -> str:
        try:
            return self._sandboxes().name
        except CukilnError:
            return "none"

    def _run(self, job: Job) -> None:
        try:
            with job:
                result = HANDLERS[job.action.kind](job)
        except RefusedError as error:
            refusal = Result(problem=error.problem(), blame="request")
            leases.finish(self._service, job.lease, refusal)
        except CukilnError as error:
            log.warning("%s: %s", job.lease.step, error)
            leases.give_back(self._service, job.lease, error.problem())
        except Exception as error:
            log.exception("%s: the worker failed", job.lease.step)
            cause = f"The worker {self.name} failed: {error}."
            fault = Problem("error", "worker-failed", cause, "See its log.")
            leases.give_back(self._service, job.lease, fault)
        else:
            if job.cancelled.is_set():
                leases.give_back(self._service, job.lease, None)
            elif (
                job.share.had_company and result.problem and result.problem.code == "out-of-memory"
            ):
                leases.retry_alone(self._service, job.lease)
            else:
                leases.finish(self._service, job.lease, result)

    def _beat(self) -> None:
        jobs = dict(self._jobs)
        # All report together, in one transaction.
        due = jobs if any(job.is_due_to_report() for job in jobs.values()) else {}
        progress = {token: (job.lease.run, job.progress()) for token, job in due.items()}
        lost = leases.renew(self._service, progress) if progress else set()
        for token, job in jobs.items():
            if token in lost or self._is_stopping:
                job.cancelled.set()
        self._offers.renew()
        # This makes up for lost messages, and for those that went to a busy worker.
        lanes = filter(self._wanting, self._slots)
        unserved = {lane: self._capacity.free_slots(lane) for lane in lanes}
        self._service.broker.nudge(unserved, self.name)

    def _announce(self) -> None:
        me = documents.Worker(
            name=self.name,
            executor=self._executor_name,
            jobs=self._slots.get("compile", 0),
            gpus=self._gpus.kinds,
            memory_bytes=self._capacity.memory,
            seen_at=datetime.now(UTC),
        )
        fleet.announce(self._service, me)
