"""Ninja in a kept folder, or a compiler cache in a clean one, with the CMake call of cukiln."""

import json
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmarks.edits.project import Project
from benchmarks.edits.state import Measured
from benchmarks.peer_sandbox import PEERS, PeerSandbox
from benchmarks.toolchain import lock_for
from cukiln.app.intake import sources
from cukiln.app.intake.resolve import resolve
from cukiln.core import sandbox
from cukiln.core.plan.next_steps import plan_next_steps
from cukiln.core.request import BuildRequest
from cukiln.core.sandbox_versions import FIRST, VERSIONS
from cukiln.settings import Settings
from cukiln.store.blobs import BlobStore
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.provide import provide
from cukiln_worker.roots.root import REAL_NVCC

_COUNT = {
    "ccache": "{0} --print-stats --format=json >/out/counters; {0} --zero-stats",
    "sccache": "{0} --show-stats --stats-format=json >/out/counters; {0} --stop-server",
}
_CCACHE_COUNTERS = ("direct_cache_hit", "preprocessed_cache_hit", "cache_miss")
_SCCACHE_COUNTERS = ("cache_hits", "cache_misses")


@dataclass(frozen=True)
class Planned:
    """What all the peers take from cukiln."""

    toolchain: InstalledToolchain
    configure: list[str]
    folder: str
    environment: dict[str, str]
    targets: list[str]

    @classmethod
    def of(cls, project: Project, source: Path) -> Self:
        with tempfile.TemporaryDirectory() as scratch:
            blobs = BlobStore(Path(scratch))
            tree = sources.store_folder(blobs, source)
            asked = BuildRequest.model_validate({"source": {"digest": tree.digest}})
            request = resolve(blobs, asked).model_copy(update={"unsolved_packages": ()})
        for step in plan_next_steps(request, tree, {}).steps.values():
            if command := list((action := step.action).configure):
                toolchain, environment = _toolchain(project, source), dict(action.environment)
                return cls(toolchain, command, action.folder, environment, project.targets)
        raise SystemExit("No step of cukiln's plan configures with CMake.")


def _toolchain(project: Project, source: Path) -> InstalledToolchain:
    lock = lock_for(project.toolchain, source)
    view = {sandbox.LINKER_VIEW: sandbox.TOOLCHAIN} if lock.kind == "conda" else {}
    # Later versions wrap the linker, and the peers should not pay for that.
    return provide(lock, Settings(), lambda *_: None, paths=view, traits=VERSIONS[FIRST])


class CMakePeer:
    def __init__(self, root: Path, planned: Planned, launcher: Path | None) -> None:
        self._planned, self._launcher, self._out = planned, launcher, root / "out"
        self._build = root / "tree" / Path(planned.folder).relative_to(sandbox.SOURCES)
        self._sandbox = PeerSandbox(planned.toolchain, root / "tree", self._out, launcher)

    def forget(self) -> None:
        for folder in (self._build, self._out):
            shutil.rmtree(folder, ignore_errors=True)

    def build(self) -> Measured:
        planned, name = self._planned, self._launcher.name if self._launcher else None
        # The sandbox's `nvcc` makes calls take turns, so the peers get the real one.
        configure = [*planned.configure, f"-DCMAKE_CUDA_COMPILER={REAL_NVCC}"]
        count = ":"
        if name:
            launcher = f"{PEERS}/bin/{name}"
            configure += [f"-DCMAKE_{x}_COMPILER_LAUNCHER={launcher}" for x in ("C", "CXX", "CUDA")]
            count = _COUNT[name].format(launcher)
            shutil.rmtree(self._build, ignore_errors=True)
        commands = [["cd", planned.folder]]
        commands += [] if (self._build / "build.ninja").exists() else [configure]
        commands += [["cmake", "--build", ".", "--target", *planned.targets]]
        for folder in (self._build, self._out):
            folder.mkdir(exist_ok=True)
        script = "; ".join(map(shlex.join, commands))
        seconds = self._sandbox.timed(script, planned.environment, count)
        return Measured(seconds=seconds, counters=self._counters(name) if name else {})

    def close(self) -> None:
        """Its processes end with each build's pid namespace."""

    def _counters(self, name: str) -> dict[str, int]:
        said = json.loads((self._out / "counters").read_text())
        if name == "ccache":
            return {key: said[key] for key in _CCACHE_COUNTERS}
        return {key: sum(said["stats"][key]["counts"].values()) for key in _SCCACHE_COUNTERS}
