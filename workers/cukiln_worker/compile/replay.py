"""Replays nvcc's steps, with cudafe++, cicc and ptxas each keyed on what it reads."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence

from cukiln.core import sandbox
from cukiln.core.actions.reads import observe_all
from cukiln.core.digest import digest_of, key_of
from cukiln_worker.compile.cached_calls import Cacheable, run_cached
from cukiln_worker.compile.dryrun import Call, Dryrun, NotUnderstoodError
from cukiln_worker.compile.markers import Marker, depfile, markers_in
from cukiln_worker.compile.runner import Runner
from cukiln_worker.compile.trace import SCRATCH
from cukiln_worker.jobs.job import Job

KEY_VERSION = 1
_MAKES_ID, _ID = "--gen_module_id_file", "--module_id_file_name"
_STUB = "--stub_file_name"
_CICC_SIDE_FILES = ("--gen_c_file_name", _STUB, "--gen_device_file_name")
_TEMP_NAME = re.compile(r"tmpxft_[0-9a-f_]+-\d+_|\d+\.own_id")
_SOURCE_ERROR = re.compile(rb"^(?!/tmp/)\S.*(\(\d+\)|:\d+): (\w+ )?error\b", re.MULTILINE)
_PTX_FILE = re.compile(rb'\.file\s+\d+\s+"([^"\n]*)"')


class Replay:
    def __init__(
        self, job: Job, runner: Runner, dryrun: Dryrun, options: Mapping[str, Sequence[str]]
    ) -> None:
        self._job, self._runner, self._dryrun, self._options = job, runner, dryrun, options
        self._tree = job.service.blobs.tree(job.action.tree)
        self._markers: dict[str, list[Marker]] = {}
        self._digests: dict[str, str] = {}
        self._ran: list[Call] = []
        # Kept files are outputs, and -G records the steps' file names, so there the names count.
        self._names_count = "keep" in options or "G" in options
        self.keys: list[str] = []
        self.named: set[str] = set()
        """Files that a cached step would have looked at."""

    def run(self) -> None:
        dryrun, runner = self._dryrun, self._runner
        self._preprocess()
        for call in dryrun.of("depfile"):
            markers = (marker for found in self._markers.values() for marker in found)
            runner.file(call.argv[0]).write_bytes(depfile(self._options, markers))
            call.status = 0
        self._front_ends()
        self._cached([self._ptxas(call) for call in dryrun.of("ptxas")])
        for call in dryrun.of("fatbinary", "rm", "host"):
            if call.tool == "rm":
                runner.file(call.argv[0]).unlink(missing_ok=True)
                call.status = 0
            else:
                runner.run([call])

    def failed_as_nvcc_would(self) -> bool:
        """Whether a step blamed a line of the sources, after just the steps that nvcc runs first.

        Otherwise nvcc may succeed, print something else or leave other files.
        """
        *before, failed = self._dryrun.until_failure()
        return (
            _SOURCE_ERROR.search(failed.said.log) is not None
            and all(call.status == 0 for call in before)
            and all(call in before for call in self._dryrun.of("depfile"))
            and not {"keep", "t"} & self._options.keys()
        )

    def compiled_archs(self) -> tuple[str, ...] | None:
        """Those for which cicc or ptxas ran; None for a source with no device code."""
        if not self._dryrun.of("cicc"):
            return None
        fresh = {c.value("-o"): c.value("-arch") for c in self._ran if c.tool == "cicc"}
        archs = {*fresh.values(), *(arch.replace("compute", "sm") for arch in fresh.values())}
        for call in self._dryrun.of("ptxas"):
            if call in self._ran or call.input(".ptx") in fresh:
                archs.update(w.removeprefix("-arch=") for w in call.argv if w.startswith("-arch="))
        return tuple(sorted(archs))

    def entered(self) -> set[str]:
        markers = (marker for found in self._markers.values() for marker in found)
        return {self._runner.absolute(marker.path) for marker in markers if marker.is_entered}

    def _preprocess(self) -> None:
        calls = self._dryrun.of("preprocess")
        self._runner.run(calls)
        for path in (call.value("-o") for call in calls):
            text = self._runner.file(path).read_bytes()
            self._digests[path], self._markers[path] = digest_of(text), markers_in(text)

    def _front_ends(self) -> None:
        """One step makes the module's id and the others read it; which one varies by command.

        Each cicc makes its own instead, so that one result serves -cubin and -c with any list of
        archs. Where its id is not the module's, as when the passes see different definitions, it
        runs again as nvcc asked.
        """
        file, asked = self._runner.file, self._dryrun.of("cicc")
        has_stub = self._dryrun.of("cudafe++") or any(_STUB in call.argv for call in asked)
        if "keep" in self._options and not has_stub:
            raise NotUnderstoodError(
                "whether cicc keeps a module id for PTX depends on its version"
            )
        if "G" in self._options and not has_stub:
            # As with -G -ptx: no step makes an id, and none reads one.
            self._cached([self._cicc(call) for call in asked])
            return
        own_ids = [f"{SCRATCH}/{n}.own_id" for n in range(len(asked))]
        trials = [self._trial(*pair) for pair in zip(asked, own_ids, strict=True)]
        try:
            self._cached([self._cicc(trial) for trial in trials])
        finally:
            for call, trial in zip(asked, trials, strict=True):
                call.status, call.said = trial.status, trial.said
        for call, own_id in zip(asked, own_ids, strict=True):
            if _MAKES_ID in call.argv:
                shutil.copyfile(file(own_id), file(call.value(_ID)))
        self._cached([self._cudafe(call) for call in self._dryrun.of("cudafe++")])
        again = [
            call
            for call, own_id in zip(asked, own_ids, strict=True)
            if file(own_id).read_bytes() != file(call.value(_ID)).read_bytes()
        ]
        for call in again:
            call.status = None
        self._cached([self._cicc(call) for call in again])

    def _trial(self, call: Call, own_id: str) -> Call:
        argv = [word for word in call.argv if word != _MAKES_ID]
        place = argv.index(call.value(_ID)) - 1
        files = [_MAKES_ID, _ID, own_id]
        if _STUB not in argv and not self._names_count:
            # -ptx asks for no stub; with one, its result serves the other kinds of output too.
            files += [word for option in _CICC_SIDE_FILES for word in (option, own_id + option)]
        return Call("cicc", [*argv[:place], *files, *argv[place + 2 :]])

    def _cached(self, wanted: Sequence[Cacheable]) -> None:
        self.keys += (item.key for item in wanted)
        self._ran += run_cached(self._job, self._runner, wanted)

    def _cicc(self, call: Call) -> Cacheable:
        source = call.input(".ii")
        side_files = [option for option in _CICC_SIDE_FILES if option in call.argv]
        files = {option: call.value(option) for option in ("-o", _ID, *side_files)}
        roles = {files[_ID]: _ID}
        if not self._names_count:
            roles |= {path: role for role, path in files.items()} | {source: "input"}
        kept = ["-o", *(o for o in side_files if o == _STUB or "keep" in self._options)]
        writes_id = _STUB in call.argv or "keep" in self._options
        kept += [_ID] if _MAKES_ID in call.argv and writes_id else []
        has_lines = "lineinfo" in self._options or "G" in self._options
        sources = self._observed(m.path for m in self._markers[source]) if has_lines else None
        key = self._key(call, roles, self._digests[source], self._given_id(call), sources)
        unkeyed = _TEMP_NAME.findall(" ".join(roles))
        return Cacheable(call, key, {role: files[role] for role in kept}, unkeyed)

    def _cudafe(self, call: Call) -> Cacheable:
        outputs = {"code": call.value("--gen_c_file_name")}
        if _MAKES_ID in call.argv:
            outputs[_ID] = call.value(_ID)
        key = self._key(call, {}, self._digests[call.input(".ii")], self._given_id(call))
        return Cacheable(call, key, outputs)

    def _ptxas(self, call: Call) -> Cacheable:
        source = call.input(".ptx")
        # From 13.2 on, ptxas also checks the PTX of a virtual arch, and then writes nothing.
        only_checks = "-o" not in call.argv and any("-arch=compute_" in w for w in call.argv)
        outputs = {} if only_checks else {"cubin": call.value("-o")}
        ptx = self._runner.file(source).read_bytes()
        # ptxas records the size of each file that the PTX names.
        sources = self._observed(map(os.fsdecode, _PTX_FILE.findall(ptx)))
        names = {source: "input"} | dict.fromkeys(outputs.values(), "output")
        roles = {} if "G" in self._options else names
        key = self._key(call, roles, digest_of(ptx), sources)
        unkeyed = _TEMP_NAME.findall(" ".join(roles))
        return Cacheable(call, key, outputs, unkeyed)

    def _given_id(self, call: Call) -> str | None:
        if _MAKES_ID in call.argv:
            return None
        return digest_of(self._runner.file(call.value(_ID)).read_bytes())

    def _observed(self, paths: Iterable[str]) -> dict[str, str]:
        absolute = set(map(self._runner.absolute, paths))
        observed = observe_all(self._tree, absolute)
        if observed is None or any("\\" in path for path in absolute):
            raise NotUnderstoodError("its line info names a file that cannot be followed")
        self.named |= absolute
        return observed

    def _key(self, call: Call, roles: Mapping[str, str], *inputs: object) -> str:
        action = self._job.action
        # Less all that the steps cannot see: the rest of the command, the tree and the outputs.
        world = action.model_dump(exclude={"argv", "tree", "outputs"}, exclude_defaults=True)
        argv = [[roles[word]] if word in roles else word for word in call.argv]
        return key_of(KEY_VERSION, sandbox.VERSION, world, argv, inputs)
