"""Failures that come from the archs that a project's own build asks nvcc for."""

import re

from cukiln.core.diagnosis.evidence import Amendment, Failure, Finding, Project
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.sources.build_files import BUILD_FILES
from cukiln.core.toolchains.arch import FIRST_WITH_SUFFIX, GPU_NAMES, arch_named
from cukiln.core.toolchains.choice import DEFAULTS

_UNSUPPORTED = re.compile(
    r"Unsupported gpu architecture '\w+?_(\d+[af]?)'"
    r"|Value 'sm_(\d+[af]?)' is not defined for option 'gpu-"
)
_PASTED_LIST = re.compile(r"nvcc fatal .*'(?:sm|compute)_\d+[af]?(?:-real|-virtual|;)")
_CMAKE_ARCHS = "CMAKE_CUDA_ARCHITECTURES"
_GENCODE = re.compile(r"arch=compute_(\d+[af]?)\b")
_NEEDS_SUFFIX = re.compile(r"not supported on \.target '?sm_(\d+)'")
_MENTIONS_ARCHS = re.compile(r"ARCH|\b(sm|compute)_\d")
_NUMBER = re.compile(r"(?<![A-Za-z\d.])(\d{2,3})[af]?(?![\w.])")
_LONGEST_LINE = 1000


def unsupported_arch(project: Project, failure: Failure) -> Finding | None:
    if not (found := _UNSUPPORTED.search(failure.log)):
        return None
    arch, locks = f"sm_{found[1] or found[2]}", project.bundled_locks
    wanted = {arch, *(f"sm_{target}" for target in _GENCODE.findall(failure.log))}
    wanted |= {str(arch_named(each).real) for each in (*failure.step.archs, *project.request.archs)}
    by_preference = dict.fromkeys([*DEFAULTS, *sorted(locks, reverse=True)])
    fitting = [name for name in by_preference if wanted <= set(locks[name].archs)]
    cause = f"The project asks for {arch}, which {project.lock.name} does not support."
    forcing = _force_options(project)
    if not fitting:
        remedy = (
            "No toolchain supports all of the project's archs. Build only the ones that you need: "
            f"{forcing}."
        )
        return Finding(remedy, "arch-not-in-toolchain", cause, quote=failure.line_of(found))
    return Finding(
        f"Build with --toolchain {fitting[0]}, or only for the archs that you need: {forcing}.",
        "arch-not-in-toolchain",
        cause,
        Amendment("toolchain", cause, fitting[0]),
        failure.line_of(found),
    )


def pasted_arch_list(project: Project, failure: Failure) -> Finding | None:
    """As in -arch=sm_${CMAKE_CUDA_ARCHITECTURES}, which takes neither 80-real nor 80;90."""
    archs, table = project.request.parsed_archs, project.request.recipe.cmake
    if not (archs and table and (found := _PASTED_LIST.search(failure.log))):
        return None
    cause = (
        f"The project pastes {_CMAKE_ARCHS} into an nvcc option that accepts only a single number."
    )
    remedy = f"Build with --set {_CMAKE_ARCHS}={archs[0].target} --force-archs."
    may_respell = len(archs) == 1 and not archs[0].virtual and _CMAKE_ARCHS not in table.variables
    amendment = Amendment("arch-spelling", cause, _CMAKE_ARCHS) if may_respell else None
    return Finding(remedy, None, cause, amendment, failure.line_of(found))


def clashing_archs(project: Project, failure: Failure) -> Finding | None:
    if "nvcc fatal   : The same GPU code" not in failure.log:
        return None
    remedy = f"Build only the archs that you need: {_force_options(project)}."
    return Finding(remedy, cause="nvcc refuses the project's own list of archs.")


def unasked_arch(project: Project, failure: Failure) -> Finding | None:
    """Code that is written for a new GPU often fails only because it was built for an old one."""
    asked = [arch.number for arch in project.request.parsed_archs]
    built = [arch_named(each).number for each in failure.step.archs]
    if not (asked and built and project.system and min(built) < min(asked)):
        return None
    return Finding(
        "The project compiled this for an older arch than any that you asked for. Try "
        "--force-archs, which builds only for yours."
    )


def own_archs_hint(project: Project) -> str:
    """If a build that failed before compiling names its own archs, says so ahead of the retry."""
    request, files, driver = project.request, project.files, driver_of(project.request.recipe)
    if not (request.archs and driver) or driver[1].force_archs or driver[1].archs:
        return ""
    top_files = list(map(files.in_folder, BUILD_FILES.get(driver[0], ())))
    texts = (text for path, text in files.build_files.items() if path in top_files)
    named = {int(each) for text in texts for each in _numbers_of_archs(text)}
    if named - {arch.number for arch in request.parsed_archs}:
        return (
            "Its build file also names archs of its own; add --force-archs to build only for yours."
        )
    return ""


def _numbers_of_archs(text: str) -> list[str]:
    lines = (line[:_LONGEST_LINE] for line in text.splitlines() if _MENTIONS_ARCHS.search(line))
    return [each for line in lines for each in _NUMBER.findall(line) if int(each) in GPU_NAMES]


def _force_options(project: Project) -> str:
    return "--force-archs" if project.request.archs else "--arch LIST --force-archs"


def needs_suffix(project: Project, failure: Failure) -> Finding | None:
    found = _NEEDS_SUFFIX.search(failure.log)
    if not found or int(number := found[1]) < FIRST_WITH_SUFFIX["a"]:
        return None
    target = f"{number}a"
    forcing = f"--arch {target}" + (" --force-archs" if project.system else "")
    if f"sm_{target}" not in failure.step.archs:
        return Finding(f"If the code is written for sm_{target}, build with {forcing}.")
    return Finding(
        f"Build with {forcing}, or have the project pass "
        f"-gencode=arch=compute_{target},code=sm_{target} and no other arch for this file.",
        cause=f"The command also builds for plain sm_{number}, which lacks the instructions of "
        f"sm_{target}. Even -arch=sm_{target} does that, because it adds PTX for "
        f"compute_{number}.",
    )
