"""Pages by key rather than by offset, so that a late page is as quick as the first."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Select

from cukiln.app.documents import Page
from cukiln.core.problems import RefusedError
from cukiln.store.database import Record

DEFAULT_ITEMS = 200
MOST_ITEMS = 1000
_LARGEST_NUMBER = 2**31 - 1

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Paging:
    cursor: str | None = None
    limit: int = DEFAULT_ITEMS

    def fetch(
        self,
        connection: Connection,
        query: Select[*tuple[Any, ...]],
        key: Column[Any],
        *,
        descending: bool = False,
    ) -> tuple[Sequence[Record], str | None]:
        if self.cursor:
            last = self.position(key.type.python_type)
            query = query.where(key < last if descending else key > last)
        query = query.order_by(key.desc() if descending else key).limit(self.limit + 1)
        rows = connection.execute(query).all()
        more = len(rows) > self.limit
        return rows[: self.limit], cursor_at(getattr(rows[-2], key.name)) if more else None

    def cut(self, items: Sequence[_Item]) -> Page[_Item]:
        """For short lists that are already in memory."""
        start = int(self.position(int)) if self.cursor else 0
        end = start + self.limit
        return Page(items=list(items[start:end]), next=cursor_at(end) if end < len(items) else None)

    def position(self, kind: type[Any]) -> int | str:
        try:
            text = base64.urlsafe_b64decode(f"{self.cursor}==").decode()
            if kind is int and 0 <= int(text) <= _LARGEST_NUMBER:
                return int(text)
            if kind is not int and "\0" not in text:
                return text
        except ValueError:
            pass
        raise bad_cursor()


def bad_cursor() -> RefusedError:
    return RefusedError("bad-cursor", "This cursor is not valid.", "Pass a page's `next` as it is.")


def cursor_at(position: object) -> str:
    return base64.urlsafe_b64encode(str(position).encode()).decode().rstrip("=")
