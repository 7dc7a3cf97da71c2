"""Finds indexes, their projects and their wheels."""

from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import Select, func, select

from cukiln.app.documents import Page
from cukiln.app.indexes.documents import PackageIndex, PublishedWheel
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.problems import NotFoundError
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds
from cukiln.store.tables.indexes import published_wheels

_OURS = published_wheels.c


def list_indexes(service: Service, base_url: str) -> list[PackageIndex]:
    kinds = (_OURS.index_name, _OURS.flavour)
    counts = defaultdict[str, Counter[str]](Counter)
    with service.database.read() as connection:
        for name, flavour, count in connection.execute(
            select(*kinds, func.count()).group_by(*kinds)
        ):
            counts[name][flavour] = count
    return [
        PackageIndex(
            name=name,
            url=f"{base_url}/indexes/{name}/simple/",
            wheels=flavours.total(),
            flavours=sorted(flavours),
        )
        for name, flavours in sorted(counts.items())
    ]


def list_wheels(service: Service, index: str, paging: Paging) -> Page[PublishedWheel]:
    with service.database.read() as connection:
        rows, cursor = paging.fetch(connection, _wheels(index_name=index), _OURS.file)
    if not (rows or paging.cursor):
        raise _unknown(f"There is no index {index[:100]!r}.")
    return Page(items=list(map(_document, rows)), next=cursor)


def newest_wheels(service: Service, index: str, most: int) -> list[PublishedWheel]:
    query = _wheels(index_name=index).order_by(_OURS.published_at.desc(), _OURS.file).limit(most)
    with service.database.read() as connection:
        return list(map(_document, connection.execute(query)))


def projects_of(service: Service, index: str, flavour: str | None) -> list[str]:
    query = select(_OURS.project).distinct().filter_by(**_given(index_name=index, flavour=flavour))
    with service.database.read() as connection:
        if names := sorted(connection.scalars(query)):
            return names
    raise _unknown(
        f"There is no index {index[:100]!r}" + (" with that flavour." if flavour else ".")
    )


def wheels_of(
    service: Service, index: str, flavour: str | None, project: str, file: str | None = None
) -> list[PublishedWheel]:
    wanted = _given(index_name=index, flavour=flavour, project=project, file=file)
    with service.database.read() as connection:
        if rows := connection.execute(_wheels(**wanted).order_by(_OURS.file)).all():
            return list(map(_document, rows))
    raise _unknown(f"The index {index[:100]!r} has no {(file or project)[:300]!r}.")


def _given(**columns: str | None) -> dict[str, str]:
    return {name: value for name, value in columns.items() if value is not None}


def _wheels(**columns: str) -> Select[*tuple[Any, ...]]:
    wanted = (_OURS[name] == value for name, value in columns.items())
    return select(published_wheels, builds.c.id).join(builds).where(*wanted)


def _document(row: Record) -> PublishedWheel:
    return PublishedWheel.model_validate(row._asdict() | {"build": row.id})


def _unknown(cause: str) -> NotFoundError:
    return NotFoundError("not-published", cause, "`cukiln index list` shows what is published.")
