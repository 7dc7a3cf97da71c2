"""Commits what a stage has decided, and creates builds."""

import secrets
import time
from collections.abc import Mapping

from sqlalchemy import Connection, insert

from cukiln.app.engine.entries import NewSteps
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.locking import editing
from cukiln.app.engine.stage import Change
from cukiln.core.plan.steps import Plan
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.store.blobs import BlobStore
from cukiln.store.tables.builds import builds, steps

_ID_ALPHABET = "abcdefghjkmnpqrstvwxyz23456789"
_ID_LENGTH = 10


class Prepared:
    """A change whose blobs are stored and whose rows are encoded."""

    def __init__(self, blobs: BlobStore, request: Request, change: Change) -> None:
        self._change, self._plan = change, change.plan or Plan()
        blobs.put_all(self._plan.blobs)
        self._steps = NewSteps(change.request or request, self._plan.steps.values())
        self._request = change.request.model_dump_json() if change.request else None

    def apply(self, ledger: Ledger) -> None:
        change = self._change
        ledger.state.revision += 1
        if (kept := change.restart_keeping) is not None:
            ledger.remove(steps.c.role.not_in(kept))
            ledger.drop_cells(None)
            ledger.state.forget_host_compiles()
            ledger.state.planned, ledger.state.plain_steps, ledger.state.likenesses = False, 0, 0
            ledger.store(errors="[]", refused=False)
        if self._request:
            ledger.store(request=self._request)
        ledger.add(self._steps)
        ledger.settle(change.outcomes)
        ledger.report([*self._plan.warnings, *change.problems], change.withdrawn)
        if change.write:
            change.write(ledger)


class NewBuild:
    """Prepares a build with its first change. `advance` it once `insert` is committed."""

    def __init__(self, blobs: BlobStore, request: Request, first: Change) -> None:
        self.id = "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH))
        self._request = request.model_dump_json()
        self._first = Prepared(blobs, request, first)

    def insert(self, connection: Connection, columns: Mapping[str, object]) -> int:
        """Returns its number."""
        row = {"id": self.id, "status": BuildStatus.QUEUED, "request": self._request, **columns}
        added = insert(builds).values(created_at=time.time()).returning(builds.c.seq)
        seq: int = connection.execute(added, row).scalar_one()
        with editing(connection, seq) as ledgers:
            self._first.apply(ledgers[seq])
        return seq
