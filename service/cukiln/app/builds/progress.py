"""Works out how far a build is.

The steps of a project's own build are not known in advance, so its progress comes from the estimate
(`Outlook`) that each driver reports while it runs.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from cukiln.app.documents import HostCompiles, ToolCount
from cukiln.core.states import OPEN_STEPS, StepRole
from cukiln.protocol.messages import Outlook
from cukiln.store.database import Record
from cukiln.store.tables.builds import runs, steps

_DRIVERS = (
    select(steps.c.state, steps.c.run, runs.c.outlook)
    .outerjoin(runs, runs.c.id == steps.c.run)
    .where(steps.c.build == bindparam("of"), steps.c.role == StepRole.DRIVER)
)


class Drivers(NamedTuple):
    unfinished: Sequence[tuple[int | None, Outlook]] = ()
    """Each one's run and outlook, which is blank until it has reported."""
    ran: int = 0
    """How many have ended on a worker. One from a cache was never part of the work."""


def read_drivers(connection: Connection, seq: int) -> Drivers:
    rows = connection.execute(_DRIVERS, {"of": seq}).all()
    unfinished = [
        (row.run, Outlook.model_validate_json(row.outlook or "{}"))
        for row in rows
        if row.state in OPEN_STEPS
    ]
    ran = sum(row.run is not None for row in rows if row.state not in OPEN_STEPS)
    return Drivers(unfinished, ran)


def host_compiles(build: Record, drivers: Drivers) -> HostCompiles:
    so_far = [outlook.host_compiles for _, outlook in drivers.unfinished]
    return HostCompiles(
        total=build.host_compiles_total + sum(each.total for each in so_far),
        done=build.host_compiles_done + sum(each.done for each in so_far),
        reused=build.host_compiles_reused + sum(each.reused for each in so_far),
    )


def tool_count(drivers: Drivers) -> ToolCount | None:
    """Several variants give their mean, so that the unit stays the same when one of them ends."""
    outlooks = [outlook for _, outlook in drivers.unfinished]
    if not outlooks or not all(each.total for each in outlooks):
        return None
    variants = len(outlooks) + drivers.ran
    if variants == 1:
        (only,) = outlooks
        return ToolCount(done=only.done, total=only.total, is_per_cent=only.is_per_cent)
    per_cents = 100 * drivers.ran + sum(100 * each.done // each.total for each in outlooks)
    return ToolCount(done=per_cents // variants, total=100, is_per_cent=True)


def seconds_left(build: Record, drivers: Drivers, slots: int) -> float | None:
    if not slots:
        return None
    if drivers.unfinished:
        # Each figure assumes the whole fleet, so they add up. Variants may share one run.
        figures = [outlook.seconds_left for outlook in dict(drivers.unfinished).values()]
        return None if None in figures else round(sum(filter(None, figures)), 1)
    if not (build.cost_done and build.planned):
        return None
    pace: float = build.seconds_spent / build.cost_done
    cost_left: float = max(build.cost_left, 0)
    return round(cost_left * pace / slots, 1)
