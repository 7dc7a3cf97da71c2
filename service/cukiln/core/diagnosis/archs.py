"""Failures that come from the archs that a project's own build asks nvcc for."""

import re

from cukiln.core.arch import arch_named
from cukiln.core.diagnosis.evidence import Amendment, Failure, Finding, Project
from cukiln.core.toolchain_choice import DEFAULTS

_UNSUPPORTED = re.compile(
    r"Unsupported gpu architecture '\w+?_(\d+[af]?)'"
    r"|Value 'sm_(\d+[af]?)' is not defined for option 'gpu-"
)
_GENCODE = re.compile(r"arch=compute_(\d+[af]?)\b")
_NEEDS_SUFFIX = re.compile(r"not supported on \.target '?sm_(\d+)'")
_FIRST_WITH_SUFFIX = 90


def unsupported_arch(project: Project, failure: Failure) -> Finding | None:
    if not (found := _UNSUPPORTED.search(failure.log)):
        return None
    arch, locks = f"sm_{found[1] or found[2]}", project.bundled_locks
    wanted = {arch, *(f"sm_{target}" for target in _GENCODE.findall(failure.log))}
    wanted |= {str(arch_named(each).real) for each in (*failure.step.archs, *project.request.archs)}
    by_preference = dict.fromkeys([*DEFAULTS, *sorted(locks, reverse=True)])
    fitting = [name for name in by_preference if wanted <= set(locks[name].archs)]
    cause = f"The project asks for {arch}, which {project.lock.name} does not have."
    forcing = "--force-archs" if project.request.archs else "--arch LIST --force-archs"
    if not fitting:
        remedy = f"No toolchain has all its archs. Build only the ones that you need: {forcing}."
        return Finding(remedy, "arch-not-in-toolchain", cause, quote=failure.line_of(found))
    return Finding(
        f"Build with --toolchain {fitting[0]}, or only for the archs that you need: {forcing}.",
        "arch-not-in-toolchain",
        cause,
        Amendment("toolchain", cause, fitting[0]),
        failure.line_of(found),
    )


def needs_suffix(project: Project, failure: Failure) -> Finding | None:
    found = _NEEDS_SUFFIX.search(failure.log)
    if not found or int(number := found[1]) < _FIRST_WITH_SUFFIX:
        return None
    target = f"{number}a"
    forcing = f"--arch {target}" + (" --force-archs" if project.system else "")
    if f"sm_{target}" not in failure.step.archs:
        return Finding(f"If the code is written for sm_{target}, build with {forcing}.")
    return Finding(
        f"Build with {forcing}, or have the project pass "
        f"-gencode=arch=compute_{target},code=sm_{target} and no other arch for this file.",
        cause=f"The command builds for plain sm_{number} too, which lacks the instructions of "
        f"sm_{target}. Even -arch=sm_{target} does, as it adds PTX for compute_{number}.",
    )
