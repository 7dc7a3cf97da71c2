"""Counts a build's compiles: a cell is done once every step that covers it has succeeded."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, case, delete, func, insert, select, update

from cukiln.core.plan.steps import Cell
from cukiln.store import prepared
from cukiln.store.database import Record, batches
from cukiln.store.tables.builds import cells

_OF_BUILD = cells.c.build == bindparam("of")
_OF_SOURCES = select(cells).where(_OF_BUILD, cells.c.source.in_(bindparam("sources")))
_THE_CELL = (_OF_BUILD, *(cells.c[name] == bindparam(f"its_{name}") for name in Cell._fields))
_INSERT, _UPDATE = insert(cells), update(cells).where(*_THE_CELL)
_LOWER = _UPDATE.values(
    pending=cells.c.pending + bindparam("by"), compiled=cells.c.compiled | bindparam("ran")
).returning(cells.c.pending, cells.c.compiled)


class Compiles(NamedTuple):
    total: int
    done: int
    reused: int


def count(connection: Connection, seq: int, change: Counter[Cell], ran: set[Cell]) -> Compiles:
    """Changes how many steps each cell waits for, and returns what that adds to the counts."""
    if len(change) == 1 and change.total() < 0:
        # The end of one compile, which is the most frequent change, needs only one statement.
        ((cell, difference),) = change.items()
        (after,) = prepared.run(
            connection, _LOWER, _key(seq, cell) | {"by": difference, "ran": cell in ran}
        )
        return Compiles(0, after.pending == 0, after.pending == 0 and not after.compiled)
    known: dict[Cell, Record] = {}
    for batch in batches({cell.source for cell in change}):
        rows = connection.execute(_OF_SOURCES, {"of": seq, "sources": batch})
        known |= {Cell(row.variant, row.source, row.arch): row for row in rows}
    added, changed, done, reused = [], [], 0, 0
    for cell, difference in change.items():
        if (before := known.get(cell)) is None:
            added.append({"build": seq, **cell._asdict(), "pending": difference})
            continue
        pending, compiled = before.pending + difference, before.compiled or cell in ran
        changed.append(_key(seq, cell) | {"pending": pending, "compiled": compiled})
        was_done, is_done = before.pending == 0, pending == 0
        done += is_done - was_done
        reused += (is_done and not compiled) - (was_done and not before.compiled)
    for statement, written in ((_INSERT, added), (_UPDATE, changed)):
        if written:
            connection.execute(statement, written)
    return Compiles(len(added), done, reused)


def drop(connection: Connection, seq: int, dropped: Collection[Cell] | None) -> Compiles:
    """Returns the counts of what is left."""
    if dropped is None:
        connection.execute(delete(cells).where(_OF_BUILD), {"of": seq})
    elif dropped:
        connection.execute(delete(cells).where(*_THE_CELL), [_key(seq, each) for each in dropped])
    done = cells.c.pending == 0
    counts = select(
        func.count(), func.count(case((done, 1))), func.count(case((done & ~cells.c.compiled, 1)))
    )
    return Compiles(*connection.execute(counts.where(_OF_BUILD), {"of": seq}).one())


def _key(seq: int, cell: Cell) -> dict[str, object]:
    return {"of": seq, **{f"its_{name}": value for name, value in cell._asdict().items()}}
