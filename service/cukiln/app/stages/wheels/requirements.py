"""Takes over a wheel's pinned build requirements, and adds those that a failure shows."""

from collections.abc import Sequence

from cukiln.app.builds.logs import read_for_diagnosis
from cukiln.app.builds.resolutions import resolved_by
from cukiln.app.engine.records import Build, StepRecord
from cukiln.app.engine.stage import Change, Stage
from cukiln.app.intake.toolchain_changes import with_environment, with_known_packages
from cukiln.core.diagnosis.excerpts import lines_of
from cukiln.core.plan.wheels.resolving import BUILD_STEP, needs_resolving
from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import with_driver
from cukiln.core.recipe.wheel import Wheel
from cukiln.core.request import Request
from cukiln.core.states import StepRole
from cukiln.core.wheels.completion import TORCH_UNUSED, requirements_added
from cukiln.core.wheels.failures import (
    LAST_FOR_CPP17,
    is_too_old_for_torch,
    lacking_requirements,
    missing_modules,
)
from cukiln.core.wheels.project import name_of

_MISSING = "missing-requirement"
_MOST_REQUIREMENTS = 500


class Requirements(Stage):
    def next_steps(self, build: Build) -> Change | None:
        if not needs_resolving(build.request) or BUILD_STEP not in build.finished:
            return None
        blobs = build.service.blobs
        request = with_environment(
            blobs, build.request, resolved_by(blobs, build.finished, BUILD_STEP)
        )
        return Change(request=with_known_packages(build.service, request))

    def explain(self, build: Build, failed: Sequence[StepRecord]) -> Change | None:
        request, table = build.request, build.request.recipe.wheel
        driver = next((each for each in failed if each.role == StepRole.DRIVER), None)
        if table is None or driver is None or driver.result.problem:
            return None
        log = "\n".join(lines_of(read_for_diagnosis(build.service.blobs, driver.result.log)))
        if is_too_old_for_torch(log, request.torch):
            return _with_older_torch(request, table, driver.name)
        lacking = lacking_requirements(log, table.requires)
        adds_torch = "torch" in map(name_of, lacking)
        if adds_torch and len(table.torch) > 1:
            cause = "The build imports torch after all, so it needs a build for each torch."
            remedy = 'Add "torch" to build-system.requires, or to `requires` of [wheel].'
            return Change(
                problems=[Problem("error", _MISSING, cause, remedy)], withdrawn=[TORCH_UNUSED]
            )
        if lacking and _may_add(request, table):
            outdated = [TORCH_UNUSED] if adds_torch else []
            return _restart(
                request, (*table.requires, *lacking), requirements_added(lacking), outdated
            )
        # A build may print that error for an optional import, and then fail for another reason.
        if modules := missing_modules("\n".join(log.splitlines()[-6:])):
            cause = f"The build imports {modules[-1]}, which none of its requirements provides."
            remedy = (
                "Unless it is the project's own, name its package in build-system.requires of "
                "pyproject.toml, or in `requires` of [wheel] in cukiln.toml."
            )
            return Change(problems=[Problem("error", _MISSING, cause, remedy, driver.name)])
        return None


def _may_add(request: Request, table: Wheel) -> bool:
    return "requirements" in request.open_choices and len(table.requires) < _MOST_REQUIREMENTS


def _with_older_torch(request: Request, table: Wheel, step: str) -> Change:
    cause = (
        f"The project asks for C++17 or older, and the headers of torch {request.torch} need C++20."
    )
    if table.torch or not _may_add(request, table):
        remedy = f"Build against {LAST_FOR_CPP17} with --torch, or raise the project's -std."
        return Change(problems=[Problem("error", "torch-too-new", cause, remedy, step)])
    message = f"{cause} It is built against {LAST_FOR_CPP17}."
    warning = Problem("warning", "torch-changed", message, "--torch skips the try.")
    return _restart(request, (*table.requires, LAST_FOR_CPP17), warning)


def _restart(
    request: Request, requires: Sequence[str], warning: Problem, outdated: Sequence[str] = ()
) -> Change:
    warnings = (each for each in request.warnings if each.code not in outdated)
    changes = {
        "recipe": with_driver(request.recipe, "wheel", requires=requires),
        "python": "",
        "warnings": (*warnings, warning),
    }
    changed = request.model_copy(update=changes)
    return Change(request=changed, restart_keeping=[StepRole.SOURCE], withdrawn=outdated)
