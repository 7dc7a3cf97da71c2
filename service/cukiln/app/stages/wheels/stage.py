"""Once the backend has built a wheel: finishes it, and imports it in a clean sandbox."""

import posixpath
import re
from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement

from cukiln.app.builds.logs import read_for_diagnosis
from cukiln.app.engine.records import Build, StepRecord
from cukiln.app.engine.stage import Change, Conclusion, Stage
from cukiln.app.intake.gathering import files_of
from cukiln.app.running.wheel_environments import toolchain_for_import
from cukiln.binaries import wheel
from cukiln.binaries.file_bytes import FileBytes
from cukiln.core.diagnosis.excerpts import lines_of
from cukiln.core.drivers.record import RECORD, DriverRecord
from cukiln.core.plan.steps import Plan
from cukiln.core.plan.tests.names import RUNTIME_STEP
from cukiln.core.plan.tests.programs import RUNTIME, plan_runtime
from cukiln.core.plan.tests.runs import below
from cukiln.core.plan.wheels.finishing import FINISHED, Installation, plan_finish, plan_import
from cukiln.core.plan.wheels.resolving import dependencies_step, plan_resolve
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.states import StepRole
from cukiln.core.wheels.completion import no_gpu_code
from cukiln.core.wheels.names import is_wheel
from cukiln.core.wheels.pinning import Query, cuda_tag, torchs_cuda

_UNCHECKED = "With check = false in [wheel], the wheel is built but not tried."
_NO_NUMPY = re.compile(r"numpy\._?core\.multiarray failed to import")
_NOISE = re.compile(r": ok$|<frozen importlib|^\s*[~^]+$")
_LAST_LINES = 12


class Wheels(Stage):
    def next_steps(self, build: Build) -> Change | None:
        if (table := build.request.recipe.wheel) is None:
            return None
        if not (finished := build.steps_with(StepRole.WHEEL)):
            return Change(_finishing(build))
        if not (table.check or build.request.recipe.runs_outputs) or build.steps_with(
            StepRole.IMPORT
        ):
            return None
        plan = Plan()
        plan_runtime(plan, build.request)
        for each in finished:
            plan_resolve(plan, dependencies_step(each.step.variant), _query(build, each))
            if table.test_requires and build.request.recipe.runs_outputs:
                name = dependencies_step(each.step.variant, with_test_requires=True)
                plan_resolve(plan, name, _query(build, each, table.test_requires))
        return Change(
            _importing(build, finished) if plan.steps.keys() <= build.steps.keys() else plan
        )

    def conclude(self, build: Build) -> Conclusion | None:
        if build.request.recipe.wheel is None:
            return None
        remedy = "It installs on systems like the one that built it. The step's log has the reason."
        problems = [
            Problem(
                "warning",
                "not-manylinux",
                f"auditwheel finds no manylinux tag for {name}.",
                remedy,
                each.name,
            )
            for each in build.steps_with(StepRole.WHEEL)
            if (name := _wheel_of(each)[0]).endswith("-linux_x86_64.whl")
        ]
        return Conclusion(problems=problems)

    def explain(self, build: Build, failed: Sequence[StepRecord]) -> Change | None:
        if not all(each.role == StepRole.IMPORT and not each.result.problem for each in failed):
            return None
        remedy = (
            "Declare what it lacks among the project's dependencies. If a module needs a GPU or is "
            f"not meant to be imported, list the others in `imports` of [wheel]. {_UNCHECKED}"
        )
        problems = []
        for each in failed:
            lines = lines_of(read_for_diagnosis(build.service.blobs, each.result.log))
            shown = [line for line in lines if not _NOISE.search(line)][-_LAST_LINES:]
            cause = "\n".join(["The wheel does not install and import in a clean sandbox:", *shown])
            of_numpy = "It needs numpy. " if any(map(_NO_NUMPY.search, lines)) else ""
            problems.append(Problem("error", "import-failed", cause, of_numpy + remedy, each.name))
        return Change(problems=problems)


def _wheel_of(step: StepRecord) -> tuple[str, Entry]:
    path = next(filter(is_wheel, step.result.outputs))
    return posixpath.basename(path), step.result.outputs[path]


def _finishing(build: Build) -> Plan:
    plan, request, blobs = Plan(), build.request, build.service.blobs
    for driver in build.steps_with(StepRole.DRIVER):
        record = DriverRecord.model_validate_json(blobs.get(driver.result.outputs[RECORD].content))
        # A flag may well turn the whole GPU backend off.
        if not (record.archs or record.compiles or request.recipe.flags):
            cause = f"{_wheel_of(driver)[0]} has no GPU code: its build never ran nvcc."
            raise no_gpu_code(cause, files_of(blobs, request), driver.step.action.environment)
        lock = blobs.toolchain(request.toolchain)
        plan_finish(plan, request, lock, driver.step.variant, *_wheel_of(driver))
    return plan


def _query(build: Build, finished: StepRecord, more: Sequence[str] = ()) -> Query:
    """For what the wheel itself requires, with the interpreter and the torch that built it."""
    built_with = build.service.blobs.toolchain(build.request.toolchain).python
    assert built_with
    metadata = wheel.headers(FileBytes(build.service.blobs.path(_wheel_of(finished)[1].content)))
    own = filter(None, map(_without_extras, metadata.get_all("Requires-Dist", [])))
    torch, cuda = built_with.version_of("torch"), torchs_cuda(built_with)
    return Query(
        python=built_with.version,
        requires=tuple(sorted({*own, *more, "pip"})),
        torch=f"{torch.public}+{cuda_tag(cuda)}"
        if torch and torch.local and cuda
        else torch and str(torch),
        interpreter=built_with.packages,
    )


def _without_extras(text: str) -> str | None:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        cause = f"The wheel requires {text[:200]!r}, which is not a valid requirement."
        raise RefusedError(
            "bad-dependency", cause, "Correct the project's dependencies."
        ) from error
    if "extra ==" in str(requirement.marker):
        return None
    if requirement.url:
        cause = f"The wheel requires {requirement.name} by a URL, so it cannot be tried here."
        raise RefusedError("bad-dependency", cause, f"Require it from an index. {_UNCHECKED}")
    return str(requirement)


def _importing(build: Build, finished: Sequence[StepRecord]) -> Plan:
    plan = Plan()
    runtime = Tree(below(build.finished[RUNTIME_STEP], RUNTIME))
    for each in finished:
        try:
            toolchain = toolchain_for_import(build, each.step.variant)
        except RefusedError as error:
            cause = (
                f"The wheel is built, but its own dependencies cannot be installed. {error.cause}"
            )
            raise RefusedError(error.code, cause, f"{error.remedy} {_UNCHECKED}") from error
        installation = Installation(toolchain, _wheel_of(each)[0])
        files = below(each.result.outputs, FINISHED)
        plan_import(plan, build.request, each.step.variant, installation, files, runtime)
    return plan
