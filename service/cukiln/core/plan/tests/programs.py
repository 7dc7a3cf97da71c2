"""Plans what must be built before tests can run: their programs, and the bare sandbox."""

import posixpath
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cukiln import __version__
from cukiln.core.actions.action import Action
from cukiln.core.flags.variants import defines_of, options_of
from cukiln.core.plan.flag_variables import compile_variables, link_variables, spelled_out
from cukiln.core.plan.steps import Input, Plan, Step
from cukiln.core.plan.tests.names import RUNTIME_STEP, program_step, run_step
from cukiln.core.plan.units import find_units
from cukiln.core.plan.wheels.finishing import Installation
from cukiln.core.problems import RefusedError
from cukiln.core.recipe.schema import Kernels
from cukiln.core.recipe.tests import Test
from cukiln.core.request import Request
from cukiln.core.sandbox import CUDA, LOADER, OUTPUTS, TOOLCHAIN
from cukiln.core.sources import globs
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.toolchains.arch import Arch, parse_archs

ARTIFACTS = "cukiln-out"
"""Where in its tree a test finds the variant's artifacts."""
PROGRAM = "cukiln-test"
"""Where a program is, with its libraries in lib/."""

_SUPERVISOR_REVISION = 2
"""Raise it when the worker starts to rely on a new feature of the supervisor."""
_LIST = f"LD_TRACE_LOADED_OBJECTS=1 {LOADER}"
_GLIBC = "libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1"
# glibc comes from the sandbox, and libcuda from the GPU's own driver.
_GATHER_LIBRARIES = f"""{_LIST} "$0" 2>/dev/null | while read -r name arrow path rest; do
  case " {_GLIBC} libcuda.so.1 libnvidia-ml.so.1 " in *" $name "*) continue;; esac
  case $path in /*) cp -L "$path" {OUTPUTS}/{PROGRAM}/lib/ || exit;; esac
done"""
_GATHER_RUNTIME = f"""set -e; cd {OUTPUTS}; mkdir -p root/lib64
supervisor=/usr/local/lib/cukiln/supervisor
cp $supervisor root; cp -L {LOADER} root/lib64
glibc=$(dirname $({_LIST} $supervisor | sed -n 's/.*libc.so.6 => \\([^ ]*\\).*/\\1/p'))
for name in {_GLIBC}; do cp -L $glibc/$name root/lib64; done
"""
RUNTIME = f"{OUTPUTS}/root"


@dataclass(frozen=True)
class Built:
    """What a build has made of one variant."""

    variant: str
    sources: Tree
    """With what the generators and the build system wrote."""
    artifacts: Mapping[str, Entry]
    """By their paths below the variant's folder."""
    driver: Action | None = None
    installation: Installation | None = None

    def placed(self, paths: Iterable[str]) -> dict[str, Entry]:
        return {f"{ARTIFACTS}/{path}": self.artifacts[path] for path in paths}

    @property
    def shared_libraries(self) -> list[str]:
        return [path for path in self.artifacts if path.endswith(".so") or ".so." in path]


def plan_programs(plan: Plan, request: Request, built: Built, tables: Mapping[str, Test]) -> None:
    for name, test in tables.items():
        if (
            test.sources
            and test.is_for(request.variants[built.variant])
            and has_archs(request, test)
        ):
            objects = _objects(plan, request, built, name, test)
            _link(plan, request, built, name, test, objects)
            if test.is_bare:
                plan_runtime(plan, request)


def has_archs(request: Request, test: Test) -> bool:
    return not request.archs or bool(_archs(request, test))


def sources_of(name: str, test: Test, tree: Tree) -> list[str]:
    try:
        return [unit.path for unit in find_units(name, Kernels(sources=test.sources), tree, {})]
    except RefusedError as error:
        cause = error.cause.replace(f"kernels.{name}", f"{test.noun}s.{name}")
        raise RefusedError(error.code, cause, error.remedy) from error


def _archs(request: Request, test: Test) -> list[Arch]:
    allowed = {arch.real for arch in parse_archs(test.archs)}
    return [arch for arch in request.parsed_archs if not allowed or arch.real in allowed]


def _code_options(request: Request, test: Test) -> list[str]:
    is_relocatable = any(table.rdc for table in request.recipe.kernels.values())
    return [*["-rdc=true"] * is_relocatable, *(arch.gencode for arch in _archs(request, test))]


def _objects(plan: Plan, request: Request, built: Built, name: str, test: Test) -> list[Input]:
    tables = list(request.recipe.kernels.values())
    headers = built.placed(path for path in built.artifacts if path.endswith(".h"))
    folders = [*test.include, *(folder for table in tables for folder in table.include)]
    options = (
        *((tables[0].nvcc if tables else ()) if test.nvcc is None else test.nvcc),
        *options_of(request.variants[built.variant], request.recipe.flags),
        *_code_options(request, test),
        *defines_of(request.variants[built.variant], request.recipe.flags),
        *(f"-I{each}" for each in dict.fromkeys([*folders, *map(posixpath.dirname, headers)])),
    )
    tree, output, inputs = plan.keep_tree(built.sources.overlaid(headers)), f"{OUTPUTS}/test.o", []
    for path in sources_of(name, test, built.sources):
        action = Action(
            kind="compile",
            toolchain=request.toolchain,
            sandbox=request.sandbox,
            tree=tree,
            argv=("nvcc", *options, "-c", "-o", output, f"./{path}" if path[0] in "-@" else path),
            environment=compile_variables(request, built.variant),
            outputs=(output,),
            paths=request.recipe.paths,
        )
        # With no `source`, it is not counted among the build's compiles.
        step = Step(
            name=f"{run_step(built.variant, name, test)}/{path}.o",
            variant=built.variant,
            action=spelled_out(action),
            archs=tuple(map(str, _archs(request, test))),
        )
        inputs.append(Input(plan.add(step).name, output, f"objects/{path}.o"))
    return inputs


def _link(
    plan: Plan, request: Request, built: Built, name: str, test: Test, objects: list[Input]
) -> None:
    libraries = _libraries(built, name, test)
    shared = built.placed(built.shared_libraries)
    program = f"{OUTPUTS}/{PROGRAM}/{name}"
    argv = (
        *("nvcc", *_code_options(request, test), "-o", program),
        # conda's libraries want the C++ runtime that it installs, which is newer than gcc's own.
        "-Xlinker=--allow-shlib-undefined",
        *(each.path for each in objects),
        *built.placed(libraries),
        *test.link,
        *(option for table in request.recipe.kernels.values() for option in table.link),
    )
    search = [*sorted(set(map(posixpath.dirname, shared))), f"{TOOLCHAIN}/lib", f"{CUDA}/lib64"]
    script = (
        f"mkdir -p {OUTPUTS}/{PROGRAM}/lib && {shlex.join(argv)} || exit\n"
        f"export LD_LIBRARY_PATH={shlex.quote(':'.join(search))}\n{_GATHER_LIBRARIES}"
    )
    action = Action(
        kind="link",
        toolchain=request.toolchain,
        sandbox=request.sandbox,
        tree=plan.keep_tree(Tree(built.placed(libraries) | shared)),
        argv=("sh", "-c", script, program),
        environment=link_variables(request, built.variant),
        outputs=(f"{OUTPUTS}/{PROGRAM}",),
        paths=request.recipe.paths,
    )
    step_name = program_step(built.variant, name, test)
    plan.add(Step(name=step_name, variant=built.variant, action=action, inputs=tuple(objects)))


def _libraries(built: Built, name: str, test: Test) -> list[str]:
    if test.libraries is None:
        chosen: list[str] = []
        for suffix in (".a", ".so", ".o"):
            # Each table or project folder is linked in one form only.
            linked = {_owner(path) for path in chosen if not path.endswith("_cubin.a")}
            chosen += [p for p in built.artifacts if p.endswith(suffix) and _owner(p) not in linked]
        # A build system's .o files are left out: some belong to its programs, and hold a main().
        return [path for path in chosen if not (built.driver and path.endswith(".o"))]
    found: list[str] = []
    for pattern in test.libraries:
        if not (matched := list(filter(globs.by_path_or_name([pattern]), built.artifacts))):
            raise RefusedError(
                "no-match",
                f"`{pattern}` in {test.noun}s.{name}.libraries matches no artifact.",
                f"The artifacts include {', '.join(list(built.artifacts)[:3])}.",
            )
        found += matched
    return list(dict.fromkeys(found))


def _owner(path: str) -> str:
    return posixpath.dirname(path).partition("/")[0]


def plan_runtime(plan: Plan, request: Request) -> None:
    """It sees none of the sources, since the supervisor that it copies must be ours."""
    action = Action(
        kind="link",
        toolchain=request.toolchain,
        sandbox=request.sandbox,
        tree=plan.keep_tree(Tree()),
        # Both are in the cache key, so that an older supervisor is never reused.
        argv=("sh", "-c", _GATHER_RUNTIME, f"cukiln-{__version__}-{_SUPERVISOR_REVISION}"),
        outputs=(RUNTIME,),
    )
    plan.add(Step(name=RUNTIME_STEP, variant="", action=action))
