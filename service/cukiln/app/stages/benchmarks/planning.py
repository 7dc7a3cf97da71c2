"""Adds the steps that build the benchmarks, then the timer if a GPU needs it, then the trials."""

from collections.abc import Sequence

from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change
from cukiln.app.intake.twin_headers import part_twins
from cukiln.app.running.built import built_variants
from cukiln.app.running.gpu_choice import place_for
from cukiln.app.stages.benchmarks.baseline import Baseline
from cukiln.app.timings.gather import REJECTED, SAME_BYTES
from cukiln.core.actions.action import Action, Result
from cukiln.core.plan.benchmarks import (
    TIMER_STEP,
    contents_of,
    flags_changed,
    own_files,
    plan_timer,
    plan_trial,
)
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.plan.tests.names import run_step
from cukiln.core.plan.tests.programs import Built, plan_programs
from cukiln.core.plan.tests.runs import below, run_action
from cukiln.core.problems import Problem
from cukiln.core.states import StepRole, StepState
from cukiln.core.test_reports.cases import GpuKind
from cukiln.core.timing.results import Origin


def next_steps(build: Build, kinds: Sequence[GpuKind]) -> Change | None:
    request, plan = build.request, Plan()
    tests = build.steps_with(StepRole.TEST)
    failed = {each.step.variant: each for each in tests if each.state == StepState.FAILED}
    variants = [
        built for built in built_variants(build) if request.timed_variant in (None, built.variant)
    ]
    for built in variants:
        if built.variant not in failed:
            plan_programs(plan, request, built, request.recipe.benchmarks)
    # The tests may have added the step of the bare sandbox.
    plan.steps = {name: step for name, step in plan.steps.items() if name not in build.steps}
    if plan.steps:
        part_twins(build.service.blobs, plan)
        return Change(plan)
    trials = _Trials(build, kinds)
    # The plainest variant comes first, as the others are compared with the first.
    variants.sort(key=lambda built: flags_changed(request, built.variant))
    for name, table in request.recipe.benchmarks.items():
        for built in variants:
            if not table.is_for(request.variants[built.variant]):
                continue
            if test := failed.get(built.variant):
                terms = test.step.action.test
                cause = f"It failed the test {terms and terms.name}, so it was not timed."
                trials.skip(name, built, Problem("warning", REJECTED, cause))
            else:
                trials.add(name, built)
    return trials.change()


class _Trials:
    """A variant is paired with the baseline's. Those that have none share one trial."""

    def __init__(self, build: Build, kinds: Sequence[GpuKind]) -> None:
        self._build, self._kinds, self._plan = build, kinds, Plan()
        self._baseline = Baseline(build, self._plan)
        self._skipped: list[Outcome] = []
        self._pairs: list[tuple[str, dict[Origin, Action], bool]] = []
        self._unpaired: dict[tuple[str, GpuKind | None], dict[str, tuple[list[str], Action]]] = {}
        """By benchmark and GPU, and then by contents."""

    def add(self, name: str, built: Built) -> None:
        table = self._build.request.recipe.benchmarks[name]
        place = place_for(self._build, built, name, table, self._kinds)
        gpu = place if isinstance(place, GpuKind) else None
        own = self._action(name, built, gpu)
        contents = self._contents(name, own)
        old = self._baseline.side(name, built.variant, gpu)
        if old and self._contents(name, old.action) == contents:
            cause = f"It is the same bytes as {old.origin}, so nothing was run."
            self.skip(name, built, Problem("warning", SAME_BYTES, cause))
        elif isinstance(place, Problem):
            self.skip(name, built, place)
        elif old:
            trees = self._plan.trees
            before = own_files(table, old.built, old.action, trees[old.action.tree])
            is_edited = before != own_files(table, built, own, trees[own.tree])
            sides = {old.origin: old.action, Origin(variants=(built.variant,)): own}
            self._pairs.append((name, sides, is_edited))
        else:
            alike = self._unpaired.setdefault((name, gpu), {})
            alike.setdefault(contents, ([], own))[0].append(built.variant)

    def skip(self, name: str, built: Built, why: Problem) -> None:
        step = Step(
            name=run_step(built.variant, name, self._build.request.recipe.benchmarks[name]),
            variant=built.variant,
            action=self._action(name, built, None).changed(kind="benchmark"),
            role=StepRole.BENCHMARK,
        )
        self._skipped.append(Outcome(self._plan.add(step), Result(problem=why), skipped=True))

    def change(self) -> Change | None:
        request, trials = self._build.request, list(self._pairs)
        for (name, _), alike in self._unpaired.items():
            sides = {Origin(variants=tuple(names)): action for names, action in alike.values()}
            trials.append((name, sides, False))
        needs_timer = any(not request.recipe.benchmarks[name].report for name, _, _ in trials)
        if needs_timer and TIMER_STEP not in self._build.steps:
            plan_timer(first := Plan(), request)
            return Change(first)
        timer = below(self._build.finished.get(TIMER_STEP))
        for name, sides, is_edited in trials:
            plan_trial(self._plan, request, name, sides, timer, is_edited)
        warnings = self._baseline.warnings()
        return Change(self._plan, self._skipped, warnings) if self._plan.steps else None

    def _action(self, name: str, built: Built, gpu: GpuKind | None) -> Action:
        request, finished = self._build.request, self._build.finished
        table = request.recipe.benchmarks[name]
        return run_action(self._plan, request, built, name, table, finished, gpu)

    def _contents(self, name: str, side: Action) -> str:
        table = self._build.request.recipe.benchmarks[name]
        return contents_of(side, self._plan.trees[side.tree], table)
