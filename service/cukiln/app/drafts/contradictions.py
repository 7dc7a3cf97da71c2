"""Records what drafts take on likeness, and holds each later real compile against that."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sqlalchemy import bindparam, or_, select
from sqlalchemy.exc import IntegrityError

from cukiln.app.caches import likenesses, phase_cache
from cukiln.app.engine.locking import editing
from cukiln.app.service import Service
from cukiln.core.actions.action import Result
from cukiln.core.digest import key_of
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.wording import some
from cukiln.protocol.messages import Lease
from cukiln.store.database import Record, upsert
from cukiln.store.tables.builds import builds, steps
from cukiln.store.tables.drafts import claims

REFUTED = "likeness-refuted"
_CLAIMS = select(claims).where(claims.c.key.in_(bindparam("keys")))
_MOST_NAMED = 3
log = logging.getLogger(__name__)


def check(service: Service, lease: Lease, result: Result) -> None:
    """For every result that a worker hands in."""
    if lease.action.kind != "compile" or result.problem:
        return
    if result.likenesses:
        _record(service, lease, result)
        return
    with service.database.read() as connection:
        found = connection.execute(_CLAIMS, {"keys": [lease.action.key, *result.step_keys]}).all()
    if wrong := _contradicted(service, lease, result, found) if found else None:
        with service.database.read() as connection:
            request = connection.scalar(select(builds.c.request).filter_by(seq=lease.build))
        if request and not Request.model_validate_json(request).untrusted:
            taken = {claim.fingerprint: claim.step for claim in wrong}
            refute(service, taken, lease.build_id, lease.build)


def refute(service: Service, taken: Mapping[str, str], found_by: str, also_warned: int) -> Problem:
    """`taken` names a draft's step for each fingerprint. The build numbered `also_warned` gets the
    warning too."""
    problem = Problem(
        "warning",
        REFUTED,
        f"A DRAFT WAS WRONG: it took {some(sorted(set(taken.values())), _MOST_NAMED)} on likeness, "
        f"and a real compile in build {found_by} came out otherwise. "
        "That fingerprint is never used again.",
        "Do not use that draft's artifacts. Please report the edit, as cukiln missed it.",
    )
    with service.database.read() as connection:
        # Not by their claims, since a draft may have its result from another's run.
        drafts = select(builds.c.seq).where(builds.c.likenesses > 0)
        names_it = or_(*map(steps.c.result.contains, taken))
        relied = select(steps.c.build).where(steps.c.build.in_(drafts), names_it)
        seqs = {also_warned, *connection.scalars(relied)}
    with service.database.write() as connection, editing(connection, *seqs) as ledgers:
        likenesses.refute(connection, taken)
        for ledger in ledgers.values():
            ledger.report([problem])
    log.error("%s", problem.message)
    return problem


def _record(service: Service, lease: Lease, result: Result) -> None:
    rows = {
        (key, each.fingerprint): {"key": key, "fingerprint": each.fingerprint, "taken": taken}
        for each in result.likenesses
        for key, taken in ((each.text, each.ptx), (lease.action.key, _digest_of(result)))
    }
    place = {"build": lease.build, "step": lease.step}
    # The build may have been cancelled and collected.
    with suppress(IntegrityError), service.database.write() as connection:
        upsert(connection, claims, [row | place for row in rows.values()])


def _contradicted(
    service: Service, lease: Lease, result: Result, found: Sequence[Record]
) -> list[Record]:
    entries = phase_cache.look_up(service, result.step_keys).values()
    real_ptx = {entry.outputs["-o"] for entry in entries if "-o" in entry.outputs}

    def holds(claim: Record) -> bool:
        if claim.key == lease.action.key:
            return bool(claim.taken == _digest_of(result))
        return claim.taken in real_ptx or not real_ptx

    return [claim for claim in found if not holds(claim)]


def _digest_of(result: Result) -> str:
    return key_of(result.succeeded, result.outputs)
