"""How a worker sits out an outage, so that one outage costs a run one attempt at most."""

import shutil
from contextlib import suppress
from pathlib import Path
from threading import Event

from sqlalchemy.exc import OperationalError

from cukiln.app.service import Service
from cukiln.core.limits import MIB
from cukiln.store.outage import OutageError, disk_full, retry_through_outage

_DISK_SECONDS = 20
"""Short, since another worker may well have room."""
_LEAST_FREE_BYTES = MIB


def require_room(folder: Path) -> None:
    if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
        raise disk_full(folder)


def sit_out(service: Service, cancelled: Event) -> None:
    """Returns when another attempt makes sense, or when patience runs out."""
    with suppress(OutageError, OperationalError, OSError):
        retry_through_outage(
            lambda: require_room(service.settings.home), _DISK_SECONDS, cancelled.is_set
        )
        retry_through_outage(service.probe, gives_up=cancelled.is_set)
