"""Failures that come from a project's folder layout, or from how its build system was run."""

import posixpath
import re
from collections.abc import Iterator

from cukiln.core import sandbox
from cukiln.core.diagnosis.evidence import Amendment, Failure, Finding, Project
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.sources.build_files import is_build_file
from cukiln.core.sources.gaps import MISSING_FILE_ERROR
from cukiln.core.toolchains.libraries import is_c_source
from cukiln.core.wording import ABOVE_THE_SOURCES

_UPWARD_PATH = re.compile(r"""(?:[\s"'(=]|-[IL]|[})]/)(\.\.(?:/[\w.+-]*)*)""")
_MOST_UPWARD_PATHS = 200
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_MISSING_FILE = re.compile(r"(?<!\S)(\S+): No such file")
_MISSING_TARGET = re.compile(
    r"No rule to make target [`']([^`'\n]+)'\.|ninja: error: unknown target '([^']+)'|"
    r"Skipping '([^']+)': no such (?:target|package)|Can't invoke target `([^`]+)`"
)
_VERSIONED_PATH = re.compile(
    r"(?<!\S)(?P<path>(?P<bin>/usr/bin/)?(gcc|g\+\+)-(?P<version>\d[\d.]{0,8})"
    r"|(?P<toolkit>/usr/local/cuda-\d[\d.]{0,8})/bin/nvcc): (No such file|command not found)"
)
_UNWRITABLE = re.compile(
    r"(?:cannot open output file|can't create|opening (?:dependency|output) file) (\S+): No such"
    r"|[Oo]utput file '(\S+)' could not be opened|Could not open output file '(\S+)'"
)
_FOLDER_IN_THE_WAY = re.compile(r"cannot open output file (\S+): Is a directory")
_PROGRAMS_FOLDER = "CMAKE_RUNTIME_OUTPUT_DIRECTORY"
_MAKEFILE_REFUSES = re.compile(r"^\S*akefile:\d+: \*\*\* (.*)", re.MULTILINE)
_UNDECLARED_PRODUCT = re.compile(
    r"ninja: error: '((?:/src/|[^/])[^']*)', needed by .* no known rule"
)


def above_the_sources(project: Project, failure: Failure) -> Finding | None:
    """A folder was sent without the rest of its project."""
    if not MISSING_FILE_ERROR.search(failure.log):
        return None
    path = max(_paths_above(project, failure), key=_levels, default=None)
    if path is None:
        return None
    levels, name = _levels(path), project.request.source_name
    folder = posixpath.normpath("/".join([*["PARENT"] * (levels - 1), name, project.files.folder]))
    return Finding(
        "Build a parent folder that contains it, and select the project with --folder: `cukiln "
        f"build {'/'.join(['..'] * levels)} --folder {folder}`.",
        "outside-sources",
        ABOVE_THE_SOURCES.format(path),
    )


def wrong_build_system(project: Project, failure: Failure) -> Finding | None:
    """A project that has changed build systems often keeps a Makefile that only says so."""
    if not (found := _MAKEFILE_REFUSES.search(failure.log)):
        return None
    for other in project.files.build_systems()[1:]:
        if other in found[1].lower():
            reason = f"The Makefile stops with an error that says to use {other}."
            amendment = Amendment("build-system", reason, other)
            return Finding(
                f"Use {other}: --build-system {other}, or [{other}] in the recipe.",
                amendment=amendment,
            )
    return None


def versioned_path(project: Project, failure: Failure) -> Finding | None:
    """The project names the compiler or the toolkit by the version that its author had."""
    if not (found := _VERSIONED_PATH.search(failure.log)):
        return None
    if found["toolkit"]:
        paths = {found["toolkit"]: sandbox.CUDA}
    else:
        paths = {f"{found['bin'] or ''}{name}-{found['version']}": name for name in ("gcc", "g++")}
    reason = f"The project hard-codes {found['path']}, which the sandbox does not have."
    entries = [f'"{path}" = "{target}"' for path, target in paths.items()]
    remedy = "\n  ".join(["Map it to the toolchain's version in cukiln.toml:", "[paths]", *entries])
    amendment = Amendment("paths", reason, paths=tuple(paths.items()))
    return Finding(remedy, cause=reason, amendment=amendment, quote=failure.line_of(found))


def missing_output_folder(project: Project, failure: Failure) -> Finding | None:
    """The project expects a folder such as bin/, which git does not keep while it is empty."""
    found = _UNWRITABLE.search(failure.log)
    if not (found and project.system):
        return None
    file = posixpath.join(failure.step.action.folder, next(filter(None, found.groups())))
    folder = posixpath.relpath(posixpath.dirname(file), sandbox.SOURCES)
    tree = project.files.tree
    if folder == "." or _levels(folder) or tree.resolve(folder) in tree.folders:
        return None
    reason = f"The project writes to {folder}/ but does not create that folder."
    remedy = f'Add "{folder}" to `empty_folders` in [{project.system}] of cukiln.toml.'
    amendment = Amendment("empty-folders", reason, folder)
    return Finding(remedy, cause=reason, amendment=amendment, quote=failure.line_of(found))


def folder_in_the_way(project: Project, failure: Failure) -> Finding | None:
    """As in a source archive that puts a Python package where the project's program would go."""
    table = project.request.recipe.cmake
    if not (table and (found := _FOLDER_IN_THE_WAY.search(failure.log))):
        return None
    reason = (
        f"The project writes its program {found[1]} where a folder of that name already exists."
    )
    setting, is_set = f"{_PROGRAMS_FOLDER}=bin", _PROGRAMS_FOLDER in table.variables
    remedy = f"Put the programs elsewhere with --set {setting}, or rename the folder."
    amendment = None if is_set else Amendment("programs-folder", reason, setting)
    return Finding(remedy, cause=reason, amendment=amendment, quote=failure.line_of(found))


def missing_target(project: Project, failure: Failure) -> Finding | None:
    found, driver = _MISSING_TARGET.search(failure.log), driver_of(project.request.recipe)
    target = next(filter(None, found.groups())) if found else None
    if not driver or target not in getattr(driver[1], "targets", ()):
        return None
    remedy = "Correct --target, or `targets` in the recipe."
    return Finding(remedy, "no-such-target", f"The project has no target {target}.")


def undeclared_product(project: Project, failure: Failure) -> Finding | None:
    """Ninja must know up front which step generates a file. make only needs it to exist by then."""
    if project.system != "cmake" or not (found := _UNDECLARED_PRODUCT.search(failure.log)):
        return None
    reason = f"The project does not tell Ninja which step generates {found[1]}."
    remedy = 'Set generator = "make" in [cmake] of cukiln.toml, or name the file in BYPRODUCTS.'
    return Finding(remedy, cause=reason, amendment=Amendment("generator", reason, "make"))


def incomplete_sdist(project: Project, failure: Failure) -> Finding | None:
    """Some authors mean their sdist only to download a prebuilt wheel."""
    files, found = project.files, _UNDECLARED_PRODUCT.search(failure.log)
    if not (found and project.system == "wheel" and files.in_folder("PKG-INFO") in files.tree):
        return None
    path = found[1].removeprefix("/src/")
    if path in files.tree or not is_c_source(path):
        return None
    cause = f"The sdist lacks {path}, which its build compiles."
    return Finding(
        "Build from the project's git URL instead.",
        "incomplete-sdist",
        cause,
        quote=failure.line_of(found),
    )


def _paths_above(project: Project, failure: Failure) -> Iterator[str]:
    """Paths that lead out of the sources: missing files, and those in a build file and the log."""
    files, said = project.files, " ".join([failure.log, *failure.step.action.whole_command])
    named = [(files.folder, path) for path in _MISSING_FILE.findall(failure.log)]
    if failure.step.source:
        named = [(posixpath.dirname(failure.step.source), path) for _, path in named]
    for path in files.tree:
        if posixpath.dirname(path) == files.folder.removeprefix(".") and is_build_file(path):
            text = _COMMENT.sub("", files.text(path))
            # Bazel does not repeat the path of a repository that it cannot find.
            is_repository = "local_repository" in failure.log and "local_repository" in text
            named += [
                (files.folder, each)
                for each in sorted(set(_UPWARD_PATH.findall(text)))[:_MOST_UPWARD_PATHS]
                if is_repository or each.rstrip("/") in said
            ]
    for folder, path in named:
        # A bare `..` is most often a build folder's way back to its sources.
        if path != ".." and _levels(whole := posixpath.normpath(posixpath.join(folder, path))):
            yield whole


def _levels(path: str) -> int:
    return path.split("/").count("..")
