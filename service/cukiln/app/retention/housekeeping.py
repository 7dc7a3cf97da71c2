"""An API process's slow, periodic work. Several processes may do it at once."""

import json
import logging
import time

from sqlalchemy import func, select

from cukiln.app.retention.collect import collect
from cukiln.app.retention.documents import CollectionRequest
from cukiln.app.service import Service
from cukiln.core.problems import ServiceError
from cukiln.core.states import ACTIVE
from cukiln.store.database import upsert
from cukiln.store.outage import OutageError
from cukiln.store.tables.builds import builds
from cukiln.store.tables.storage import chores
from cukiln.stored_packages import store_packages

_RETRY_SECONDS = 30
_CLOCK_SLACK_SECONDS = 5
_LOOK_BACK_SECONDS = 3600
_RECENT_BUILDS = 1000

log = logging.getLogger(__name__)


def collect_if_due(service: Service) -> None:
    """The time is kept in the database, since a local service seldom lives for a whole period."""
    now = time.time()
    with service.database.write("chores") as connection:
        begun = connection.scalar(select(chores.c.begun_at).filter_by(name="gc"))
        is_due = begun is not None and begun < now - service.settings.gc_seconds
        if is_due or begun is None:
            upsert(connection, chores, [{"name": "gc", "begun_at": now}])
    if is_due:
        log.info("Collected: %s", collect(service, CollectionRequest()))


class PackageSaver:
    """Stores the packages of each toolchain that a build has begun to use."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._since = time.time() - _LOOK_BACK_SECONDS
        self._wanted: set[str] = set()
        self._retry_at: dict[str, float] = {}

    def __call__(self) -> None:
        now = time.time()
        with self._service.database.read() as connection:
            last = select(func.max(builds.c.seq)).scalar_subquery()
            # A cached build ends before it can be seen under way.
            recent = (builds.c.seq > last - _RECENT_BUILDS) & (builds.c.finished_at > self._since)
            requests = select(builds.c.request).where(builds.c.status.in_(ACTIVE) | recent)
            in_use = {json.loads(text)["toolchain"] for text in connection.scalars(requests)}
        self._since = now - _CLOCK_SLACK_SECONDS
        self._wanted.update(filter(None, in_use))
        self._retry_at = {digest: until for digest, until in self._retry_at.items() if until > now}
        for digest in self._wanted - self._retry_at.keys():
            self._save(digest)
            self._retry_at[digest] = time.time() + _RETRY_SECONDS

    def _save(self, digest: str) -> None:
        blobs = self._service.blobs
        try:
            if not blobs.missing([digest]):
                store_packages(self._service.settings, blobs, blobs.toolchain(digest))
        except OutageError:
            raise
        except ServiceError as error:
            log.warning("Could not store the packages of toolchain %s: %s", digest, error)
        else:
            self._wanted.remove(digest)
