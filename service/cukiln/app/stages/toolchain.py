"""Puts the lock that a worker has solved into the request, so that a rebuild needs no solve."""

from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change, Stage
from cukiln.app.intake.python_choice import with_python_in_lock
from cukiln.core.plan.next_steps import SOLVE_STEP, SOLVED_LOCK


class Toolchain(Stage):
    def next_steps(self, build: Build) -> Change | None:
        if not build.request.unsolved_packages or SOLVE_STEP not in build.finished:
            return None
        lock = build.finished[SOLVE_STEP][SOLVED_LOCK].content
        solved = {"toolchain": lock, "unsolved_packages": ()}
        request = build.request.model_copy(update=solved)
        return Change(request=with_python_in_lock(build.service.blobs, request))
