"""The earlier builds of a build's project."""

from sqlalchemy import ColumnElement

from cukiln.app.builds import views
from cukiln.app.service import Service
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.store.database import Record
from cukiln.store.json_fields import as_json
from cukiln.store.tables.builds import builds


def project_history(
    service: Service, build: Record, most: int, *where: ColumnElement[bool]
) -> list[Record]:
    """Up to this build, those of its repository or source name that succeeded and are no drafts.

    The oldest comes first.
    """
    request = Request.model_validate_json(build.request)
    with service.database.read() as connection:
        stored = as_json(connection, builds.c.request)
        same = (
            stored["git", "url"].as_string() == request.git.url
            if request.git
            else stored["source_name"].as_string() == request.source_name
        )
        earlier = (builds.c.seq < build.seq) & (builds.c.status == BuildStatus.SUCCEEDED) & same
        query = views.LISTED.where(earlier, builds.c.likenesses == 0, *where)
        query = query.order_by(builds.c.seq.desc()).limit(most - 1)
        return [*reversed(connection.execute(query).all()), build]


def commit_of(build: Record) -> str | None:
    git = Request.model_validate_json(build.request).git
    return git.commit if git else None
