"""Where a build ran, so that its rebuild can be done elsewhere."""

from sqlalchemy import Connection, select

from cukiln.app.documents import Place
from cukiln.store.database import batches
from cukiln.store.tables.builds import runs, steps


def place_of(connection: Connection, seq: int) -> Place:
    """A cached step has no run, but the step that made its result has the same result."""
    with_runs = select(runs.c.worker, runs.c.executor).join(steps, steps.c.run == runs.c.id)
    found = set(connection.execute(with_runs.where(steps.c.build == seq).distinct()))
    cached = select(steps.c.result).where(steps.c.build == seq, steps.c.run.is_(None))
    for batch in batches(connection.scalars(cached).all()):
        found.update(connection.execute(with_runs.where(steps.c.result.in_(batch)).distinct()))
    return Place(
        workers=sorted({row.worker for row in found if row.worker}),
        executors=sorted({row.executor for row in found if row.executor}),
    )
