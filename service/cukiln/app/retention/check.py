"""Reads every blob, removes the damaged ones, and says which builds now lack something."""

from collections.abc import Iterable, Iterator
from functools import cache

from sqlalchemy import select

from cukiln.app.retention.documents import HarmedBuild, StoreCheck
from cukiln.app.service import Service
from cukiln.core.request import Request
from cukiln.store.blobs import BlobLostError
from cukiln.store.database import batches
from cukiln.store.tables.builds import artifacts, builds

_MOST_NAMED = 20


def check_store(service: Service) -> StoreCheck:
    blobs = service.blobs
    with service.database.read() as connection:
        seqs = connection.scalars(select(builds.c.seq).order_by(builds.c.seq)).all()
    listing = blobs.listing()
    damaged = {digest for batch in batches(listing) for digest in blobs.check(batch)}
    # It may have been the store's mark that was damaged.
    blobs.probe()
    sound = listing.keys() - damaged

    def gone(digests: Iterable[str]) -> set[str]:
        # Asked again, since it may have been stored after the listing.
        return blobs.missing(set(digests) - sound)

    @cache
    def lacks_sources(digest: str) -> bool:
        try:
            return bool(gone(blobs.parts_of_tree(digest)))
        except BlobLostError:
            return True

    @cache
    def lacks_toolchain(digest: str) -> bool:
        if gone([digest]):
            return True
        lock = blobs.toolchain(digest)
        return service.settings.keeps_packages and bool(gone(p.sha256 for p in lock.archives))

    def harmed() -> Iterator[HarmedBuild]:
        for seq in seqs:
            with service.database.read() as connection:
                build = connection.execute(select(builds).filter_by(seq=seq)).first()
                files = connection.execute(select(artifacts).filter_by(build=seq)).all()
            if build is None or build.finished_at is None:
                continue
            request, missing = (
                Request.model_validate_json(build.request),
                gone(file.sha256 for file in files),
            )
            lost = sorted(file.path for file in files if file.sha256 in missing)[:_MOST_NAMED]
            if not request.pending and lacks_sources(request.source):
                lost.append("sources")
            if files and lacks_toolchain(request.toolchain):
                lost.append("toolchain")
            if lost:
                yield HarmedBuild(build=build.id, lost=lost)

    return StoreCheck(
        checked_blobs=len(listing),
        checked_bytes=sum(listed.size for listed in listing.values()),
        damaged=sorted(damaged),
        harmed=list(harmed()),
    )
