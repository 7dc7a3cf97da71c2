"""Runs the statements that every action needs on the driver's own cursor.

SQLAlchemy writes each one once. Executing it through SQLAlchemy too would double the CPU time of
claiming and finishing a run. The price: SQLite gives 0 and 1 for a Boolean, and an IN list cannot
be a parameter.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import URL, Connection, Insert, Select, Update
from sqlalchemy.exc import DBAPIError

Statement = Select[*tuple[Any, ...]] | Insert | Update


class _Compiled(NamedTuple):
    sql: str
    constants: dict[str, object]
    make_row: Callable[[Any], Any]


def run(
    connection: Connection, statement: Statement, *parameters: Mapping[str, object]
) -> list[Any]:
    """Once for each set of parameters; returns named rows. `statement` must be a constant."""
    dialect = connection.dialect
    compiled = _compile(f"{dialect.name}+{dialect.driver}", statement, tuple(parameters[0]))
    values = [{**compiled.constants, **each} for each in parameters]
    # A cursor that runs the same text again keeps what it worked out the last time.
    cursors = connection.info.setdefault("cursors", {})
    try:
        if (cursor := cursors.get(compiled.sql)) is None:
            cursor = cursors[compiled.sql] = connection.connection.cursor()
        if len(values) > 1:
            cursor.executemany(compiled.sql, values)
            return []
        cursor.execute(compiled.sql, values[0])
        return list(map(compiled.make_row, cursor.fetchall())) if statement.exported_columns else []
    except dialect.loaded_dbapi.Error as error:
        raise DBAPIError.instance(compiled.sql, None, error, dialect.loaded_dbapi.Error) from error


@cache
def _compile(driver: str, statement: Statement, names: tuple[str, ...]) -> _Compiled:
    dialect: Any = URL.create(driver).get_dialect()
    target = dialect(paramstyle="named" if dialect.name == "sqlite" else "pyformat")
    compiled = statement.compile(dialect=target, column_keys=list(names))
    assert not compiled.insert_prefetch, "give a value for each column that has a default"
    row = namedtuple("row", map(str, statement.exported_columns.keys()))  # type: ignore[misc]
    return _Compiled(str(compiled), dict(compiled.params), row._make)
