"""Records why a project's webhook, statuses or comments fail, until they work again.

Each subject is kept apart, since a token may be allowed to set statuses and not to comment.
"""

import time

from sqlalchemy import delete, insert, select

from cukiln.app.ci.documents import TroubleSubject
from cukiln.app.ci.projects import lock_of
from cukiln.app.service import Service
from cukiln.core.problems import Problem
from cukiln.store.tables.ci import projects, troubles

_RENEW_SECONDS = 60
"""Anyone can send a delivery with a wrong secret, so not each one may cost a write."""


def report(service: Service, name: str, subject: TroubleSubject, problem: Problem | None) -> None:
    """None says that the subject works."""
    ours, now = {"project": name, "subject": subject}, time.time()
    with service.database.read() as connection:
        known = connection.execute(select(troubles).filter_by(**ours)).first()
    if not (known or problem):
        return
    is_recent = known and now - known.seen_at < _RENEW_SECONDS
    if known and problem and is_recent and known.cause == problem.message:
        return
    with service.database.write(lock_of(name)) as connection:
        connection.execute(delete(troubles).filter_by(**ours))
        if problem and connection.scalar(select(projects.c.name).filter_by(name=name)):
            said = {"code": problem.code, "cause": problem.message, "remedy": problem.remedy}
            connection.execute(insert(troubles), ours | said | {"seen_at": now})
