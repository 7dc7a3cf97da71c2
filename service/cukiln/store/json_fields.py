"""Reads inside the JSON that text columns hold, on SQLite and on PostgreSQL."""

from typing import Any

from sqlalchemy import JSON, ColumnElement, Connection, cast, type_coerce


def as_json(connection: Connection, column: ColumnElement[Any]) -> ColumnElement[Any]:
    # PostgreSQL needs the cast, and SQLite would take it for one to a number.
    return type_coerce(column, JSON) if connection.dialect.name == "sqlite" else cast(column, JSON)
