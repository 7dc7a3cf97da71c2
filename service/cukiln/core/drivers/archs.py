"""Whether a project's own build compiles for the archs that were asked for, and no others."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from cukiln.core.compilers import nvcc
from cukiln.core.compilers.nvcc_archs import ARCH_OPTIONS, asks_for_native
from cukiln.core.drivers.record import DriverRecord
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.sources.switches import cuda_switches, how_to_turn_cuda_on
from cukiln.core.toolchains.arch import Arch, arch_named, briefly
from cukiln.core.wording import some

EXTRA, NATIVE = "extra-archs", "native-arch"
_FORCE = "Add --force-archs, which gives every nvcc call the requested archs."
_OWN_VARIABLE = {
    "make": (
        "Or, under [make], name the variable that the Makefile reads its archs from, and their "
        'format: archs = { variable = "NAME", spelling = "sm" } for sm_80, "number" for 80, '
        '"gencode" for whole -gencode options.'
    ),
    "cmake": (
        "Or, since the project overrides CMAKE_CUDA_ARCHITECTURES, name the variable that it does "
        "read in `archs` of [cmake]."
    ),
}
_MOST_NAMED = 12


def unasked_archs(request: Request, driver: str, compiles: Sequence[Step]) -> Iterator[Problem]:
    """Warns from the compiles so far, so that the user can cancel a needlessly long build."""
    native = [step for step in compiles if _is_native(step)]
    if built := _archs(native):
        yield Problem(
            "warning",
            NATIVE,
            "The project asks for the `native` arch. A build sees no GPU, so nvcc falls back to "
            f"its default, and compiles for {some(briefly(map(str, built)), _MOST_NAMED)}.",
            _FORCE if request.archs else "Name your GPU's arch: --arch LIST --force-archs.",
            driver,
        )
    asked = {arch.number for arch in request.parsed_archs}
    built = _archs(step for step in compiles if not _is_native(step))
    if asked and (extra := briefly(str(arch) for arch in built if arch.number not in asked)):
        yield Problem(
            "warning",
            EXTRA,
            f"The project compiles for {some(extra, _MOST_NAMED)}, and the request asks only for "
            f"{', '.join(request.archs)}. Each extra arch makes the build slower.",
            _FORCE,
            driver,
        )


def concluded_archs(
    request: Request, files: ProjectFiles, driver: str, record: DriverRecord
) -> Iterator[Problem]:
    """For a driver that has succeeded."""
    built = sorted(map(arch_named, record.archs))
    if not built and not record.compiles:
        yield from _no_gpu_code(request, files, driver)
        return
    unasked = list(unasked_archs(request, driver, [one.step for one in record.compiles]))
    is_all_ptx, absent = all(arch.virtual for arch in built), []
    for arch in request.parsed_archs:
        wanted = arch.ptx if is_all_ptx else arch
        specific = Arch(wanted.number, "a", wanted.virtual)
        if wanted in built:
            continue
        if arch.suffix or specific not in built:
            absent.append(arch)
            continue
        cause = f"The request says {arch}, and the project built {specific} in its place."
        yield Problem("warning", "arch-needs-suffix", cause, f"Ask for {specific.target}.", driver)
    if not absent:
        yield from unasked
        return
    cause = (
        f"The request asks for {', '.join(request.archs)}, but what {driver} built contains "
        f"{', '.join(map(str, built)) or 'no GPU code'}: {', '.join(map(str, absent))} is missing."
    )
    if native := [each.message for each in unasked if each.code == NATIVE]:
        yield Problem("error", NATIVE, f"{native[0]} {cause}", _FORCE, driver)
        return
    system = driver.rpartition("/")[2]
    own = (
        _OWN_VARIABLE.get(system)
        or f"Or name the variable that the project reads its archs from, in `archs` of [{system}]."
    )
    remedy = f"{_FORCE} {own}"
    if getattr(request.recipe, system).force_archs or not record.compiles:
        remedy = (
            "Ask for the archs that it contains. A cubin or a PTX file can contain only one arch."
        )
    yield Problem("error", "arch-not-built", cause, remedy, driver)


def _no_gpu_code(request: Request, files: ProjectFiles, driver: str) -> Iterator[Problem]:
    has_kernels, switches = any(path.endswith(".cu") for path in files.tree), cuda_switches(files)
    if not (request.archs or has_kernels):
        return
    remedy = "Check which targets are built and which variables are set."
    if switches:
        # A Makefile has no usual variable for the archs, so it would then build its own.
        make = request.recipe.make
        forcing = " --force-archs" if request.archs and make and not make.archs else ""
        remedy = how_to_turn_cuda_on(switches, forcing)
    cause = f"{driver} compiled no GPU code: it never ran nvcc on a source file."
    # A flag may well turn the whole GPU backend off.
    if request.recipe.flags or not (request.archs and (has_kernels or switches)):
        remedy = "Check whether a flag turns CUDA off." if request.recipe.flags else remedy
        yield Problem("warning", "no-gpu-code", cause, remedy, driver)
    else:
        cause += f" So there is no code for {', '.join(request.archs)}."
        yield Problem("error", "arch-not-built", cause, remedy, driver)


def names_archs(step: Step) -> bool:
    """A compile that names none is often a probe, which says nothing of what the project builds."""
    return _arch_options(step.action.argv, step.action.folder)[0]


def _is_native(step: Step) -> bool:
    return _arch_options(step.action.argv, step.action.folder)[1]


@lru_cache(maxsize=4096)
def _arch_options(argv: tuple[str, ...], folder: str) -> tuple[bool, bool]:
    """Whether it has any, and whether one is `native`. Each check asks it of every compile."""
    call = nvcc.parse(argv[1:], folder)
    return not call.options.keys().isdisjoint(ARCH_OPTIONS), asks_for_native(call)


def _archs(compiles: Iterable[Step]) -> list[Arch]:
    return sorted({arch_named(arch) for step in compiles for arch in step.archs})
