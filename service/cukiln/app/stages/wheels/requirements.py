"""Takes over a wheel's pinned build requirements, and adds those that a failure shows."""

from collections.abc import Sequence

from cukiln.app.builds.logs import read_for_diagnosis
from cukiln.app.engine.records import Build, StepRecord
from cukiln.app.engine.stage import Change, Stage
from cukiln.app.intake.toolchain_changes import resolved_by, with_environment, with_known_packages
from cukiln.core.diagnosis.excerpts import lines_of
from cukiln.core.plan.wheels.resolving import BUILD_STEP, needs_resolving
from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import with_driver
from cukiln.core.states import StepRole
from cukiln.core.wheels.completion import TORCH_UNUSED, requirements_added
from cukiln.core.wheels.failures import lacking_requirements, missing_modules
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
        lacking = lacking_requirements(log, table.requires)
        may_add = (
            "requirements" in request.open_choices and len(table.requires) < _MOST_REQUIREMENTS
        )
        if "torch" in map(name_of, lacking) and len(table.torch) > 1:
            cause = "The build imports torch after all, so it needs a build for each torch."
            remedy = 'Add "torch" to build-system.requires, or to `requires` of [wheel].'
            return Change(
                problems=[Problem("error", _MISSING, cause, remedy)], withdrawn=[TORCH_UNUSED]
            )
        if lacking and may_add:
            outdated = [TORCH_UNUSED] if "torch" in map(name_of, lacking) else []
            warnings = (each for each in request.warnings if each.code not in outdated)
            changes = {
                "recipe": with_driver(
                    request.recipe, "wheel", requires=(*table.requires, *lacking)
                ),
                "python": "",
                "warnings": (*warnings, requirements_added(lacking)),
            }
            return Change(
                request=request.model_copy(update=changes),
                restart_keeping=[StepRole.SOURCE],
                withdrawn=outdated,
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
