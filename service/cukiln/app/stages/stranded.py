"""Keeps a build from waiting for ever for a GPU that has left."""

from sqlalchemy import select

from cukiln.app.engine import fleet
from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.locking import editing
from cukiln.app.engine.records import STEP_RECORDS, StepRecord, read_steps
from cukiln.app.engine.stage import Stage
from cukiln.app.running.gpu_choice import not_run
from cukiln.app.service import Service
from cukiln.core.actions.action import Result
from cukiln.core.states import ACTIVE, StepState
from cukiln.store.tables.builds import builds, steps

_QUEUED = (steps.c.state == StepState.QUEUED, steps.c.lane == "gpu")
_IS_ACTIVE = steps.c.build.in_(select(builds.c.seq).where(builds.c.status.in_(ACTIVE)))


class StrandedSteps(Stage):
    def sweep(self, service: Service) -> None:
        _skip_stranded(service)


def _skip_stranded(service: Service) -> None:
    with service.database.read() as connection:
        queued = list(map(StepRecord, connection.execute(STEP_RECORDS.where(_IS_ACTIVE, *_QUEUED))))
    offered = {gpu for each in fleet.live_workers(service) for gpu in each.gpus} if queued else ()
    for each in queued:
        if not (terms := each.step.action.test) or terms.gpu in offered:
            continue
        why = not_run(
            f"The last worker with a {terms.gpu} has left.",
            "Start `cukiln worker` on a machine with a GPU.",
        )
        outcome = Outcome(each.step, Result(problem=why), skipped=True)
        with service.database.write() as connection, editing(connection, each.build) as ledgers:
            if still := read_steps(
                connection, each.build, steps.c.run == each.run, steps.c.name == each.name, *_QUEUED
            ):
                ledgers[each.build].settle([outcome])
                ledgers[each.build].cancel_unwanted(still)
