"""Finds a project's builds by branch: the latest, the latest good one, and an event's baseline."""

from typing import Any

from sqlalchemy import Connection, Select, func, select

from cukiln.app.builds import views
from cukiln.app.ci import projects
from cukiln.app.documents import Build, Page
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.core.ci.events import Event
from cukiln.core.problems import NotFoundError
from cukiln.core.states import BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds
from cukiln.store.tables.ci import project_builds

_JUDGED = (BuildStatus.SUCCEEDED, BuildStatus.FAILED, BuildStatus.ERROR)


def newest_first(project: str, **where: str) -> Select[*tuple[Any, ...]]:
    """In the order of the pushes, not of the builds' ends."""
    ours = project_builds.c
    return (
        select(builds, ours.position, ours.updated_at)
        .join(project_builds, ours.build == builds.c.seq)
        .where(ours.project == project, *(ours[name] == value for name, value in where.items()))
        .order_by(ours.position.desc(), ours.build.desc())
    )


def baseline_for(connection: Connection, project: str, event: Event) -> Record | None:
    if event.is_proposal:
        return _good(connection, project, name=event.target_branch)
    same_commit = _good(connection, project, commit_id=event.commit)
    if event.kind == "tag":
        # Not the default branch: its later fixes would show as regressions of an old release.
        return same_commit
    own = _good(connection, project, name=event.name)
    return own or same_commit or _good(connection, project, name=event.default_branch)


def latest_good(service: Service, name: str, branch: str | None) -> Record:
    with service.database.read() as connection:
        branch = branch or projects.find_project(connection, name).default_branch or ""
        build = _good(connection, name, name=branch)
    if build is None:
        raise NotFoundError(
            "no-good-build",
            f"The project {name[:100]} has no good build of the branch {branch[:200]!r}.",
            f"`cukiln project deliveries {name[:100]}` shows the outcome of each push.",
        )
    return build


def each_latest_good() -> Select[*tuple[Any, ...]]:
    """The `seq` of each branch's latest good build."""
    ours = project_builds.c
    place = func.row_number().over(
        partition_by=(ours.project, ours.name), order_by=(ours.position.desc(), ours.build.desc())
    )
    good = (
        select(ours.build, place.label("place"))
        .join(builds, builds.c.seq == ours.build)
        .where(ours.kind == "branch", builds.c.status == BuildStatus.SUCCEEDED)
        .subquery()
    )
    return select(good.c.build).where(good.c.place == 1)


def badge_status(
    service: Service, name: str, branch: str | None, *, is_public: bool
) -> BuildStatus | None:
    """Of the latest push whose build ran to its end. Publicly, a private project answers 404."""
    with service.database.read() as connection:
        project = projects.find_project(connection, name)
        if is_public and not projects.settings_of(project).public_badge:
            raise projects.unknown_project(name)
        query = newest_first(name, kind="branch", name=branch or project.default_branch or "")
        build = connection.execute(query.where(builds.c.status.in_(_JUDGED)).limit(1)).first()
    return BuildStatus(build.status) if build else None


def list_builds(service: Service, name: str, paging: Paging, base_url: str) -> Page[Build]:
    with service.database.read() as connection:
        projects.find_project(connection, name)
        query = newest_first(name).order_by(None)
        rows, cursor = paging.fetch(connection, query, builds.c.seq, descending=True)
        items = [views.build_document(connection, row, base_url) for row in rows]
    return Page(items=items, next=cursor)


def _good(connection: Connection, project: str, **where: str) -> Record | None:
    query = newest_first(project, kind="branch", **where)
    return connection.execute(
        query.where(builds.c.status == BuildStatus.SUCCEEDED).limit(1)
    ).first()
