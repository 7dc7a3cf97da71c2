"""Temporary failures of the database, the blob store or a disk. They only delay a build."""

import errno
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from cukiln.core.problems import ServiceError

LONGEST_OUTAGE_SECONDS = 600
PAUSE_SECONDS = 0.5

_Value = TypeVar("_Value")
log = logging.getLogger(__name__)


class OutageError(ServiceError):
    """The database or the blob store does not answer, or a disk is full."""


def disk_full(folder: object) -> OutageError:
    return OutageError(
        "disk-full", f"The disk that holds {folder} is full.", "Free some space; see `cukiln gc`."
    )


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def says_disk_full(text: str) -> bool:
    """For an error of which another program passes on only the words."""
    return "no space left on device" in text.lower()


def retry_through_outage(
    attempt: Callable[[], _Value],
    seconds: float = LONGEST_OUTAGE_SECONDS,
    gives_up: Callable[[], bool] = lambda: False,
) -> _Value:
    """Repeats `attempt` through an outage, and raises its last error after `seconds`."""
    deadline, has_warned = time.monotonic() + seconds, False
    while True:
        try:
            return attempt()
        except OutageError as error:
            if time.monotonic() > deadline or gives_up():
                raise
            if not has_warned:
                log.warning("Waiting for an outage to pass: %s", error.__cause__ or error)
            has_warned = True
            time.sleep(PAUSE_SECONDS)
