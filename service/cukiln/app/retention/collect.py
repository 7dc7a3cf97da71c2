"""Removes the builds and cache entries that are too old or too much, and then unnamed blobs.

It is safe while builds run, and holds no lock while it reads or deletes blobs. What a process has
stored but not yet recorded is new, and new blobs are spared. What it has recorded is seen, since
each batch of deletions first looks at every build that has changed. That leaves a cache hit that
was read before its entry was deleted and is not yet recorded. So each build under way gets a new
revision, which has it drop such a hit and look again.
"""

import json
import math
import time
from collections import defaultdict

from sqlalchemy import Connection, delete, exists, func, select

from cukiln.app.ci import branches
from cukiln.app.engine.locking import editing, revise_active_builds
from cukiln.app.retention import cache_rows, roots
from cukiln.app.retention.cache_rows import CacheEntry
from cukiln.app.retention.documents import Collection, CollectionRequest
from cukiln.app.retention.marks import Marks
from cukiln.app.retention.remains import expired_remains
from cukiln.app.service import Service
from cukiln.core.digest import digest_of
from cukiln.core.limits import DAY_SECONDS, MIB
from cukiln.core.states import ACTIVE, RunState
from cukiln.store.blobs import MARK, PARTIAL_FILE_SECONDS
from cukiln.store.database import batches
from cukiln.store.fetched import prune_fetched
from cukiln.store.tables.builds import builds, runs
from cukiln.store.tables.indexes import published_wheels
from cukiln.store.tables.proof import verifications
from cukiln.store.tables.storage import pins

_BUILDS_AT_ONCE = 10
_BLOBS_AT_ONCE = 500
_UNIT = func.coalesce(builds.c.matrix, builds.c.seq)
"""A matrix and its builds stay or go together."""
_UNJUDGED = verifications.c.outcome.is_(None)


def collect(service: Service, asked: CollectionRequest) -> Collection:
    collector = Collector(service, asked)
    collector.choose()
    return collector.preview() if asked.dry_run else collector.remove()


class Collector:
    def __init__(self, service: Service, asked: CollectionRequest) -> None:
        self._service, self._database, settings = service, service.database, service.settings
        now = time.time()
        days = settings.keep_days if asked.keep_days is None else asked.keep_days
        self._oldest = now - days * DAY_SECONDS if days else -math.inf
        self._limit = (asked.keep_mb or settings.keep_mb or math.inf) * MIB
        self._grace_start = now - settings.gc_grace_seconds
        with self._database.read() as connection:
            leased = select(func.min(runs.c.started_at)).filter_by(state=RunState.LEASED)
            self._new_since = min(now, connection.scalar(leased) or now) - settings.gc_grace_seconds
            pinned = set(connection.scalars(select(pins.c.build)))
            self._old_remains = expired_remains(
                connection, now - settings.remains_days * DAY_SECONDS, pinned
            )
        self._listing = service.blobs.listing()
        self._marks = Marks(service.blobs, self._listing)
        self._marked: set[tuple[int, int]] = set()
        """Builds, each with the version in which it was read."""
        self._expired: list[int] = []
        self._stale: list[CacheEntry] = []

    def choose(self) -> None:
        """Keeps what it must, and then the newest builds and cache entries that fit."""
        marks = self._marks
        with self._database.read() as connection:
            protected = self._protected(connection)
            rows = connection.execute(
                select(*builds.c["seq", "version", "finished_at"], _UNIT.label("unit"))
            )
            versions, units, ends = {}, defaultdict[int, list[int]](list), dict[int, float]()
            for row in rows:
                versions[row.seq] = row.version
                units[row.unit].append(row.seq)
                ended = math.inf if row.seq in protected else row.finished_at
                ends[row.unit] = max(ended, ends.get(row.unit, 0))
            queue = list[tuple[float, list[int] | CacheEntry]](
                zip(ends.values(), units.values(), strict=True)
            )
            queue += [(entry.stored_at, entry) for entry in cache_rows.cache_entries(connection)]
            elsewhere = roots.named_elsewhere(connection)
        marks.follow([digest_of(MARK), *elsewhere])
        has_room = True
        for when, item in sorted(queue, key=lambda pair: -pair[0]):
            has_room &= when >= self._oldest
            limit = math.inf if when >= self._grace_start else self._limit
            if isinstance(item, CacheEntry):
                has_room = has_room and marks.keep(item.blobs, limit=limit)
                self._stale += [] if has_room else [item]
            elif has_room := has_room and marks.follow(self._named_by(item), limit=limit):
                self._marked.update((seq, versions[seq]) for seq in item)
            else:
                self._expired += item
        marks.follow(d for d, blob in self._listing.items() if blob.stored_at >= self._new_since)
        # A hit does not renew an entry, but an entry whose files stay anyway costs nothing.
        self._stale = [entry for entry in self._stale if not marks.kept.issuperset(entry.blobs)]

    def preview(self) -> Collection:
        unnamed = {d: self._listing[d].size for d in self._listing.keys() - self._marks.kept}
        return self._report(len(self._expired), unnamed, dry_run=True)

    def remove(self) -> Collection:
        blobs, expired, removed = self._service.blobs, 0, dict[str, int]()
        blobs.remove_partial_files(min(self._new_since, time.time() - PARTIAL_FILE_SECONDS))
        for seqs in batches(reversed(self._expired), _BUILDS_AT_ONCE):
            expired += self._delete_builds(seqs)
        cache_rows.delete_entries(self._database, self._stale)
        revise_active_builds(self._database)
        self._mark_changed_builds()
        for digests in batches(self._listing.keys() - self._marks.kept, _BLOBS_AT_ONCE):
            self._mark_changed_builds()
            removed |= blobs.remove(set(digests) - self._marks.kept, self._new_since)
        cache_rows.delete_leftovers(self._database, removed.__contains__)
        prune_fetched(self._service.settings.home, self._oldest)
        return self._report(expired, removed, dry_run=False)

    def _named_by(self, seqs: list[int]) -> set[str]:
        with self._database.read() as connection:
            named = {digest for seq in seqs for digest in roots.named_by_build(connection, seq)}
        return named - self._old_remains

    def _delete_builds(self, seqs: list[int]) -> int:
        with self._database.read() as connection:
            removable = set(seqs) - self._protected(connection)
        with self._database.write() as connection, editing(connection, *removable):
            pinned = exists().where(pins.c.build == builds.c.seq)
            verified = exists().where(verifications.c.build == builds.c.seq, _UNJUDGED)
            published = exists().where(published_wheels.c.build == builds.c.seq)
            unwanted = delete(builds).where(
                builds.c.seq.in_(removable), ~pinned, ~verified, ~published
            )
            return connection.execute(unwanted).rowcount

    def _mark_changed_builds(self) -> None:
        with self._database.read() as connection:
            for seq, version in connection.execute(select(builds.c.seq, builds.c.version)).all():
                if (seq, version) not in self._marked:
                    self._marks.follow(roots.named_by_build(connection, seq), unlisted=True)
                    self._marked.add((seq, version))

    def _protected(self, connection: Connection) -> set[int]:
        """Those that are pinned, published, under way, just ended or compared with."""
        is_active = builds.c.status.in_(ACTIVE)
        requests = connection.scalars(select(builds.c.request).where(is_active))
        baselines = {json.loads(request).get("baseline") for request in requests} - {None}
        protected = select(_UNIT).where(
            is_active
            | (builds.c.finished_at >= self._grace_start)
            | builds.c.id.in_(baselines)
            | builds.c.seq.in_(select(pins.c.build))
            | builds.c.seq.in_(select(published_wheels.c.build))
            | builds.c.seq.in_(branches.each_latest_good())
            | builds.c.seq.in_(select(verifications.c.build).where(_UNJUDGED))
            | builds.c.id.in_(select(verifications.c.rebuild).where(_UNJUDGED))
        )
        whole = select(builds.c.seq).where(_UNIT.in_(protected.correlate(None)))
        return set(connection.scalars(whole))

    def _report(self, expired: int, removed: dict[str, int], *, dry_run: bool) -> Collection:
        return Collection(
            dry_run=dry_run,
            removed_builds=expired,
            removed_cache_entries=len(self._stale),
            removed_blobs=len(removed),
            removed_bytes=sum(removed.values()),
            kept_builds=len({seq for seq, _ in self._marked}),
            kept_bytes=sum(blob.size for d, blob in self._listing.items() if d not in removed),
        )
