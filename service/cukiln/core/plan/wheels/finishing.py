"""The steps after a wheel's backend: one makes the wheel fit to publish, and one imports it."""

import json
import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.plan.wheels.script import PATH, program
from cukiln.core.request import Request
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.states import StepRole
from cukiln.core.test_reports.cases import Terms
from cukiln.core.toolchains.lock import Lock
from cukiln.core.wheels.names import variant_in_version
from cukiln.core.wheels.pinning import cuda_of, cuda_tag

FINISHED = f"{sandbox.OUTPUTS}/finished"
"""Has the folders `wheel` and `driver`. The latter holds stubs of the driver's libraries."""
_IMPORT_SECONDS = 1800


class Installation(NamedTuple):
    """How a test gets to run with the wheel installed."""

    toolchain: str
    """The digest of a lock whose Python environment has the wheel's own requirements."""
    wheel: str
    """Its file name, below the variant's artifacts."""


def plan_finish(
    plan: Plan, request: Request, lock: Lock, variant: str, name: str, built: Entry
) -> None:
    action = Action(
        kind="link",
        toolchain=request.toolchain,
        sandbox=request.sandbox,
        tree=plan.keep_tree(Tree({name: built})),
        argv=(*program("finish_wheel"), name, FINISHED, local_version(lock, variant), lock.nvcc),
        environment={"PATH": PATH},
        outputs=(FINISHED,),
        paths=request.recipe.paths,
    )
    published = {f"{FINISHED}/wheel": variant}
    plan.add(
        Step(
            name=f"{variant}/finish",
            variant=variant,
            action=action,
            artifacts=published,
            role=StepRole.WHEEL,
        )
    )


def local_version(lock: Lock, variant: str) -> str:
    """Such as cu128torch2.9, and with a flag cu128torch2.9.store.p."""
    torch = lock.python.version_of("torch") if lock.python else None
    local = cuda_tag(cuda_of(lock.nvcc)) + (f"torch{torch.major}.{torch.minor}" if torch else "")
    return ".".join([local, *variant_in_version(variant)])


def plan_import(
    plan: Plan,
    request: Request,
    variant: str,
    installation: Installation,
    files: Mapping[str, Entry],
    runtime: Tree,
) -> None:
    """`files` are those below FINISHED. `runtime` is all that the sandbox has, beside Python."""
    assert request.recipe.wheel
    wheel, name = f"{sandbox.SOURCES}/wheel/{installation.wheel}", f"{variant}/import"
    # With `check = false` nothing is imported, but the wheel is still installed if tests need it.
    modules = json.dumps(request.recipe.wheel.imports if request.recipe.wheel.check else [])
    action = Action(
        kind="import",
        toolchain=installation.toolchain,
        sandbox=request.sandbox,
        tree=plan.keep_tree(Tree(files)),
        argv=installed(wheel, (*program("import_wheel"), wheel, modules)),
        folder="/tmp",
        # Every system has a libstdc++. Here it is the interpreter's.
        environment={"LD_LIBRARY_PATH": f"{sandbox.PYTHON}/lib:{sandbox.SOURCES}/driver"},
        outputs=(),
        test=Terms(name=name, seconds=_IMPORT_SECONDS, runtime=plan.keep_tree(runtime)),
    )
    plan.add(Step(name=name, variant=variant, action=action, role=StepRole.IMPORT))


def installed(wheel: str, argv: tuple[str, ...]) -> tuple[str, ...]:
    return (*program("with_wheel"), posixpath.normpath(wheel), *argv)
