"""Failures for a header, library, program or Python module that the toolchain lacks."""

import posixpath
import re
from collections.abc import Iterator

from cukiln.core.diagnosis.evidence import Amendment, Failure, Finding, Project
from cukiln.core.request import AddedPackage
from cukiln.core.sources.switches import shared_switch
from cukiln.core.toolchains.libraries import BOOST, NVTX, Kind, Library, Need, library_for

CODE = "missing-package"
NO_HISTORY = "not a git repository"
"""What git says in a build, whose sources come without their `.git` folder."""
# How each tool reports that something is missing. The name is in the first group that matched.
_NOT_FOUND_MESSAGES: dict[Kind, re.Pattern[str]] = {
    "header": re.compile(r"fatal error: (?:(\S+): No such file|'(\S+)' file not found)"),
    "library": re.compile(
        r"(?:cannot find|unable to find library) -l([\w+-]+)"
        r"|\bCUDA::(\w+)\s+but the target was not found"
        r"|^CUDA_(\w+)_LIBRARY(?: \(ADVANCED\))?\n +linked by"
        r"|/lib([\w+-]+)\.(?:so|a)', needed by"
        r"|CMake Error at .*\n(?:.+\n){0,4}?\s*(?:Could NOT find (\w+)"
        r'|Could not find a package configuration file provided by "(\w+)"'
        r"|Could not find \w+ using the following names:\s+([\w+-]+))"
        r"|but it set (\w+)_FOUND to FALSE"
        r"|fallback subproject for the dependency ([\w+-]+)\n(?:.*\n){0,3}?.*ERROR: "
        r"|ERROR: Dependency lookup (?:.*\n){1,5}?Package '([\w+-]+)', required by"
        r"|ERROR: (?:Dependency \"([\w+-]+)\" not found|.* library '([\w+-]+)' not found"
        r"|.*Couldn't find requested CUDA module '([\w+-]+)')",
        re.MULTILINE,
    ),
    "program": re.compile(
        r"^(?!\S*include)\S+: (?:line \d+: )?([\w./+-]+): "
        r"(?:command not found|No such file or directory)$",
        re.MULTILINE,
    ),
    "module": re.compile(r"No module named '?(\w+)|Cannot import '(\w+)"),
}
_STATIC_BOOST = re.compile(r"Boost_USE_STATIC_LIBS=(ON|TRUE|1)|cannot find -l:?libboost_\w+\.a")
_OLD_NVTX = re.compile(r"nvToolsExt\w*(\.h)?")
_MOST_NEEDS = 100
_LAST_WITH_OLD_NVTX = (12, 8)


def known_package(project: Project, failure: Failure) -> Finding | None:
    for need in _needs_of_toolchain(project, failure):
        library = library_for(need)
        if not library or (need.kind == "header" and project.files.find_header(need.name)):
            continue
        if library is NVTX and _OLD_NVTX.fullmatch(need.name) and _lacks_old_nvtx(project):
            return _old_nvtx(project, need)
        if library.is_often_vendored and project.has_empty_submodule:
            continue
        if _is_installed(project, library):
            return _not_found_though_installed(project, failure, need, library)
        return Finding(
            f"{need.name} comes with {library.package}: {_how_to_add(project, library)}",
            CODE,
            amendment=_package_amendment(project, need, library),
        )
    return None


def own_header(project: Project, failure: Failure) -> Finding | None:
    """The header is among the sources, in a folder that the compiler was not told to search."""
    for need in needs_in_log(failure.log):
        if need.kind == "header" and (path := project.files.find_header(need.name)):
            folder = path.removesuffix(need.name).rstrip("/") or "."
            if project.system:
                return Finding(f"The sources have {path}: have the build pass that folder with -I.")
            return Finding(
                f'The sources have {path}: add "{folder}" to `include` in the [kernels] table of '
                "cukiln.toml. `cukiln init` writes that file."
            )
    return None


def unknown_package(project: Project, failure: Failure) -> Finding | None:
    for need in _needs_of_toolchain(project, failure):
        if need.name.startswith(("torch/", "ATen/", "c10/")):
            return Finding(
                'It comes with PyTorch: add "torch" to `requires` in [wheel].'
                if project.system == "wheel"
                else "It comes with PyTorch: use `cukiln wheel`, which builds the package against "
                "PyTorch."
            )
        if need.kind == "library":
            return Finding(
                f"Add the conda-forge package that provides {need.name}, with --package or in "
                f"`packages` of cukiln.toml. It is probably called {need.name.lower()} or "
                f"lib{need.name.lower()}.",
                CODE,
            )
        if need.kind == "module":
            return Finding(
                f"Unless {need.name} is the project's own, add its conda-forge package, with "
                f'--package or in `packages` of cukiln.toml. It is probably called "{need.name}".',
                CODE,
            )
        if need.kind == "program" and failure.step.action.kind != "compile":
            return Finding(
                f"If {need.name} is a program, add its package with --package, or map that name "
                "to a program of the toolchain in [paths] of cukiln.toml."
            )
    return None


def _needs_of_toolchain(project: Project, failure: Failure) -> Iterator[Need]:
    return (need for need in needs_in_log(failure.log) if _toolchain_can_provide(project, need))


def _toolchain_can_provide(project: Project, need: Need) -> bool:
    """A wheel's Python cannot import modules from the toolchain's conda packages."""
    return not (need.kind == "module" and project.system == "wheel")


def needs_in_log(log: str) -> Iterator[Need]:
    for kind, pattern in _NOT_FOUND_MESSAGES.items():
        names = (next(filter(None, found.groups())) for found in pattern.finditer(log))
        # Each once, since a header is looked for in the whole tree.
        for name in list(dict.fromkeys(names))[:_MOST_NEEDS]:
            known_program = Need(kind, posixpath.basename(name))
            is_known = kind == "program" and library_for(known_program)
            yield known_program if is_known else Need(kind, name)


def _package_name(spec: str) -> str:
    return re.split(r"[ =<>!~]", spec)[0]


def _is_installed(project: Project, library: Library) -> bool:
    return any(package.name == _package_name(library.package) for package in project.lock.packages)


def _how_to_add(project: Project, library: Library) -> str:
    if project.lock.kind != "conda":
        return f"install it in the toolchain {project.lock.name}, or choose a conda toolchain."
    names = " and ".join(f'"{each}"' for each in (library.package, *library.companions))
    return (
        f"add {names} to `packages` in cukiln.toml, and if there is a cukiln.lock, run "
        "`cukiln toolchain lock`."
    )


def _package_amendment(project: Project, need: Need, library: Library) -> Amendment:
    """Also adds every other known library that the sources use, so that one retry is enough."""
    shown_in = project.files.file_naming(need)
    added = {library: AddedPackage(package=library.package, name=need.name, shown_in=shown_in)}
    for other, (its_need, path) in project.files.libraries_shown().items():
        if (
            other not in added
            and _toolchain_can_provide(project, its_need)
            and not _is_installed(project, other)
        ):
            added[other] = AddedPackage(
                package=other.package, name=its_need.name, shown_in=path, is_guess=True
            )
    packages = {
        name: each.model_copy(update={"package": name})
        for known, each in reversed(added.items())
        for name in (*known.companions, known.package)
    }
    return Amendment("packages", "", packages=tuple(packages[name] for name in sorted(packages)))


def _lacks_old_nvtx(project: Project) -> bool:
    return project.lock.release > _LAST_WITH_OLD_NVTX


def _old_nvtx(project: Project, need: Need) -> Finding:
    cause = f"{need.name} belongs to NVTX 2, which was removed in CUDA 12.9."
    toolchain = "cuda-{}.{}".format(*_LAST_WITH_OLD_NVTX)
    has_archs = all(
        str(arch.real) in project.bundled_locks[toolchain].archs
        for arch in project.request.parsed_archs
    )
    port = "link CUDA::nvtx3 and include <nvtx3/nvToolsExt.h> in its place, which needs no library."
    if not has_archs:
        return Finding(f"In the project, {port}", CODE, cause)
    remedy = f"Build with --toolchain {toolchain} --package {NVTX.package}, or {port}"
    return Finding(remedy, CODE, cause, Amendment("toolchain", cause, toolchain))


def _not_found_though_installed(
    project: Project, failure: Failure, need: Need, library: Library
) -> Finding:
    if library is BOOST and _STATIC_BOOST.search(failure.log):
        return Finding(
            "Link the shared ones with --set Boost_USE_STATIC_LIBS:FORCE=OFF. The program then "
            "needs them wherever it runs."
            if project.system == "cmake"
            else "Have the project link the shared ones.",
            CODE,
            "The project asks for Boost's static libraries, and conda-forge has only shared ones.",
        )
    if project.system in ("cmake", "wheel") and (
        setting := shared_switch(project.files, need.name)
    ):
        cause = (
            f"The project looks for a static {need.name}, and conda-forge has only a shared one."
        )
        remedy = f"Link the shared one with --set {setting}."
        return Finding(remedy, CODE, cause, Amendment("linkage", cause, setting))
    return Finding(
        "Packages are under /opt/toolchain, and CUDA's under /usr/local/cuda: pass that path to "
        "the project with --set. If it needs another version, ask for it as in --package "
        f"'{_package_name(library.package)}=1.2'.",
        CODE,
        f"The toolchain has {library.package}, but the project did not find {need.name} in it.",
    )
