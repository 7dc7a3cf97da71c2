"""A project's own build: lists the compiles of a reused driver, and checks what it built."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache

from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change, Conclusion, Stage
from cukiln.app.intake.gathering import files_of
from cukiln.core.drivers import archs, effects
from cukiln.core.drivers.options import misspelt_variables, variables_of_flags
from cukiln.core.drivers.record import RECORD, DriverRecord
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.request import Request
from cukiln.core.sources.file_names import RECIPE_FILE
from cukiln.core.states import Reuse, StepRole, StepState
from cukiln.core.toolchains.arch import Arch, arch_named
from cukiln.store.blobs import BlobStore

_LARGEST_BUILD_FILE = 1 << 20
_NOT_BUILD_FILES = (".cu", ".cuh", ".h", ".hpp", ".c", ".cc", ".cpp", ".md", RECIPE_FILE)


class Drivers(Stage):
    def review(
        self, request: Request, parent: Step, added: Sequence[Step], succeeded: Sequence[Step]
    ) -> Sequence[Problem]:
        by_default = (step for step in succeeded if step.archs and not archs.names_archs(step))
        by_nvcc = (step for step in added if step.action.kind == "compile")
        with_known_archs = [*filter(archs.names_archs, by_nvcc), *by_default]
        return list(archs.unasked_archs(request, parent.name, with_known_archs))

    def next_steps(self, build: Build) -> Change | None:
        """Adopts what is in a driver's record and no step of this build yet."""
        adopted = [
            each for driver, record in _records(build) for each in _new(build, driver, record)
        ]
        plan = Plan({outcome.step.name: outcome.step for outcome in adopted})
        return Change(plan, adopted) if adopted else None

    def conclude(self, build: Build) -> Conclusion | None:
        request, blobs = build.request, build.service.blobs
        if (found := driver_of(request.recipe)) is None:
            return None
        files, problems, built = files_of(blobs, request), list[Problem](), set[Arch]()
        for driver, record in _records(build):
            problems += archs.concluded_archs(request, files, driver.name, record)
            problems += effects.undefined_macros(request, driver.variant, record)
            built |= set(map(arch_named, record.archs))
        problems += effects.unread_variables(request, lambda: _build_files(blobs, request))
        problems += misspelt_variables(found[1], files)
        problems += variables_of_flags(found[1], request.recipe.flags)
        # A call that failed was a probe, and is no compile of the project.
        failed = (each for each in build.steps.values() if each.state == StepState.FAILED)
        probed = {cell for each in failed for cell in each.step.cells}

        def write(ledger: Ledger) -> None:
            ledger.store(built_archs=json.dumps(list(map(str, sorted(built)))))
            if probed:
                ledger.drop_cells(probed)

        # What `review` said of the compiles under way is now said of them all.
        early = (archs.EXTRA, archs.NATIVE)
        return Conclusion(problems=problems, withdrawn=early, write=write, stops_checks=True)


def _new(build: Build, driver: Step, record: DriverRecord) -> Iterator[Outcome]:
    has_run = build.steps[driver.name].reuse in (None, Reuse.SHARED)
    for one in record.compiles:
        if (step := one.step.under(driver)).name not in build.steps:
            yield Outcome(step, one.result, Reuse.ACTION)
    for call in record.in_place:
        if (step := call.step.under(driver)).name in build.steps:
            continue
        if has_run and call.why:
            yield Outcome(step, call.result, why=call.why)
        elif step.action.kind == "configure":
            yield Outcome(step, call.result, Reuse.COMPILE)


def _records(build: Build) -> Iterator[tuple[Step, DriverRecord]]:
    if driver_of(build.request.recipe):
        drivers = {each.step.variant: each for each in build.steps_with(StepRole.DRIVER)}
        for driver in map(drivers.__getitem__, build.request.variants):
            yield driver.step, _record(build.service.blobs, driver.result.outputs[RECORD].content)


@lru_cache(maxsize=4)
def _record(blobs: BlobStore, digest: str) -> DriverRecord:
    return DriverRecord.model_validate_json(blobs.get(digest))


def _build_files(blobs: BlobStore, request: Request) -> Iterator[bytes]:
    tree = blobs.tree(request.source)
    for path in sorted(tree, key=lambda path: path.count("/")):
        entry = tree[path]
        is_small = entry.is_file and entry.size <= _LARGEST_BUILD_FILE
        if is_small and not path.endswith(_NOT_BUILD_FILES):
            yield blobs.get(entry.content)
