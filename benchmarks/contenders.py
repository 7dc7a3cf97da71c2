"""Each way of building the workload. All see the same toolchain, and the tree at /src."""

import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cores import busy_seconds
from benchmarks.local_service import LocalService
from benchmarks.peer_sandbox import PEERS, PeerSandbox
from benchmarks.workload import Workload
from cukiln.app.intake import sources
from cukiln.app.intake.resolve import resolve
from cukiln.core.digest import digest_of
from cukiln.core.plan.next_steps import plan_next_steps
from cukiln.core.request import BuildRequest
from cukiln.store.blobs import BlobStore
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.root import REAL_NVCC


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    hashes: list[str]
    ptxas_runs: int | None = None
    service_memory: int | None = None


def _hashes(folder: Path) -> list[str]:
    return sorted(digest_of(file.read_bytes()) for file in folder.rglob("*.cubin"))


class Make:
    """`make -j` with the very commands that cukiln plans, and perhaps a launcher before nvcc."""

    def __init__(
        self, workload: Workload, root: Path, toolchain: InstalledToolchain, launcher: Path | None
    ) -> None:
        self._workload, self._toolchain, self._launcher = workload, toolchain, launcher
        self.tree, self._out = root / "tree", root / "out"
        workload.lay_out(self.tree)
        self._out.mkdir()
        self._blobs = BlobStore(root / "blobs")

    def build(self, flags: list[str], jobs: int) -> Timing:
        shutil.rmtree(self._out / "made", ignore_errors=True)
        (self._out / "made").mkdir()
        (self._out / "Makefile").write_text(self._makefile(flags))
        return self._timed(f"make -s -j{jobs} -f /out/Makefile", self._out / "made")

    def close(self) -> None:
        """Its processes end with each run's pid namespace."""

    def _makefile(self, flags: list[str]) -> str:
        tree = sources.store_folder(self._blobs, self.tree)
        asked = {"source": {"digest": tree.digest}, "flags": flags, "only": self._workload.only}
        request = resolve(self._blobs, BuildRequest.model_validate(asked))
        request = request.model_copy(update={"unsolved_packages": ()})
        steps = plan_next_steps(request, tree, {}).steps.values()
        # The sandbox's `nvcc` makes calls take turns, so the peers get the real one.
        launcher = f"{PEERS}/bin/{self._launcher.name} " if self._launcher else ""
        rules = [f"all: {' '.join(f'k{n}' for n in range(len(steps)))}"]
        for n, step in enumerate(steps):
            *options, _, source = step.action.argv[1:]
            words = shlex.join([*options, f"/out/made/{n}.cubin", source])
            rules.append(f"k{n}:\n\t{launcher}{REAL_NVCC} {words}")
        return "\n".join(rules) + "\n"

    def _timed(self, script: str, made: Path) -> Timing:
        before = busy_seconds()
        seconds = PeerSandbox(self._toolchain, self.tree, self._out, self._launcher).timed(script)
        return Timing(seconds, busy_seconds() - before, _hashes(made))


class OwnMakefile(Make):
    """fmha_v2's own Makefile, with nothing between it and nvcc."""

    def build(self, flags: list[str], jobs: int) -> Timing:
        targets = " ".join(f"cubin/{name}.cubin" for name in self._workload.only)
        script = f"make -s dirs; make -s -j{jobs} GENERATE_CUBIN=1 NVCC={REAL_NVCC} {targets}"
        return self._timed(script, self.tree / "cubin")


class Cukiln:
    """The whole `cukiln build` command, with its local service already running."""

    def __init__(
        self,
        workload: Workload,
        root: Path,
        jobs: int,
        executor: str = "bubblewrap",
        *,
        makefile: bool = False,
    ) -> None:
        self.tree, self._out = root / "tree", root / "out"
        workload.lay_out(self.tree)
        self.service = LocalService(root, jobs, executor)
        self._options = ["--toolchain", workload.toolchain, "--out", str(self._out)]
        recipe = self.tree / "cukiln.toml"
        head = recipe.read_text().partition("[flags")[0]
        self.service.warm_up(head, self._options)
        if makefile:
            targets = ["dirs", *(f"cubin/{name}.cubin" for name in workload.only)]
            recipe.write_text(head + _MAKE_TABLE.format(json.dumps(targets)))
        else:
            self._options += [f"--only={name}" for name in workload.only]

    def build(self, flags: list[str], jobs: int, *options: str) -> Timing:
        shutil.rmtree(self._out, ignore_errors=True)
        before, busy = self.service.ptxas_entries(), busy_seconds()
        settings = (f"--flag={flag}" for flag in flags)
        seconds = self.service.run("build", *self._options, *settings, *options)
        busy = busy_seconds() - busy
        ptxas_runs = self.service.ptxas_entries() - before
        return Timing(seconds, busy, _hashes(self._out), ptxas_runs, self.service.memory())

    def close(self) -> None:
        self.service.close()


_MAKE_TABLE = """[make]
targets = {}
variables = {{ GENERATE_CUBIN = "1" }}
artifacts = ["cubin/*.cubin"]
"""
