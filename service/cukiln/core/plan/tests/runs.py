"""Plans the run of one test or benchmark in one variant, from what the build has made."""

import posixpath
from collections.abc import Mapping

from cukiln.core.actions.action import Action
from cukiln.core.plan.drivers import plan_driver
from cukiln.core.plan.steps import Finished, Plan, Step
from cukiln.core.plan.tests.names import RUNTIME_STEP, program_step, run_step
from cukiln.core.plan.tests.programs import ARTIFACTS, PROGRAM, RUNTIME, Built
from cukiln.core.plan.wheels.finishing import installed
from cukiln.core.recipe.tests import Benchmark, Test
from cukiln.core.request import Request
from cukiln.core.sandbox import OUTPUTS, SOURCES
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.states import StepRole
from cukiln.core.test_reports.cases import KIND, GpuKind, Terms

_SANITIZER = ("compute-sanitizer", "--error-exitcode", "86", "--target-processes", "all")


def runs_asked_for(request: Request, tables: Mapping[str, Test]) -> list[tuple[str, str]]:
    """Each variant, with the name of each table that it has."""
    return [
        (variant, name)
        for variant, flags in request.variants.items()
        for name, table in tables.items()
        if table.is_for(flags)
    ]


def plan_run(
    plan: Plan, request: Request, built: Built, name: str, finished: Finished, gpu: GpuKind | None
) -> Step:
    test = request.recipe.tests[name]
    return plan.add(
        Step(
            name=run_step(built.variant, name, test),
            variant=built.variant,
            action=run_action(plan, request, built, name, test, finished, gpu),
            role=StepRole.TEST,
            requires=gpu.tag if gpu else None,
        )
    )


def run_action(
    plan: Plan,
    request: Request,
    built: Built,
    name: str,
    test: Test,
    finished: Finished,
    gpu: GpuKind | None,
) -> Action:
    driver = built.driver
    folder = driver.folder if driver else SOURCES
    if test.folder:
        folder = posixpath.normpath(f"{SOURCES}/{test.folder}")
    seen = built.sources
    if test.inputs is not None:
        seen = seen.where(globs.from_root(test.inputs))
    program = below(finished.get(program_step(built.variant, name, test)))
    added = built.placed(built.artifacts) | program
    home = posixpath.relpath(folder, SOURCES)
    if home != "." and seen.resolve(home) not in seen.folders:
        added[home] = Entry("folder")
    runtime = finished.get(RUNTIME_STEP) if test.is_bare else None
    argv = _command(request, built, name, test)
    argv = (*_SANITIZER, "--tool", test.sanitizer, *argv) if test.sanitizer else argv
    installation = built.installation if test.run else None
    if installation:
        argv = installed(f"{SOURCES}/{ARTIFACTS}/{installation.wheel}", argv)
    return Action(
        kind=KIND,
        lane="gpu" if test.gpu else "compile",
        toolchain=installation.toolchain if installation else request.toolchain,
        sandbox=request.sandbox,
        tree=plan.keep_tree(seen.overlaid(added)),
        argv=argv,
        folder=folder,
        environment=_environment(request, built, test, folder),
        outputs=(),
        paths=request.recipe.paths,
        test=Terms(
            name=name,
            seconds=test.timeout,
            reports=test.report,
            attach=test.attach,
            gpu=gpu,
            runtime=plan.keep_tree(Tree(below(runtime, RUNTIME))) if runtime else None,
        ),
    )


def below(outputs: Mapping[str, Entry] | None, folder: str = OUTPUTS) -> dict[str, Entry]:
    return {
        path.removeprefix(f"{folder}/"): entry
        for path, entry in (outputs or {}).items()
        if path.startswith(f"{folder}/")
    }


def _command(request: Request, built: Built, name: str, test: Test) -> tuple[str, ...]:
    if test.sources:
        return (f"{SOURCES}/{PROGRAM}/{name}", *test.args)
    make = request.recipe.make
    if make is None or test.run[0] != "make" or test.folder:
        return test.run
    # The Makefile, options and variables of the build, or make would see another configuration.
    recipe = request.recipe.model_copy(update={"make": make.model_copy(update={"targets": ()})})
    scratch = Plan()
    plan_driver(
        scratch, request.model_copy(update={"recipe": recipe}), {built.variant: built.sources}
    )
    (step,) = scratch.steps.values()
    return (*step.action.argv, *test.run[1:])


def _environment(request: Request, built: Built, test: Test, folder: str) -> dict[str, str]:
    environment = dict(built.driver.environment) if built.driver else {}
    environment |= {
        "CUKILN_ARTIFACTS": f"{SOURCES}/{ARTIFACTS}",
        # Or ctest would end with 0 when it finds no test.
        "CTEST_NO_TESTS_ACTION": "error",
    }
    is_benchmark = isinstance(test, Benchmark)
    # A benchmark's program has its flags compiled in. Two variants may then be the same bytes.
    if test.run or not is_benchmark:
        environment["CUKILN_VARIANT"] = built.variant
        for flag, value in request.variants[built.variant].items():
            if value is not False:
                environment[f"CUKILN_FLAG_{flag}"] = "1" if value is True else str(value)
    if len(test.report) == 1 and set(test.report[0]).isdisjoint("*?["):
        if is_benchmark:
            environment["BENCHMARK_OUT"] = f"{folder}/{test.report[0]}"
        elif test.sources:
            environment["GTEST_OUTPUT"] = f"xml:{folder}/{test.report[0]}"
    folders = [f"{PROGRAM}/lib"] if test.sources else []
    folders += sorted(set(map(posixpath.dirname, built.placed(built.shared_libraries))))
    if folders:
        environment["LD_LIBRARY_PATH"] = ":".join(f"{SOURCES}/{each}" for each in folders)
    return environment | test.env
