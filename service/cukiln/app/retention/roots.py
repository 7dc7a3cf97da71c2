"""Which rows keep blobs alive. Whatever looks like a digest counts, so no field can be missed."""

import re
from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Table,
    Text,
    bindparam,
    func,
    select,
    union_all,
)

from cukiln.store.tables import metadata
from cukiln.store.tables.builds import builds, runs, steps

DIGEST = re.compile(r"\b[0-9a-f]{64}\b")

PRUNED = frozenset(
    {"action_cache", "added_packages", "compile_cache", "step_cache", "history", "readings", "runs"}
)
"""Collection deletes their rows."""

NAME_NO_BLOB = frozenset(
    {
        "audit",
        "chores",
        "clone_grants",
        "deliveries",
        "fingerprints",
        "heartbeats",
        "likenesses",
        "notices",
        "offers",
        "projects",
        "troubles",
        "pull_comments",
        "sessions",
        "tallies",
        "tokens",
        "workers",
    }
)


def owner_column(table: Table) -> Column[Any] | None:
    """The build with which a row is kept and deleted."""
    if table is builds:
        return builds.c.seq
    owners = (key for key in table.foreign_keys if key.references(builds))
    return next((key.parent for key in owners if key.ondelete == "CASCADE"), None)


def unplaced_tables() -> list[Table]:
    """Those that are neither a build's, nor pruned, nor free of blobs. There should be none."""
    placed = PRUNED | NAME_NO_BLOB
    return [t for t in metadata.tables.values() if t.name not in placed and owner_column(t) is None]


def named_by_build(connection: Connection, seq: int) -> set[str]:
    return _digests(connection.scalars(_TEXT_OF_BUILD, {"seq": seq}))


def named_elsewhere(connection: Connection) -> set[str]:
    """All rows of a table that nobody placed are roots: waste is better than loss."""
    tables = (table for table in unplaced_tables() if _text_columns(table))
    return _digests(text for table in tables for text in connection.scalars(select(_text(table))))


def _digests(texts: Iterable[str]) -> set[str]:
    return {digest for text in texts for digest in DIGEST.findall(text)}


def _text_columns(table: Table) -> list[Column[Any]]:
    return [column for column in table.columns if isinstance(column.type, Text)]


def _text(table: Table) -> ColumnElement[str]:
    pieces: list[ColumnElement[str]] = [func.coalesce(c, "") + " " for c in _text_columns(table)]
    return reduce(add, pieces)


_TEXT_OF_BUILD = union_all(
    select(_text(runs))
    .join(steps, steps.c.run == runs.c.id)
    .where(steps.c.build == bindparam("seq")),
    *(
        select(_text(table)).where(owner == bindparam("seq"))
        for table in metadata.tables.values()
        if (owner := owner_column(table)) is not None and _text_columns(table)
    ),
)
