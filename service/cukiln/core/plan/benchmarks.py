"""Plans the timer, and a trial: one step that runs a benchmark of several sides in turn."""

import posixpath
from collections.abc import Mapping, Sequence

from cukiln import __version__
from cukiln.core.actions.action import Action
from cukiln.core.digest import key_of
from cukiln.core.flags.variants import changed_flags
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.plan.tests.names import run_step
from cukiln.core.plan.tests.programs import ARTIFACTS, PROGRAM, Built
from cukiln.core.recipe.tests import Benchmark
from cukiln.core.request import Request
from cukiln.core.sandbox import OUTPUTS, SOURCES
from cukiln.core.sources import globs
from cukiln.core.sources.file_names import LOCK_FILE, RECIPE_FILE
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.states import StepRole
from cukiln.core.timing.results import TIMER, Origin, TrialTerms

TIMER_STEP = "benchmark:timer"
_TIMER_REVISION = 1
"""Raise it with each change to the worker's timer.c."""
_NEVER_READ = (".md", ".rst", f"/{RECIPE_FILE}", f"/{LOCK_FILE}", "/.gitignore")
_COMPILED = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl")


def plan_timer(plan: Plan, request: Request) -> None:
    action = Action(
        kind="timer",
        toolchain=request.toolchain,
        sandbox=request.sandbox,
        tree=plan.keep_tree(Tree()),
        argv=("timer", f"cukiln-{__version__}-{_TIMER_REVISION}"),
        outputs=(f"{OUTPUTS}/{TIMER}",),
    )
    plan.add(Step(name=TIMER_STEP, variant="", action=action))


def flags_changed(request: Request, variant: str) -> int:
    return len(changed_flags(request.variants[variant], request.recipe.flags))


def contents_of(side: Action, tree: Tree, table: Benchmark) -> str:
    """A key that is equal for two sides only if they would run the same code on the same data."""
    linked = (*table.link, *(path for path in tree if path.startswith(f"{PROGRAM}/lib/")))
    compiles_as_it_runs = table.run or any("nvrtc" in each for each in linked)
    ignored = _NEVER_READ + (() if compiles_as_it_runs or table.inputs else _COMPILED)
    files = {
        path: entry.content
        for path, entry in tree.items()
        if not f"/{path}".endswith(ignored) or path.startswith(f"{ARTIFACTS}/")
    }
    runtime = side.test.runtime if side.test else None
    return key_of(
        files, side.argv, side.folder, side.environment, side.paths, runtime or side.toolchain
    )


def own_files(table: Benchmark, built: Built, side: Action, tree: Tree) -> dict[str, str]:
    """The digests of the benchmark's sources, or of the files that its command names."""
    if table.sources:
        chosen = filter(globs.from_root(table.sources), built.sources)
        return {path: built.sources[path].content for path in chosen}
    paths = (posixpath.relpath(posixpath.join(side.folder, word), SOURCES) for word in table.run)
    return {path: entry.content for path in paths if (entry := tree.file_at(path))}


def plan_trial(
    plan: Plan,
    request: Request,
    name: str,
    sides: Mapping[Origin, Action],
    timer: Mapping[str, Entry],
    is_edited: bool = False,
) -> Step:
    """The first side is the reference. The step is named after the build's first own variant."""
    variant = next(each.variants[0] for each in sides if not each.baseline)
    table, gates = request.recipe.benchmarks[name], request.recipe.gates
    actions: Sequence[Action] = list(sides.values())
    terms = TrialTerms(
        origins=tuple(sides),
        seconds=table.seconds,
        kernels=table.kernels,
        limit=gates.slower.limit / 100 if gates and gates.slower else None,
        is_edited=is_edited,
        ranks=request.tune,
    )
    own = actions[-1]
    action = own.changed(
        kind="benchmark", tree=plan.keep_tree(Tree(timer)), sides=tuple(actions), trial=terms
    )
    return plan.add(
        Step(
            name=run_step(variant, name, table),
            variant=variant,
            action=action,
            role=StepRole.BENCHMARK,
            requires=own.test.gpu.tag if own.test and own.test.gpu else None,
        )
    )
