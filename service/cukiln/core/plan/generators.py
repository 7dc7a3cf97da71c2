"""Generators see only their declared inputs, and their outputs replace those in the sources."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping

from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.plan.flag_variables import flag_variables
from cukiln.core.plan.old_state import without_old_state
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.request import Request
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Entry, Tree


def generator_step(plan: Plan, request: Request, name: str, variant: str, tree: Tree) -> Step:
    generator = request.recipe.generate[name]
    for pattern in generator.inputs:
        if not any(map(globs.from_root([pattern]), tree)):
            raise RefusedError(
                "no-match",
                f"`{pattern}` in generate.{name}.inputs matches no file in the sources.",
                "Correct the pattern, or build the folder that the recipe was written for.",
            )
    # The artifacts are declared as outputs too, so that a missing one is an error.
    declared = (*generator.outputs, *generator.artifacts)
    outputs = tuple(posixpath.normpath(f"{sandbox.SOURCES}/{path}") for path in declared)
    inputs = _without(tree, outputs).where(globs.from_root(generator.inputs))
    action = Action(
        kind="generate",
        toolchain=request.toolchain,
        tree=plan.keep_tree(without_old_state(request, inputs)),
        argv=generator.run,
        environment=generator.env | flag_variables(request, variant),
        outputs=outputs,
        keep=request.recipe.keep,
    )
    published = {
        f"{sandbox.SOURCES}/{path}": f"{variant}/{path}"
        for path in map(posixpath.normpath, generator.artifacts)
    }
    return Step(
        name=f"{variant}/generate:{name}", variant=variant, action=action, artifacts=published
    )


def with_generated(tree: Tree, action: Action, outputs: Mapping[str, Entry]) -> Tree:
    prefix = f"{sandbox.SOURCES}/"
    generated = {path.removeprefix(prefix): entry for path, entry in outputs.items()}
    return _without(tree, action.outputs).overlaid(generated)


def dropped_sources(source: Tree, generated: Iterable[Tree]) -> Iterator[Problem]:
    kept = {path for tree in generated for path in tree}
    if dropped := [path for path in source if path.endswith(".cu") and path not in kept]:
        yield Problem(
            "warning",
            "sources-replaced",
            f"{len(dropped)} source(s), such as {dropped[0]}, were not built: they are inside a "
            "generator's outputs, which replace the sources there, and the generator did not "
            "write them.",
            "Give the generator a folder of its own, or delete its old outputs.",
        )


def _without(tree: Tree, outputs: tuple[str, ...]) -> Tree:
    """Removes old outputs from the sources, so that they are not mistaken for new ones."""
    folders = tuple(f"{output}/" for output in outputs if output != sandbox.SOURCES)
    return tree.where(lambda path: not f"{sandbox.SOURCES}/{path}/".startswith(folders))
