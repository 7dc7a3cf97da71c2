"""How many commands a build tool runs at once. That depends on the fleet, so it is in no key.

A compile waits for a slot in any case. So a tool may be given many more jobs than there are slots,
which is called looking ahead. It then reveals its later calls early, and the longest start first.
"""

import re
from typing import NamedTuple

from cukiln.core.actions.action import Result
from cukiln.core.drivers.timetable import Timetable
from cukiln_worker.driver.tracker import CallTracker
from cukiln_worker.jobs.job import Job

_SPARE_CALLS = 2
"""Calls beyond the fleet's slots, so that a slot never waits for the next."""
_MOST_JOBS = 128
_CAME_TOO_EARLY = re.compile(rb"No such file or directory|cannot find|file not found")


class Parallelism(NamedTuple):
    usual: int
    ahead: int | None = None
    """More than that, where the recorded times say that it pays."""


def chosen(job: Job, last: Timetable, slots: int) -> Parallelism:
    most = min(_MOST_JOBS, max(1, job.limits.processes // 8))
    usual = min(slots + _SPARE_CALLS, most)
    is_free = "MAX_JOBS" not in job.action.environment and job.action.traits.watches_drivers
    # A build without the cache must not depend on an earlier build's times.
    if is_free and job.lease.reads_cache and usual < most and last.rewards_looking_ahead(usual):
        return Parallelism(usual, min(len(last.calls) + _SPARE_CALLS, most))
    return Parallelism(usual)


def may_be_to_blame(job: Job, tracker: CallTracker, result: Result) -> bool:
    """Whether a run that looked ahead might have passed with fewer commands at once."""
    if result.succeeded or (result.problem and result.problem.code == "timed-out"):
        return False
    if not tracker.is_configured:
        return False
    is_plain_error = tracker.has_failures and not result.problem
    return not is_plain_error or bool(_CAME_TOO_EARLY.search(job.log.content()))
