"""What surrounds every handler, whatever its kind of action."""

import logging
from contextlib import suppress
from dataclasses import replace

from cukiln import logs
from cukiln.conda.download_retries import retrying_downloads
from cukiln.core.actions.action import Result
from cukiln.core.problems import CukilnError, RefusedError, ServiceError
from cukiln.network.retries import HostDownError
from cukiln.store.outage import OutageError, retry_through_outage, says_disk_full
from cukiln_worker.jobs.capacity import COMPILE
from cukiln_worker.jobs.job import Handler, Job

_FULL_DISK_SECONDS = 20
"""Short, since another worker may well have room."""
_FULL_DISK_REMEDY = "Free some space on the worker; see `cukiln gc`, or `docker system df`."
log = logging.getLogger(__name__)


def logged(handler: Handler) -> Handler:
    def handle(job: Job) -> Result:
        # Left in place afterwards, for what this thread logs while it hands the result in.
        logs.context.set({"build": job.lease.build_id, "step": job.lease.step})
        try:
            return handler(job)
        finally:
            log.info("The step ended", extra={"seconds": job.meter.seconds})

    return handle


def metered(handler: Handler) -> Handler:
    def handle(job: Job) -> Result:
        result = handler(job)
        slots = job.share.capacity.slots.get(COMPILE, 0)
        return result.model_copy(update={"usage": job.meter.usage(slots)})

    return handle


def blaming_full_disks(handler: Handler) -> Handler:
    """A job that fails for lack of space is tried again, and is never the request's fault."""

    def handle(job: Job) -> Result:
        try:
            with job.disk.watching():
                result = handler(job)
        except (CukilnError, OSError) as error:
            job.disk.require_never_full()
            # It may be another disk, such as Docker's or the one that holds the toolchains.
            cause = error.cause if isinstance(error, CukilnError) else f"{error}."
            if says_disk_full(cause):
                raise ServiceError("disk-full", cause, _FULL_DISK_REMEDY) from error
            raise
        if not (result.succeeded or job.cancelled.is_set()):
            job.disk.require_never_full()
        return result

    return handle


def waiting_out_outages(handler: Handler) -> Handler:
    """Holds an error back until the service works again, so an outage costs only one attempt."""

    def handle(job: Job) -> Result:
        try:
            return handler(job)
        except RefusedError:
            raise
        except Exception:
            if job.disk.was_full():
                # What jobs left in them may be just what fills the disk.
                job.workspaces.discard_idle()
            gives_up = job.cancelled.is_set
            with suppress(OutageError, OSError):
                retry_through_outage(job.disk.require_room, _FULL_DISK_SECONDS, gives_up)
                retry_through_outage(job.coordinator.probe, gives_up=gives_up)
            raise

    return handle


def waiting_for_downloads(handler: Handler) -> Handler:
    """A server that stays down ends the step. Queueing it again would only multiply the wait."""

    def handle(job: Job) -> Result:
        try:
            with retrying_downloads(job.settings.fetch_retry_seconds, job.cancelled):
                return handler(job)
        except HostDownError as error:
            return Result(problem=error.problem(), blame="service")

    return handle


def in_workspace(handler: Handler) -> Handler:
    def handle(job: Job) -> Result:
        fresh_for = None if job.lease.reads_cache else job.lease.build
        with job.workspaces.borrow(fresh_for) as workspace:
            return handler(replace(job, borrowed=workspace))

    return handle
