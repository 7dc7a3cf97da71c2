"""Replays nvcc's phases, with cudafe++, cicc and ptxas each keyed on what it reads."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence

from cukiln.core.actions.reads import observe_all
from cukiln.core.digest import digest_of, key_of
from cukiln_worker.compile.nvcc.cached_phases import Cacheable, run_cached
from cukiln_worker.compile.nvcc.dryrun import Dryrun, NotUnderstoodError, Phase
from cukiln_worker.compile.nvcc.markers import Marker, depfile, markers_in
from cukiln_worker.compile.nvcc.runner import Runner
from cukiln_worker.compile.trace import LOOKED_AT, SCRATCH
from cukiln_worker.jobs.job import Job
from cukiln_worker.roots.root import OBJECT_PID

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
        self._tree = job.blobs.tree(job.action.tree)
        self._markers: dict[str, list[Marker]] = {}
        self._digests: dict[str, str] = {}
        self._ran: list[Phase] = []
        # Kept files are outputs, and -G records the phases' file names, so they are in the key.
        self._names_matter = "keep" in options or "G" in options
        self.keys: list[str] = []

    def run(self) -> None:
        dryrun, runner = self._dryrun, self._runner
        self._preprocess()
        for phase in dryrun.of("depfile"):
            markers = (marker for found in self._markers.values() for marker in found)
            runner.file(phase.argv[0]).write_bytes(depfile(self._options, markers))
            phase.status = 0
        self._front_ends()
        self._cached([self._ptxas(phase) for phase in dryrun.of("ptxas")])
        for phase in dryrun.of("fatbinary", "rm", "host"):
            if phase.tool == "rm":
                runner.file(phase.argv[0]).unlink(missing_ok=True)
                phase.status = 0
            else:
                runner.run([phase])

    def failed_as_nvcc_would(self) -> bool:
        """Whether a phase blamed a line of the sources, after just the phases that nvcc runs first.

        Otherwise nvcc may succeed, print something else or leave other files.
        """
        *before, failed = self._dryrun.until_failure()
        return (
            _SOURCE_ERROR.search(failed.said.log) is not None
            and all(phase.status == 0 for phase in before)
            and all(phase in before for phase in self._dryrun.of("depfile"))
            and not {"keep", "t"} & self._options.keys()
        )

    def compiled_archs(self) -> tuple[str, ...] | None:
        """Those for which cicc or ptxas ran; None for a source with no device code."""
        if not self._dryrun.of("cicc"):
            return None
        fresh = {c.value("-o"): c.value("-arch") for c in self._ran if c.tool == "cicc"}
        archs = {*fresh.values(), *(arch.replace("compute", "sm") for arch in fresh.values())}
        for phase in self._dryrun.of("ptxas"):
            if phase in self._ran or phase.input(".ptx") in fresh:
                archs.update(w.removeprefix("-arch=") for w in phase.argv if w.startswith("-arch="))
        return tuple(sorted(archs))

    def entered(self) -> set[str]:
        markers = (marker for found in self._markers.values() for marker in found)
        return {self._runner.absolute(marker.path) for marker in markers if marker.is_entered}

    def _preprocess(self) -> None:
        phases = self._dryrun.of("preprocess")
        self._runner.run(phases)
        for path in (phase.value("-o") for phase in phases):
            text = self._runner.file(path).read_bytes()
            self._digests[path], self._markers[path] = digest_of(text), markers_in(text)

    def _front_ends(self) -> None:
        """One phase makes the module's id and the others read it; which one varies by command.

        Each cicc makes its own instead, so that one result serves -cubin and -c with any list of
        archs. Where its id is not the module's, as when the passes see different definitions, it
        runs again as nvcc asked.
        """
        file, asked = self._runner.file, self._dryrun.of("cicc")
        has_stub = self._dryrun.of("cudafe++") or any(_STUB in phase.argv for phase in asked)
        if "keep" in self._options and not has_stub:
            raise NotUnderstoodError(
                "whether cicc keeps a module id for PTX depends on its version"
            )
        if "G" in self._options and not has_stub:
            # As with -G -ptx: no phase makes an id, and none reads one.
            self._cached([self._cicc(phase) for phase in asked])
            return
        own_ids = [f"{SCRATCH}/{n}.own_id" for n in range(len(asked))]
        trials = [self._with_own_id(*pair) for pair in zip(asked, own_ids, strict=True)]
        try:
            self._cached([self._cicc(trial) for trial in trials])
        finally:
            for phase, trial in zip(asked, trials, strict=True):
                phase.status, phase.said = trial.status, trial.said
        for phase, own_id in zip(asked, own_ids, strict=True):
            if _MAKES_ID in phase.argv:
                shutil.copyfile(file(own_id), file(phase.value(_ID)))
        self._cached([self._cudafe(phase) for phase in self._dryrun.of("cudafe++")])
        again = [
            phase
            for phase, own_id in zip(asked, own_ids, strict=True)
            if file(own_id).read_bytes() != file(phase.value(_ID)).read_bytes()
        ]
        for phase in again:
            phase.status = None
        self._cached([self._cicc(phase) for phase in again])

    def _with_own_id(self, phase: Phase, own_id: str) -> Phase:
        argv = [word for word in phase.argv if word != _MAKES_ID]
        place = argv.index(phase.value(_ID)) - 1
        files = [_MAKES_ID, _ID, own_id]
        if _STUB not in argv and not self._names_matter:
            # -ptx asks for no stub; with one, its result serves the other kinds of output too.
            files += [word for option in _CICC_SIDE_FILES for word in (option, own_id + option)]
        return Phase("cicc", [*argv[:place], *files, *argv[place + 2 :]])

    def _cached(self, wanted: Sequence[Cacheable]) -> None:
        self.keys += (key for item in wanted for key in item.keys)
        self._ran += run_cached(self._job, self._runner, wanted)

    def _cicc(self, phase: Phase) -> Cacheable:
        source = phase.input(".ii")
        side_files = [option for option in _CICC_SIDE_FILES if option in phase.argv]
        files = {option: phase.value(option) for option in ("-o", _ID, *side_files)}
        roles = {files[_ID]: _ID}
        if not self._names_matter:
            roles |= {path: role for role, path in files.items()} | {source: "input"}
        kept = ["-o", *(o for o in side_files if o == _STUB or "keep" in self._options)]
        writes_id = _STUB in phase.argv or "keep" in self._options
        kept += [_ID] if _MAKES_ID in phase.argv and writes_id else []
        has_lines = "lineinfo" in self._options or "G" in self._options
        sources = self._observed(m.path for m in self._markers[source]) if has_lines else None
        key = self._key(phase, roles, self._digests[source], self._given_id(phase), sources)
        unkeyed = _TEMP_NAME.findall(" ".join(roles))
        return Cacheable(
            phase, key, {role: files[role] for role in kept}, unkeyed, self._own_pid(phase)
        )

    def _cudafe(self, phase: Phase) -> Cacheable:
        outputs = {"code": phase.value("--gen_c_file_name")}
        if _MAKES_ID in phase.argv:
            outputs[_ID] = phase.value(_ID)
        key = self._key(phase, {}, self._digests[phase.input(".ii")], self._given_id(phase))
        return Cacheable(phase, key, outputs, own_pid=self._own_pid(phase))

    def _own_pid(self, phase: Phase) -> str:
        """The front ends of a relocatable object have one, which some module ids hold."""
        return self._dryrun.environment.get(OBJECT_PID, "") if "--device-c" in phase.argv else ""

    def _ptxas(self, phase: Phase) -> Cacheable:
        source = phase.input(".ptx")
        # From 13.2 on, ptxas also checks the PTX of a virtual arch, and then writes nothing.
        only_checks = "-o" not in phase.argv and any("-arch=compute_" in w for w in phase.argv)
        outputs = {} if only_checks else {"cubin": phase.value("-o")}
        ptx = self._runner.file(source).read_bytes()
        # ptxas records the size of each file that the PTX names.
        sources = self._observed(map(os.fsdecode, _PTX_FILE.findall(ptx)))
        names = {source: "input"} | dict.fromkeys(outputs.values(), "output")
        roles = {} if "G" in self._options else names
        key = self._key(phase, roles, digest_of(ptx), sources)
        unkeyed = _TEMP_NAME.findall(" ".join(roles))
        return Cacheable(phase, key, outputs, unkeyed)

    def _given_id(self, phase: Phase) -> str | None:
        if _MAKES_ID in phase.argv:
            return None
        return digest_of(self._runner.file(phase.value(_ID)).read_bytes())

    def _observed(self, paths: Iterable[str]) -> dict[str, str]:
        absolute = set(map(self._runner.absolute, paths))
        observed = observe_all(self._tree, absolute)
        if observed is None or any("\\" in path for path in absolute):
            raise NotUnderstoodError("its line info names a file that cannot be followed")
        # A phase would have looked at them, had it not come from the cache.
        self._runner.trace.add(LOOKED_AT, absolute)
        return observed

    def _key(self, phase: Phase, roles: Mapping[str, str], *inputs: object) -> str:
        action = self._job.action
        # A phase does not depend on the whole command, tree or outputs, so they are left out.
        context = action.model_dump(exclude={"argv", "tree", "outputs"}, exclude_defaults=True)
        argv = [[roles[word]] if word in roles else word for word in phase.argv]
        return key_of(KEY_VERSION, action.sandbox, context, argv, inputs)
