"""A draft's two look-ups: a text's fingerprint, and a real compile's result for a fingerprint."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, delete, exists, select

from cukiln.protocol.messages import PhaseEntry
from cukiln.store.database import Database, upsert
from cukiln.store.tables.caches import phase_cache
from cukiln.store.tables.drafts import fingerprints, likenesses


def fingerprints_of(database: Database, keys: Collection[str]) -> dict[str, str]:
    with database.read() as connection:
        rows = connection.execute(select(fingerprints).where(fingerprints.c.key.in_(keys)))
        return {row.key: row.fingerprint for row in rows}


def result_for(database: Database, fingerprint: str) -> PhaseEntry | None:
    query = (
        select(phase_cache.c.entry)
        .join(likenesses, likenesses.c.phase_key == phase_cache.c.key)
        .where(likenesses.c.fingerprint == fingerprint, ~likenesses.c.refuted)
    )
    with database.read() as connection:
        entry = connection.scalar(query)
    return PhaseEntry.model_validate_json(entry) if entry else None


def remember(database: Database, by_key: Mapping[str, str], results: Mapping[str, str]) -> None:
    """A fingerprint that was refuted stays refuted."""
    with database.write() as connection:
        upsert(connection, fingerprints, [{"key": k, "fingerprint": f} for k, f in by_key.items()])
        found = [{"fingerprint": f, "phase_key": key} for f, key in results.items()]
        upsert(connection, likenesses, found)


def refute(connection: Connection, refuted: Collection[str]) -> None:
    rows = [{"fingerprint": each, "phase_key": "", "refuted": True} for each in set(refuted)]
    upsert(connection, likenesses, rows)


def drop_unusable(database: Database) -> None:
    """Deletes the rows whose result is no longer cached. Refutations are kept for good."""
    has_result = exists().where(phase_cache.c.key == likenesses.c.phase_key)
    is_known = exists().where(likenesses.c.fingerprint == fingerprints.c.fingerprint)
    for statement in (
        delete(likenesses).where(~likenesses.c.refuted, ~has_result),
        delete(fingerprints).where(~is_known),
    ):
        with database.write() as connection:
            connection.execute(statement)
