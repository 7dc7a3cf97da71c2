"""What the tables are made of. Times are seconds since 1970; documents are JSON text."""

from typing import Any

from sqlalchemy import (
    Column,
    ForeignKey,
    Integer,
    MetaData,
)
from sqlalchemy.types import TypeEngine

metadata = MetaData()


def required(name: str, kind: type[TypeEngine[Any]], default: object = None) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default)


def build_key() -> Column[Any]:
    return Column("build", Integer, ForeignKey("builds.seq", ondelete="CASCADE"), primary_key=True)
