"""Which failed steps have left files that are now too old to keep."""

import json
from collections.abc import Collection

from sqlalchemy import Connection, select

from cukiln.core.states import StepState
from cukiln.store.tables.builds import builds, steps

_LEFT = (
    select(steps.c.result, builds.c.seq, builds.c.finished_at)
    .join(builds, builds.c.seq == steps.c.build)
    .where(steps.c.state == StepState.FAILED, steps.c.result.contains('"remains"'))
)


def expired_remains(connection: Connection, oldest: float, kept: Collection[int]) -> set[str]:
    """The digests of their listings. Builds may share one, and then the newest counts."""
    expired, wanted = set[str](), set[str]()
    for row in connection.execute(_LEFT):
        is_old = row.finished_at is not None and row.finished_at < oldest and row.seq not in kept
        (expired if is_old else wanted).add(json.loads(row.result).get("remains"))
    return expired - wanted
