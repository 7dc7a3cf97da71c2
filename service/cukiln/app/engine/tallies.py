"""Counters in the database, so that every API process reports the same, also after a restart."""

import logging
import math

from sqlalchemy import Connection, select, text

from cukiln.store.tables.builds import builds

Amounts = dict[tuple[str, str], float]
"""By name and labels."""

BOUNDS = {
    "build_seconds": (1, 5, 15, 60, 300, 900, 3600, 14400, math.inf),
    "build_wait_seconds": (0.1, 1, 5, 15, 60, 300, 1800, math.inf),
    "http_response_seconds": (0.005, 0.025, 0.1, 0.5, 2.5, 10, math.inf),
}
_ADD = text(
    "INSERT INTO tallies (name, labels, amount) VALUES (:name, :labels, :amount) "
    "ON CONFLICT (name, labels) DO UPDATE SET amount = tallies.amount + excluded.amount"
)

log = logging.getLogger(__name__)


def add(connection: Connection, amounts: Amounts) -> None:
    rows = [
        {"name": n, "labels": labels, "amount": a} for (n, labels), a in sorted(amounts.items())
    ]
    connection.execute(_ADD, rows)


def observed(histogram: str, seconds: float) -> Amounts:
    bound = next(bound for bound in BOUNDS[histogram] if seconds <= bound)
    return {(histogram, str(bound)): 1, (histogram, "sum"): max(seconds, 0)}


def build_ended(connection: Connection, seq: int) -> None:
    """Call it last: until the commit, other builds that end wait for these counters."""
    build = connection.execute(select(builds).filter_by(seq=seq)).one()
    seconds = build.finished_at - build.created_at
    fields = {"build": build.id, "status": build.status, "token": build.token}
    log.info("The build ended", extra=fields | {"seconds": round(seconds, 3)})
    amounts: Amounts = {
        ("builds_ended", build.status): 1,
        ("compiles", "compiled"): build.compiles_done - build.compiles_reused,
        ("compiles", "reused"): build.compiles_reused,
    }
    amounts |= observed("build_seconds", seconds)
    amounts |= observed("build_wait_seconds", build.started_at - build.created_at)
    add(connection, amounts)
