"""Runs a finished build's checks again, as a new build that takes over all that it made."""

from typing import Literal

from cukiln.app.builds import views
from cukiln.app.builds.matrices import refuse_matrix
from cukiln.app.engine.changes import NewBuild
from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.records import read_steps
from cukiln.app.engine.stage import Change
from cukiln.app.kernels.report import check_variant
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.app.timings.documents import AskedBenchmarks
from cukiln.core.plan.steps import Plan
from cukiln.core.problems import ConflictError
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, Reuse, StepRole, StepState
from cukiln.store.database import Record
from cukiln.store.tables.builds import steps


def run_again(service: Service, build: Record, token: str | None) -> str:
    """Returns the new build's id. It needs no cache, so a `--no-cache` build will do too."""
    request = Request.model_validate_json(build.request)
    _check(build, request, "tests")
    whole = request.model_copy(update={"timed_variant": None, "baseline_variant": None})
    return _start(service, build, whole, token)


def time_again(service: Service, build: Record, asked: AskedBenchmarks, token: str | None) -> str:
    """Likewise, for its benchmarks."""
    request = Request.model_validate_json(build.request)
    _check(build, request, "benchmarks")
    if asked.variant:
        check_variant(build, asked.variant)
    changes: dict[str, object] = {"timed_variant": asked.variant, "publish": None}
    changes["baseline_variant"] = None
    if asked.against:
        build_id, _, variant = asked.against.partition(":")
        baseline = submit.find_baseline(service, build_id)
        if variant:
            check_variant(baseline, variant)
        changes |= {"baseline": baseline.id, "baseline_variant": variant or None, "tune": False}
    return _start(service, build, request.model_copy(update=changes), token)


def _start(service: Service, build: Record, request: Request, token: str | None) -> str:
    with service.database.read() as connection:
        # The toolchain's libraries are published after the tests, which must not see them.
        anew = (StepRole.TEST, StepRole.LIBRARIES, StepRole.BENCHMARK)
        is_made = (steps.c.state == StepState.SUCCEEDED, steps.c.role.not_in(anew))
        made = [
            Outcome(each.step.model_copy(update={"inputs": ()}), each.result, Reuse.ACTION)
            for each in read_steps(connection, build.seq, *is_made)
        ]
    first = Change(Plan({each.step.name: each.step for each in made}), made, request.warnings)
    new = NewBuild(service.blobs, request.model_copy(update={"no_cache": False}), first)
    with service.database.write() as connection:
        # Its blobs must stay until the new build refers to them.
        views.lock_against_collection(connection, build)
        columns = {"left_out": build.left_out, "planned": True}
        seq = submit.admit(service, connection, new, token, columns)
    submit.start(service, seq)
    return new.id


def _check(build: Record, request: Request, checks: Literal["tests", "benchmarks"]) -> None:
    refuse_matrix(build, checks)
    if not BuildStatus(build.status).is_final:
        cause, remedy = "has not ended", "Wait until it ends."
    elif not getattr(request.recipe, checks):
        cause = f"has no {checks}"
        remedy = f"Add a [{checks}.NAME] table to the recipe, and build it."
    elif request.only:
        cause, remedy = "was narrowed with --only", "Build all the sources."
    elif getattr(build, checks) is None:
        cause, remedy = f"ended before its {checks}", f"`cukiln show {build.id}` says why."
    else:
        return
    code = "nothing-to-test" if checks == "tests" else "nothing-to-time"
    raise ConflictError(code, f"The build {build.id} {cause}.", remedy)
