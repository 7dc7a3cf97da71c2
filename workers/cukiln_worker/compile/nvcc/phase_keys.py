"""The keys of cudafe++, cicc and ptxas in the phase cache: each holds what that phase reads."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from cukiln.core.actions.action import Action
from cukiln.core.actions.reads import observe_all
from cukiln.core.digest import digest_of, key_of
from cukiln.core.sandbox import PYTHON
from cukiln_worker.compile.nvcc.dryrun import Dryrun, NotUnderstoodError, Phase
from cukiln_worker.compile.nvcc.preprocessed import Preprocessed
from cukiln_worker.compile.nvcc.runner import Runner
from cukiln_worker.compile.trace import LOOKED_AT, SCRATCH
from cukiln_worker.jobs.job import Job
from cukiln_worker.jobs.sandbox import python_folder
from cukiln_worker.roots.root import OBJECT_PID

KEY_VERSION = 1
_BLIND = "blind 1"
"""Its number rises with any change to what `lines blind` writes."""
MAKES_ID, ID = "--gen_module_id_file", "--module_id_file_name"
STUB, DEVICE_TEXT = "--stub_file_name", "--gen_device_file_name"
CICC_SIDE_FILES = ("--gen_c_file_name", STUB, DEVICE_TEXT)
_TEMP_NAME = re.compile(r"tmpxft_[0-9a-f_]+-\d+_|\d+\.own_id")
_PTX_FILE = re.compile(rb'\.file\s+\d+\s+"([^"\n]*)"')
_ASSERT = (b"__assertfail", b"__assert_fail")
"""A call in the PTX, and a mention in a mangled name."""
_NAMED_BY_LINE = b"__cuda_local_var_"
_HOST_RECORDS_LINES = re.compile(r"-g.*|-fsanitize.*")


class Key(NamedTuple):
    name: str
    unless: tuple[bytes, ...] = ()
    """An output that contains one of these depends on more, so it is not stored under this key."""


@dataclass(frozen=True)
class Cacheable:
    """A result is stored under the first key of each list that fits it."""

    phase: Phase
    exact: Sequence[Key]
    outputs: Mapping[str, str]
    """Each file's path, by its role."""
    unkeyed_names: Sequence[str] = ()
    """Parts of file names that the keys leave out. An output that holds one is not stored."""
    blind: Sequence[Key] = ()
    """Keys that ignore line numbers. Drafts identify a text by the last, which is the strictest."""
    key_for: Callable[..., str] | None = None
    """With `blind`: makes a key of all that it reads but its text, and of the arguments."""


def context_of(action: Action) -> dict[str, object]:
    """What a phase depends on, which is not the whole command, tree or outputs."""
    return action.model_dump(exclude={"argv", "tree", "outputs"}, exclude_defaults=True)


def records_lines(dryrun: Dryrun, options: Mapping[str, Sequence[str]]) -> bool:
    """Whether the command has line numbers written into its outputs, or keeps files with them."""
    host_words = (word for phase in dryrun.of("host") for word in phase.argv)
    return bool({"g", "G", "lineinfo", "keep"} & options.keys()) or any(
        map(_HOST_RECORDS_LINES.fullmatch, host_words)
    )


class PhaseKeys:
    def __init__(
        self, job: Job, runner: Runner, dryrun: Dryrun, options: Mapping[str, Sequence[str]]
    ) -> None:
        self._job, self._runner, self._dryrun, self._options = job, runner, dryrun, options
        # Kept files are outputs, and -G records the phases' file names, so they are in the key.
        self._names_matter = "keep" in options or "G" in options
        self._context = context_of(job.action)
        if job.lock.python:
            # These phases read only what the preprocessor wrote, so every Python may share them.
            self._context["toolchain"] = job.lock.with_python(None).digest

    def with_own_id(self, phase: Phase, number: int) -> Phase:
        """A cicc that makes a module id for itself."""
        own_id = f"{SCRATCH}/{number}.own_id"
        argv = [word for word in phase.argv if word != MAKES_ID]
        place = argv.index(phase.value(ID)) - 1
        files = [MAKES_ID, ID, own_id]
        if STUB not in argv and not self._names_matter:
            # -ptx asks for no stub; with one, its result serves the other kinds of output too.
            files += [word for option in CICC_SIDE_FILES for word in (option, own_id + option)]
        return Phase("cicc", [*argv[:place], *files, *argv[place + 2 :]])

    def cicc(self, phase: Phase, text: Preprocessed) -> Cacheable:
        side_files = [option for option in CICC_SIDE_FILES if option in phase.argv]
        files = {option: phase.value(option) for option in ("-o", ID, *side_files)}
        roles = {files[ID]: ID}
        if not self._names_matter:
            roles |= {path: role for role, path in files.items()} | {phase.input(".ii"): "input"}
        kept = ["-o", *(o for o in side_files if o == STUB or "keep" in self._options)]
        writes_id = STUB in phase.argv or "keep" in self._options
        kept += [ID] if MAKES_ID in phase.argv and writes_id else []
        has_lines = "lineinfo" in self._options or "G" in self._options
        sources = self._observed(marker.path for marker in text.markers) if has_lines else None
        key, given_id = partial(self._key, phase, roles), self._given_id(phase)
        exact = self._by_pid(phase, Key(key(text.digest, given_id, sources)))
        outputs = {role: files[role] for role in kept}
        unkeyed = _TEMP_NAME.findall(" ".join(roles))
        if text.blind_digest is None or records_lines(self._dryrun, self._options):
            return Cacheable(phase, exact, outputs, unkeyed)
        key_for = partial(key, given_id)
        blind = [each for one in _blind(key_for, text) for each in self._by_pid(phase, one)]
        return Cacheable(phase, exact, outputs, unkeyed, blind, key_for)

    def cudafe(self, phase: Phase, text: Preprocessed) -> Cacheable:
        outputs = {"code": phase.value("--gen_c_file_name")}
        if MAKES_ID in phase.argv:
            outputs[ID] = phase.value(ID)
        key = Key(self._key(phase, {}, text.digest, self._given_id(phase)))
        return Cacheable(phase, self._by_pid(phase, key), outputs)

    def ptxas(self, phase: Phase) -> Cacheable:
        source = phase.input(".ptx")
        # From 13.2 on, ptxas also checks the PTX of a virtual arch, and then writes nothing.
        only_checks = "-o" not in phase.argv and any("-arch=compute_" in w for w in phase.argv)
        outputs = {} if only_checks else {"cubin": phase.value("-o")}
        ptx = self._runner.file(source).read_bytes()
        # ptxas records the size of each file that the PTX names.
        sources = self._observed(map(os.fsdecode, _PTX_FILE.findall(ptx)))
        names = {source: "input"} | dict.fromkeys(outputs.values(), "output")
        roles = {} if "G" in self._options else names
        key = Key(self._key(phase, roles, digest_of(ptx), sources))
        return Cacheable(phase, [key], outputs, _TEMP_NAME.findall(" ".join(roles)))

    def _by_pid(self, phase: Phase, key: Key) -> list[Key]:
        """The front ends of a relocatable object have a pid of their own. Few outputs hold it."""
        pid = self._dryrun.environment.get(OBJECT_PID) if "--device-c" in phase.argv else None
        if not pid:
            return [key]
        return [Key(key.name, (*key.unless, pid.encode())), Key(key_of(key.name, pid), key.unless)]

    def _given_id(self, phase: Phase) -> str | None:
        if MAKES_ID in phase.argv:
            return None
        return digest_of(self._runner.file(phase.value(ID)).read_bytes())

    def _observed(self, paths: Iterable[str]) -> dict[str, str]:
        absolute = set(map(self._runner.absolute, paths))
        observed = observe_all(self._job.blobs.tree(self._job.action.tree), absolute)
        if observed is None or any("\\" in path for path in absolute):
            raise NotUnderstoodError("its line info names a file that cannot be followed")
        # A phase would have looked at them, had it not come from the cache.
        self._runner.trace.add(LOOKED_AT, absolute)
        return observed | self._sizes_in_python(absolute)

    def _sizes_in_python(self, paths: Iterable[str]) -> dict[str, str]:
        """Line info holds each file's size, and the keys leave the Python environment out."""
        if (folder := python_folder(self._job)) is None:
            return {}
        inside = (path for path in map(posixpath.normpath, paths) if path.startswith(f"{PYTHON}/"))
        files = {path: folder / path.removeprefix(f"{PYTHON}/") for path in inside}
        return {path: str(file.stat().st_size) for path, file in files.items() if file.exists()}

    def _key(self, phase: Phase, roles: Mapping[str, str], *inputs: object) -> str:
        argv = [[roles[word]] if word in roles else word for word in phase.argv]
        return key_of(KEY_VERSION, self._job.action.sandbox, self._context, argv, inputs)


def _blind(key_for: Callable[..., str], text: Preprocessed) -> list[Key]:
    """These are safe because every way in which a line's number can leave cicc is closed.

    - Line and debug info, and kept files: such a command gets no blind key.
    - A built-in that asks for it: such a text has no blind digest.
    - A diagnostic: only a silent result is stored under these keys.
    - `assert`: its lines are in the key, unless the PTX has no assert left.
    - The stub, whose markers only the host compiler's diagnostics show: see `Replay`.
    """
    without_asserts = Key(key_for(_BLIND, text.blind_digest), (*_ASSERT, _NAMED_BY_LINE))
    with_asserts = Key(key_for(_BLIND, text.blind_digest, text.assert_lines), (_NAMED_BY_LINE,))
    return [with_asserts] if text.has_own_assert else [without_asserts, with_asserts]
