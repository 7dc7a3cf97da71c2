"""Removes a project, and leaves none of its commits pending.

The statuses that the forge still waits for need the project's token, and may have to outlast an
outage. So they move to a hidden copy of the project, which the outbox deletes with the last of
them. The project's name is free at once.
"""

import secrets

from sqlalchemy import Connection, delete, insert, select, update

from cukiln.app.ci import branches, outbox
from cukiln.app.ci.documents import NoticeState
from cukiln.app.ci.projects import find_project, lock_of
from cukiln.app.ci.triggers import cancel_builds
from cukiln.app.service import Service
from cukiln.core.problems import Problem
from cukiln.store.database import Record
from cukiln.store.tables.ci import deliveries, notices, projects


def remove_project(service: Service, name: str) -> None:
    """Its builds stay; those that have not ended are cancelled."""
    with service.database.write(lock_of(name)) as connection:
        project = find_project(connection, name)
        why = Problem("warning", "project-removed", f"The project {name} was removed.")
        cancel_builds(connection, branches.newest_first(name), why)
        if project.forge_token:
            _keep_owed_statuses(connection, project)
        connection.execute(delete(projects).filter_by(name=name))
        outbox.forget_removed_projects(connection)


def _keep_owed_statuses(connection: Connection, project: Record) -> None:
    # No project's name has a slash.
    hidden = f"{project.name}/{secrets.token_hex(8)}"
    copy = {"name": hidden, "former_name": project.name, "secret": ""}
    connection.execute(insert(projects), project._asdict() | copy)
    owed = select(notices.c.stream).filter_by(
        project=project.name, kind="result", state=NoticeState.WAITING
    )
    theirs = update(notices).filter_by(project=project.name).where(notices.c.stream.in_(owed))
    connection.execute(theirs, {"project": hidden})
    moved = deliveries.c.id.in_(select(notices.c.delivery).filter_by(project=hidden))
    connection.execute(update(deliveries).where(moved), {"project": hidden})
