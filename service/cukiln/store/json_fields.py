"""Reads inside the JSON that text columns hold, on SQLite and on PostgreSQL."""

from typing import Any

from sqlalchemy import JSON, ColumnElement, Connection, cast, func, type_coerce


def as_json(connection: Connection, column: ColumnElement[Any]) -> ColumnElement[Any]:
    # PostgreSQL needs the cast, and SQLite would take it for one to a number.
    if connection.dialect.name == "sqlite":
        return type_coerce(column, JSON)
    # PostgreSQL reads no field of a document that has a NUL anywhere. Escaped backslashes are
    # respelt first, so that the end of `\\u0000` is not taken for one.
    respelt = func.replace(column, r"\\", r"\u005c")
    return cast(func.replace(respelt, r"\u0000", r"\ufffd"), JSON)
