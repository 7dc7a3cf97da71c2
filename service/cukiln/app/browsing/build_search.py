"""Finds builds by words, status, arch and project."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, or_, select

from cukiln.app.builds import views
from cukiln.app.documents import Build, Page
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.flags.variants import FlagValue, changed_flags
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.core.toolchains.arch import parse_archs
from cukiln.store.database import Record
from cukiln.store.json_fields import as_json
from cukiln.store.tables.builds import builds
from cukiln.store.tables.ci import project_builds

_MOST_WORDS = 10


@dataclass(frozen=True)
class Filter:
    words: str = ""
    """Each must be in the id, source, commit, ref, recipe or toolchain."""
    status: BuildStatus | None = None
    arch: str = ""
    project: str = ""
    """The name of the CI project that started it."""
    has_kernel_report: bool = False
    """It has ended after its sources were read, and does not stand for a matrix."""


@dataclass(frozen=True)
class BuildWithFlags:
    build: Build
    flags: dict[str, list[FlagValue]]


def search(service: Service, wanted: Filter, paging: Paging) -> Page[BuildWithFlags]:
    with service.database.read() as connection:
        query = _query(connection, wanted)
        rows, cursor = paging.fetch(connection, query, builds.c.seq, descending=True)
        items = [
            BuildWithFlags(views.build_document(connection, row, ""), flags_of(_request(row)))
            for row in rows
        ]
    return Page(items=items, next=cursor)


def flags_of(request: Request) -> dict[str, list[FlagValue]]:
    """The flags that leave their default in some variant, with every value that they take."""
    variants = request.variants.values()
    names = {name for flags in variants for name in changed_flags(flags, request.recipe.flags)}
    return {
        name: list(dict.fromkeys(flags.get(name, False) for flags in variants))
        for name in sorted(names)
    }


def _query(connection: Connection, wanted: Filter) -> Select[*tuple[Any, ...]]:
    request, query = as_json(connection, builds.c.request), views.LISTED
    names = [request[name] for name in ("source_name", "recipe_name", "toolchain_name")]
    names += [request["git", name] for name in ("url", "ref", "commit")]
    texts = [builds.c.id, *(name.as_string() for name in names)]
    for word in wanted.words.split()[:_MOST_WORDS]:
        query = query.where(or_(*(text.icontains(word, autoescape=True) for text in texts)))
    for arch in parse_archs([wanted.arch]):
        query = query.where(request["archs"].as_string().contains(f'"{arch}"', autoescape=True))
    if wanted.project:
        its_builds = select(project_builds.c.build).filter_by(project=wanted.project)
        query = query.where(or_(builds.c.seq.in_(its_builds), builds.c.matrix.in_(its_builds)))
    if wanted.has_kernel_report:
        unset = (request[name].as_string().is_(None) for name in ("matrix", "pending"))
        query = query.where(builds.c.finished_at.is_not(None), *unset)
    return query.where(builds.c.status == wanted.status) if wanted.status else query


def _request(build: Record) -> Request:
    return Request.model_validate_json(build.request)
