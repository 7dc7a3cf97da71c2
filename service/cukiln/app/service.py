"""The three things that the API and the workers share: database, blob store and broker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from sqlalchemy import func, select

from cukiln.core.digest import digest_of
from cukiln.core.limits import MIB
from cukiln.core.problems import RefusedError, ServiceError
from cukiln.core.states import ACTIVE
from cukiln.protocol.broker import Broker
from cukiln.settings import Settings
from cukiln.store.blobs import MARK, BlobStore
from cukiln.store.database import Database, DatabaseDownError
from cukiln.store.tables.builds import builds


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    blobs: BlobStore
    broker: Broker

    @classmethod
    def open(cls, settings: Settings, *, joining: bool = False) -> Self:
        """One that is `joining` a farm changes no schema, and checks that it has the farm's."""
        home = settings.home
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            blobs = _open_blobs(settings)
        except OSError as error:
            raise ServiceError(
                "home-not-writable",
                f"Cannot write to {error.filename or home}: {error.strerror}.",
                "Set CUKILN_HOME to a folder of yours.",
            ) from error
        database = Database(settings.database)
        try:
            if joining and settings.database_url:
                database.require_own_schema()
                _require_mark(blobs)
            else:
                database.migrate(home / "migrate.lock")
                if settings.database_url or settings.store_url:
                    blobs.probe()
        except DatabaseDownError as error:
            reason = str(error.__cause__).partition("\n")[0]
            raise ServiceError(
                "database-down",
                f"The database cannot be used: {reason}.",
                "Start it, free its disk, or correct CUKILN_DATABASE_URL.",
            ) from error
        broker = Broker(settings)
        broker.require_trusted()
        return cls(settings, database, blobs, broker)

    def probe(self) -> None:
        """Raises OutageError unless the database and the store can be used."""
        self.database.probe()
        self.blobs.probe()

    def active_builds(self) -> int:
        with self.database.read() as connection:
            active = select(func.count()).where(builds.c.status.in_(ACTIVE))
            return connection.scalar(active) or 0


def _open_blobs(settings: Settings) -> BlobStore:
    if not settings.store_url:
        return BlobStore(settings.home / "blobs")
    try:
        url = urlsplit(settings.store_url)
    except ValueError:
        url = urlsplit("")
    if url.scheme == "file" and not url.netloc and url.path.startswith("/"):
        return BlobStore(Path(unquote(url.path)))
    if url.scheme != "s3":
        raise RefusedError(
            "bad-setting",
            "CUKILN_STORE_URL names neither a bucket nor a folder.",
            "Write s3://BUCKET/PREFIX or file:///FOLDER.",
        )
    # Imported late, so that a local service does not load obstore.
    from cukiln.store.bucket import Bucket
    from cukiln.store.bucket_blobs import BucketBlobStore

    return BucketBlobStore(Bucket(url), settings.home / "blob-cache", settings.blob_cache_mb * MIB)


def _require_mark(blobs: BlobStore) -> None:
    if blobs.missing([digest_of(MARK)]):
        raise ServiceError(
            "another-store",
            "No cukiln API has used this blob store, so it could not read what a worker builds.",
            "Give this worker the API's CUKILN_STORE_URL.",
        )
