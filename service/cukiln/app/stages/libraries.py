"""Says what a build's programs need that a plain system lacks, and publishes that if asked."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Change, Conclusion, Stage
from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.elf import CUDA_MACHINE, Elf, is_elf
from cukiln.binaries.file_bytes import FileBytes
from cukiln.core import sandbox
from cukiln.core.plan.libraries import GATHERED, GATHERING_STEP, plan_gathering, plan_publishing
from cukiln.core.plan.tests.runs import below
from cukiln.core.problems import Problem
from cukiln.core.sources.tree import Entry
from cukiln.core.states import StepRole
from cukiln.core.toolchains.baseline import RUNTIMES
from cukiln.core.toolchains.needed import Linked, by_folder, lacking
from cukiln.core.wording import some
from cukiln.store.blobs import BlobStore

_SANDBOX = tuple(
    f"{top}/" for top in (sandbox.SOURCES, sandbox.OUTPUTS, sandbox.TOOLCHAIN, sandbox.CUDA, "/tmp")
)
_MOST_FILES = 3
_OWN_LIBRARY = "A library of the project's own belongs among its `artifacts`."


class Libraries(Stage):
    def next_steps(self, build: Build) -> Change | None:
        """First one step gathers them. What it found decides what each folder gets."""
        if not build.request.recipe.with_libraries:
            return None
        match build.steps_with(StepRole.LIBRARIES):
            case []:
                names = {name for files in _variants(build) for name in lacking(files)}
                return Change(plan_gathering(build.request, names)) if names else None
            case [gathering]:
                wanted = _wanted(build)
                return Change(plan_publishing(gathering.step.action, wanted)) if wanted else None
        return None

    def conclude(self, build: Build) -> Conclusion | None:
        request = build.request
        if not request.traits.links_portably or not any(variants := list(_variants(build))):
            return None
        # A host's or an image's programs are for systems like that one, of which we know nothing.
        if build.service.blobs.toolchain(request.toolchain).kind != "conda":
            return None
        problems = [*_lacking(variants, request.recipe.with_libraries), *_bad_run_paths(variants)]
        return Conclusion(problems=problems)


def _wanted(build: Build) -> dict[str, list[str]]:
    """The libraries' names by folder. An artifact of the project's is never replaced."""
    offered = _read(build.service.blobs, below(build.finished[GATHERING_STEP], GATHERED))
    return {
        folder: [name for name in names if f"{folder}/{name}" not in build.artifacts]
        for files in _variants(build)
        for folder, names in by_folder(files, offered).items()
    }


def _variants(build: Build) -> Iterator[dict[str, Linked]]:
    by_top = defaultdict[str, dict[str, Entry]](dict)
    for path, entry in build.artifacts.items():
        by_top[path.partition("/")[0]][path] = entry
    return (_read(build.service.blobs, by_top[variant]) for variant in build.request.variants)


def _read(blobs: BlobStore, entries: Mapping[str, Entry]) -> dict[str, Linked]:
    """The programs and shared libraries among them."""
    return {
        path: linked
        for path, entry in entries.items()
        if entry.kind == "executable" or ".so" in posixpath.basename(path)
        if (linked := _linked(blobs, entry.content))
    }


@lru_cache(maxsize=4096)
def _linked(blobs: BlobStore, digest: str) -> Linked | None:
    content = FileBytes(blobs.path(digest))
    # The kernel report names a damaged file.
    with suppress(DamagedError):
        if is_elf(content) and (elf := Elf(content)).machine != CUDA_MACHINE:
            asked = (elf.needed_libraries(), elf.needed_versions(), elf.run_path())
            return Linked(*map(tuple, asked))
    return None


def _lacking(variants: Sequence[Mapping[str, Linked]], was_asked: bool) -> Iterator[Problem]:
    found = [each for files in variants for each in lacking(files).items()]
    if not found:
        return
    needed = sorted({name for name, _ in found})
    names = some([f"a new enough {each}" if each in RUNTIMES else each for each in needed], 30)
    users = some(sorted({path for _, paths in found for path in paths}), _MOST_FILES)
    if was_asked:
        cause = f"Neither the artifacts nor the toolchain has {names}, needed by {users}."
        remedy = f"{_OWN_LIBRARY} Install any other where the program runs."
    else:
        cause = f"A plain glibc 2.28 system lacks {names}, needed by {users}."
        remedy = (
            "--with-libraries, or `with_libraries = true` in the recipe, publishes the toolchain's "
            f"libraries beside them. {_OWN_LIBRARY}"
        )
    yield Problem("warning", "needs-libraries", cause, remedy)


def _bad_run_paths(variants: Sequence[Mapping[str, Linked]]) -> Iterator[Problem]:
    """The linker leaves no such entry, but a later tool may write one."""
    found = {
        path: entry
        for files in variants
        for path, linked in files.items()
        for entry in linked.run_path
        if not entry or f"{entry}/".startswith(_SANDBOX)
    }
    if found:
        entry = found[min(found)] or "an empty entry, which means the current folder"
        named = some(sorted(found), _MOST_FILES)
        yield Problem(
            "warning",
            "bad-run-path",
            f"The RPATH of {named} holds a place that is wrong outside the sandbox, "
            f"such as {entry}. It was not written by the toolchain's linker.",
            "Have the project write a path from $ORIGIN there, such as $ORIGIN/../lib.",
        )
