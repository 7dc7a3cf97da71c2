"""Gathers a variant's compiles as commands for clangd, with the files that the build generated."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cukiln.app.builds import matrices
from cukiln.app.builds.journals import journal_of
from cukiln.app.engine.records import StepRecord, read_steps
from cukiln.app.kernels.report import check_variant
from cukiln.app.service import Service
from cukiln.core import wording
from cukiln.core.actions.action import Action
from cukiln.core.actions.nvcc_call import call_of
from cukiln.core.compilers.clangd import clang_commands
from cukiln.core.digest import key_of
from cukiln.core.problems import ConflictError, RefusedError
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.request import Request
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.tree import Entry
from cukiln.core.states import BuildStatus, StepRole
from cukiln.core.toolchains.arch import Arch, parse_archs
from cukiln.core.toolchains.lock import Lock
from cukiln.protocol.workstation import CompileCommand, CompileCommands
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record

_MOST_NAMED = 3


class _Call(NamedTuple):
    argv: Sequence[str]
    folder: str
    variables: Mapping[str, str]


def describe(
    service: Service, build: Record, variant: str | None, arch: str | None
) -> CompileCommands:
    matrices.refuse_matrix(build, "compile commands")
    request, blobs = Request.model_validate_json(build.request), service.blobs
    if variant is not None:
        check_variant(build, variant)
    variant, device = variant or next(iter(request.variants), ""), _one_arch(arch)
    with service.database.read() as connection:
        steps = sorted(read_steps(connection, build.seq), key=lambda each: each.name)
    compiled = _Compiles(blobs, [each for each in steps if each.step.variant == variant])
    if not compiled.calls:
        raise _nothing_compiled(build)
    lock = Lock.model_validate_json(encoded := blobs.get(request.toolchain))
    commands: dict[str, CompileCommand] = {}
    for argv, folder, variables in compiled.calls:
        for file, arguments in clang_commands(argv, folder, variables, lock, device):
            if file.startswith(f"{SOURCES}/") and file not in commands:
                commands[file] = CompileCommand(directory=folder, file=file, arguments=arguments)
    sources, driver = blobs.tree(request.source), driver_of(request.recipe)
    generated = {p: entry for p, entry in compiled.files.items() if sources.get(p) != entry}
    lost = blobs.missing(entry.content for entry in generated.values() if entry.is_file)
    if gone := sorted(path for path, entry in generated.items() if entry.content in lost):
        compiled.notes.append(
            f"No longer stored: {wording.some(gone, _MOST_NAMED)}. Build with --no-cache for them."
        )
    return CompileCommands(
        build=build.id,
        lock=json.loads(encoded),
        notes=compiled.notes,
        variant=variant,
        project=key_of(request.recipe_name, driver and (driver[0], driver[1].folder))[:16],
        commands=[commands[file] for file in sorted(commands)],
        paths=request.recipe.paths,
        sources=dict(sources),
        generated={path: entry for path, entry in generated.items() if entry.content not in lost},
    )


class _Compiles:
    def __init__(self, blobs: BlobStore, steps: Sequence[StepRecord]) -> None:
        self._blobs, self._trees = blobs, set[str]()
        self.calls: list[_Call] = []
        self.files: dict[str, Entry] = {}
        self.notes: list[str] = []
        for each in steps:
            if each.role == StepRole.DRIVER:
                self.calls += self._of_driver(each, [s for s in steps if s.parent == each.name])
            elif not each.parent and each.role == StepRole.BUILD and _is_nvcc(each.step.action):
                self._add_tree(each.step.action)
                self.calls.append(self._spelled_out(each.step.action))

    def _of_driver(self, driver: StepRecord, children: Sequence[StepRecord]) -> Iterator[_Call]:
        self._add_tree(driver.step.action)
        if (journal := journal_of(self._blobs, driver.result)) is None:
            self.notes.append(
                f"{driver.name} has not ended, was stopped, or was run by an earlier release. Its "
                "generated files and reused host compiles are missing; a new run records them."
            )
            compiles = (each.step.action for each in children if each.step.action.is_call)
            yield from (_Call(each.argv, each.folder, each.environment) for each in compiles)
            return
        if not driver.result.succeeded:
            self.notes.append("The build failed, so sources that it never reached are missing.")
        self.files |= journal.generated
        # A source that is compiled several times gets the same command whatever their order was.
        for call in sorted(journal.calls, key=lambda call: call.output):
            yield from [_Call(call.argv, call.folder, call.variables)] if call.argv else ()

    def _add_tree(self, action: Action) -> None:
        if action.tree not in self._trees:
            self._trees.add(action.tree)
            tree = self._blobs.tree(action.tree)
            self.files |= {path: entry for path, entry in tree.items() if entry.kind != "folder"}

    def _spelled_out(self, action: Action) -> _Call:
        call = call_of(action, self._blobs.tree, self._blobs.get)
        return _Call(("nvcc", *call.spelled_out), action.folder, action.environment)


def _is_nvcc(action: Action) -> bool:
    return action.kind == "compile" and action.argv[0] == "nvcc"


def _one_arch(spelling: str | None) -> Arch | None:
    if spelling is None:
        return None
    if len(archs := {arch.real for arch in parse_archs([spelling])}) != 1:
        cause = "An editor reads a source for one arch at a time."
        raise RefusedError("bad-arch", cause, "Name one, such as 90a.")
    return archs.pop()


def _nothing_compiled(build: Record) -> ConflictError:
    if BuildStatus(build.status).is_final:
        cause, remedy = (
            f"Build {build.id} has no compile to list.",
            f"See `cukiln show {build.id}`.",
        )
    else:
        cause, remedy = f"Build {build.id} has no compile yet.", f"Wait: `cukiln watch {build.id}`."
    return ConflictError("no-compiles", cause, remedy)
