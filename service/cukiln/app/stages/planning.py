"""Adds the steps that a request asks for, in rounds: fetches, a solve, each generator, the rest."""

from pydantic import TypeAdapter

from cukiln.app.builds.views import summarise_left_out
from cukiln.app.documents import LeftOut
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change, Stage
from cukiln.app.intake.resolve import next_plan
from cukiln.core.plan.steps import Plan

_LEFT_OUT = TypeAdapter(list[LeftOut])


class Planning(Stage):
    def next_steps(self, build: Build) -> Change | None:
        if build.planned:
            return None
        return change_for(next_plan(build.service.blobs, build.request, build.finished))


def change_for(plan: Plan) -> Change:
    left_out = _LEFT_OUT.dump_json(summarise_left_out(plan.left_out)).decode()

    def write(ledger: Ledger) -> None:
        ledger.state.planned = plan.is_last
        ledger.store(left_out=left_out)

    return Change(plan, write=write)
