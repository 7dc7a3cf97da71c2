"""The three things that the API and the workers share: database, blob store and broker."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import func, select

from cukiln.app.broker import Broker
from cukiln.core.problems import ServiceError
from cukiln.core.states import ACTIVE
from cukiln.settings import Settings
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Database
from cukiln.store.tables import builds


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    blobs: BlobStore
    broker: Broker

    @classmethod
    def open(cls, settings: Settings) -> Self:
        home = settings.home
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            blobs = BlobStore(home / "blobs")
        except OSError as error:
            raise ServiceError(
                "home-unusable",
                f"Cannot write to {home}: {error.strerror}.",
                "Set CUKILN_HOME to a folder of yours.",
            ) from error
        database = Database(settings.database_url or home / "cukiln.db")
        database.migrate(home / "migrate.lock")
        return cls(settings, database, blobs, Broker(settings))

    def active_builds(self) -> int:
        with self.database.read() as connection:
            active = select(func.count()).where(builds.c.status.in_(ACTIVE))
            return connection.scalar(active) or 0
