"""The whole `cukiln build` command, with its local service running and its toolchain ready."""

import shutil
from pathlib import Path

from benchmarks.edits.project import Project
from benchmarks.edits.state import Inside, Measured
from benchmarks.local_service import LocalService
from cukiln.client import Build, Client
from cukiln.core.digest import digest_of

# A driver, since its sandbox has a root of its own that must be made once.
_WARM_UP = '[command]\nrun = ["nvcc", "-c", "k.cu"]\nartifacts = ["k.o"]\nforce_archs = true\n'


class CukilnCommand:
    def __init__(self, root: Path, project: Project, jobs: int) -> None:
        self._root, self._project = root, project
        self._service = LocalService(root, jobs, "bubblewrap")
        # A run that was killed leaves its service behind, on the cores of that run.
        self.close()

    def forget(self) -> None:
        self.close()
        if (self._root / "home").exists():
            shutil.rmtree(self._root / "home")

    def build(self, *options: str) -> Measured:
        if not self._is_warm:
            self._warm_up()
        out = self._root / "out"
        shutil.rmtree(out, ignore_errors=True)
        seconds = self._service.run("build", f"--out={out}", *options)
        with self._service.client() as client:
            build = client.build(next(client.builds(1)).id)
            paths = [artifact.path for artifact in client.artifacts(build.id)]
            inside = _inside(client, build)
        if not paths:
            raise SystemExit(f"cukiln's build {build.id} published nothing.")
        artifacts = {path: digest_of((out / path).read_bytes()) for path in paths}
        return Measured(seconds=seconds, inside=inside, artifacts=artifacts)

    def close(self) -> None:
        self._service.close()
        self._is_warm = False

    def _warm_up(self) -> None:
        self._service.run("list")
        with self._service.client() as client:
            # What a killed run left unfinished would go on beside the next measurement.
            for build in [each for each in client.builds() if not each.is_final]:
                client.wait(client.cancel(build.id).id)
        options = ["--no-cache", f"--out={self._root / 'warm-up-out'}"]
        self._service.warm_up(self._project.recipe_head + _WARM_UP, options)
        self._is_warm = True


def _inside(client: Client, build: Build) -> Inside:
    assert build.finished_at
    ran = [step for step in client.steps(build.id) if not step.reuse]
    return Inside(
        build=build.id,
        service_seconds=(build.finished_at - build.created_at).total_seconds(),
        driver_seconds=sum(step.seconds or 0 for step in ran if step.kind == "driver"),
        compiles=build.raw.get("compiles"),
        host_compiles=build.raw.get("host_compiles"),
        ran={step.name: step.seconds for step in ran},
        kinds_ran=sorted({step.kind for step in ran}),
    )
