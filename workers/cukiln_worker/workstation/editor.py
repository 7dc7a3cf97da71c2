"""Gives a build's compile commands this machine's paths, as compile_commands.json has them."""

import posixpath
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from cukiln.core.compilers.clangd import FILE_OPTIONS, FOLDER_OPTIONS
from cukiln.core.digest import key_of
from cukiln.core.problems import RefusedError
from cukiln.core.sandbox import SOURCES
from cukiln.core.wording import some
from cukiln.protocol.workstation import CompileCommand, CompileCommands
from cukiln_worker.workstation.editor_copies import copies_folder
from cukiln_worker.workstation.editor_files import EditorFiles
from cukiln_worker.workstation.editor_toolchain import EditorToolchain
from cukiln_worker.workstation.machine import Machine

_MOST_MIXED_FOLDERS = 50


def local_commands(
    machine: Machine, described: CompileCommands, source: Path | None
) -> list[dict[str, object]]:
    own = _own_folder(machine, described, source)
    # One place for a project's builds, so that an editor's index of it stays good.
    name = key_of(str(own or described.build), described.project, described.variant)[:16]
    copies = copies_folder(machine.settings.home, name, own)
    files = EditorFiles(described.sources, described.generated, own, copies)
    paths = _Paths(files, EditorToolchain(machine, described.toolchain, described.paths))
    reached = ((paths.in_sources(each.file), each) for each in described.commands)
    compiled = {path: each for path, each in reached if path and path in files.tree}
    files.lay_out(machine.files, map(posixpath.dirname, compiled))
    for note in described.notes:
        machine.tell(note)
    return [paths.entry(path, command) for path, command in compiled.items()]


def _own_folder(machine: Machine, described: CompileCommands, given: Path | None) -> Path | None:
    folder = (given or Path()).expanduser().resolve()
    compiled = [each.file.removeprefix(f"{SOURCES}/") for each in described.commands]
    sent = [path for path in compiled if path in described.sources] or list(described.sources)
    if any((folder / path).exists() for path in sent):
        return folder
    for parent in () if given else folder.parents:
        if 2 * sum((parent / path).exists() for path in sent) > len(sent):
            machine.tell(f"The build's sources are in {parent}.")
            return parent
    cause = f"{folder} has none of the build's sources, such as {some(sent[:2], 2)}."
    if given:
        raise RefusedError("wrong-source", cause, "Give --source the folder that was built.")
    machine.tell(f"{cause} The commands use read-only copies. Pass --source DIR to use your own.")
    return None


class _Paths:
    def __init__(self, files: EditorFiles, toolchain: EditorToolchain) -> None:
        self._files, self._toolchain = files, toolchain
        self._folders = cache(self._find_folders)
        # A header may include one that the build wrote beside it.
        mixed = files.mixed_folders()[:_MOST_MIXED_FOLDERS]
        self._fallbacks = [word for folder in mixed for word in ("-idirafter", str(folder))]

    def in_sources(self, path: str) -> str | None:
        """From /src, with links followed."""
        reached = self._followed(path)
        return None if reached.startswith("/") else reached

    def entry(self, path: str, command: CompileCommand) -> dict[str, object]:
        file, (program, *words) = self._files.file(path), command.arguments
        beside = self._files.copy_of(posixpath.dirname(path))
        arguments = [
            program,
            *(("-iquote", str(beside)) if self._files.has_copies else ()),
            *self._toolchain.options(is_cuda="-xcuda" in words),
            *self._arguments(iter(words), command.directory),
            *self._fallbacks,
            *("-c", str(file)),
        ]
        return {"directory": str(file.parent), "file": str(file), "arguments": arguments}

    def _arguments(self, words: Iterator[str], folder: str) -> Iterator[str]:
        for word in words:
            if word in FOLDER_OPTIONS:
                yield from (w for place in self._folders(next(words)) for w in (word, str(place)))
            elif word in FILE_OPTIONS:
                named = next(words)
                yield from (word, str(self._file(posixpath.join(folder, named)) or named))
            else:
                yield word

    def _followed(self, path: str) -> str:
        """A path from /src, or an absolute one elsewhere. Bazel's links lead to the toolkit."""
        path = self._toolchain.mapped(posixpath.normpath(path))
        if not f"{path}/".startswith(f"{SOURCES}/"):
            return path
        reached = self._files.tree.follow(path.removeprefix(SOURCES))
        return "/" if reached is None else reached

    def _find_folders(self, path: str) -> list[Path]:
        if not (reached := self._followed(path)).startswith("/"):
            return self._files.folders(reached)
        return list(filter(None, [self._toolchain.locate(reached)]))

    def _file(self, path: str) -> Path | None:
        if (reached := self._followed(path)).startswith("/"):
            return self._toolchain.locate(reached)
        return self._files.file(reached) if reached in self._files.tree else None
