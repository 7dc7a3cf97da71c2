"""Once the kernels are built: adds the steps that build the tests, then those that run them."""

import time
from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import select

from cukiln.app.builds.ledger import UPDATE_STEP, Ledger, Outcome
from cukiln.app.testing.gpu_choice import choose_gpu, not_run
from cukiln.app.work import fleet
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Finished, Plan, Step
from cukiln.core.plan.tests.names import is_run_step, program_step
from cukiln.core.plan.tests.preparing import generated_trees
from cukiln.core.plan.tests.programs import PROGRAM, Built, has_archs, plan_programs
from cukiln.core.plan.tests.runs import below, plan_run
from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.request import Request
from cukiln.core.sources.tree import Entry
from cukiln.core.states import StepState
from cukiln.core.test_reports.cases import BUILT, GpuKind
from cukiln.store.blobs import BlobStore
from cukiln.store.tables.builds import artifacts, steps

FLEET_PATIENCE_SECONDS = 15
"""How long a build waits for a first worker before it takes it that there is no GPU."""


def waits_for_fleet(ledger: Ledger, request: Request) -> bool:
    """A cached build can get this far before the worker of a new service has joined."""
    return (
        any(test.gpu for test in request.recipe.tests.values())
        and not request.only
        and time.time() - ledger.row["created_at"] < FLEET_PATIENCE_SECONDS
        and not fleet.live_rows(ledger.connection)
    )


def add_next_steps(blobs: BlobStore, ledger: Ledger, request: Request) -> bool:
    """For a build with no open step. False when its tests need nothing more."""
    if not request.recipe.tests or request.only:
        return False
    rows = ledger.connection.execute(select(steps).filter_by(build=ledger.seq)).all()
    if any(is_run_step(row.name) for row in rows):
        return False
    finished = {
        row.name: Result.model_validate_json(row.result).outputs
        for row in rows
        if row.state == StepState.SUCCEEDED
    }
    specs = {row.name: row.spec for row in rows}
    variants = list(_built(blobs, ledger, request, specs, finished))
    plan, unplaced = Plan(), list[tuple[Step, Problem]]()
    for built in variants:
        plan_programs(plan, request, built)
    if plan.steps.keys() <= specs.keys():
        plan, kinds = Plan(), fleet.gpu_kinds(ledger.connection)
        for built in variants:
            for name in request.recipe.tests:
                place = _place(blobs, request, built, name, finished, kinds)
                gpu = place if isinstance(place, GpuKind) else None
                step = plan_run(plan, request, built, name, finished, gpu)
                if isinstance(place, Problem):
                    unplaced.append((step, place))
    for content in plan.blobs.values():
        blobs.put(content)
    ledger.add_steps(list(plan.steps.values()))
    leave_unrun(ledger, unplaced)
    return True


def leave_unrun(ledger: Ledger, reasons: Sequence[tuple[Step, Problem]]) -> None:
    if reasons:
        ledger.settle([Outcome(step, Result(problem=why), None) for step, why in reasons])
        skipped = {"of": ledger.seq, "state": StepState.SKIPPED}
        changes = [skipped | {"step": step.name, "why": why.message} for step, why in reasons]
        ledger.connection.execute(UPDATE_STEP, changes)


def _built(
    blobs: BlobStore, ledger: Ledger, request: Request, specs: Mapping[str, str], finished: Finished
) -> Iterator[Built]:
    made = select(artifacts).filter_by(build=ledger.seq)
    entries = {
        row.path: Entry("executable" if row.executable else "file", row.sha256, row.size)
        for row in sorted(ledger.connection.execute(made), key=lambda row: row.path)
    }
    system = driver_of(request.recipe)
    for variant, tree in generated_trees(request, blobs.tree(request.source), finished).items():
        if system is None:
            yield Built(variant, tree, below(entries, variant))
            continue
        name = f"{variant}/{system[0]}"
        action = Step.model_validate_json(specs[name]).action
        left = blobs.tree(action.tree).overlaid(below(finished[name], BUILT))
        yield Built(variant, left, below(entries, variant), action)


def _place(
    blobs: BlobStore,
    request: Request,
    built: Built,
    name: str,
    finished: Finished,
    kinds: Sequence[GpuKind],
) -> GpuKind | Problem | None:
    """The GPU for a test, or why it is not run, or None if any worker will do."""
    test = request.recipe.tests[name]
    if not has_archs(request, test):
        return not_run(f"It is only for {', '.join(map(str, test.archs))}.", "Ask for that arch.")
    if not test.gpu:
        return None
    if request.untrusted:
        return not_run("An untrusted build gets no GPU.", "Build it from a branch of your own.")
    program = below(finished.get(program_step(built.variant, name))).get(f"{PROGRAM}/{name}")
    return choose_gpu(blobs, kinds, [program] if program else [], list(built.artifacts.values()))
