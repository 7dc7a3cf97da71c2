"""Times a matrix of two Pythons beside a plain `pip wheel` for each, on a project of the corpus.

Give it two environments that have the same torch, setuptools, wheel, packaging and ninja. nvcc must
be on the PATH and in CUDA_HOME, in the version that cukiln chooses for that torch.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.corpus.archives import projects
from benchmarks.local_service import LocalService, timed
from cukiln.cli.environments import fields_like
from cukiln.core.wheels.completion import building_from_source

_ONE_ARCH = """\
#!/bin/bash
# Does for pip what --force-archs does for cukiln.
kept=()
while [ $# -gt 0 ]; do
    case $1 in
        -gencode) shift ;;
        -gencode=*) ;;
        *) kept+=("$1") ;;
    esac
    shift
done
exec nvcc -gencode=arch=compute_{arch},code=sm_{arch} "${{kept[@]}}"
"""


def plain_pip(python: str, sources: Path, scratch: Path, arch: str, jobs: int) -> float:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    shutil.copytree(sources, folder / "project")
    (nvcc := folder / "nvcc").write_text(_ONE_ARCH.format(arch=arch))
    nvcc.chmod(0o755)
    environment = os.environ | building_from_source((sources / "setup.py").read_text())
    environment |= {"PYTORCH_NVCC": str(nvcc), "MAX_JOBS": str(jobs)}
    environment["PATH"] = f"{Path(python).parent}{os.pathsep}{environment['PATH']}"
    command = [python, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "./project"]
    return timed(command, folder, environment)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", choices=projects())
    parser.add_argument("pythons", nargs=2, metavar="PYTHON")
    parser.add_argument("--arch", default="80")
    asked, jobs = parser.parse_args(), len(os.sched_getaffinity(0))
    wanted = [
        fields_like(each, {"wheel": {}, "archs": [asked.arch]})["wheel"] for each in asked.pythons
    ]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sources = projects()[asked.project].unpack(scratch).resolve().rename(scratch / "tree")
        pips = [plain_pip(each, sources, scratch, asked.arch, jobs) for each in asked.pythons]
        service = LocalService(scratch, jobs, "auto")
        try:
            seconds = service.run(
                *("wheel", "--arch", asked.arch, "--force-archs", "--torch", wanted[0]["torch"][0]),
                *("--python", ",".join(each["python"][0] for each in wanted)),
            )
            with service.client() as client:
                first, second = next(each for each in client.builds() if each.builds).builds
        finally:
            service.close()
    assert first.finished_at and second.finished_at
    later = (second.finished_at - first.finished_at).total_seconds()
    print("| | `pip wheel` | cukiln | Ratio | CUDA compiles that ran cicc or ptxas |")
    print("|---|---|---|---|---|")
    rows = {
        "First Python": (pips[0], seconds - later, [first]),
        "Second Python": (pips[1], later, [second]),
        "Both": (sum(pips), seconds, [first, second]),
    }
    for row, (theirs, ours, builds) in rows.items():
        total = sum(each.compiles.total for each in builds)
        ran = total - sum(each.compiles.reused for each in builds)
        print(f"| {row} | {theirs:.0f} s | {ours:.0f} s | {ours / theirs:.2f} | {ran} of {total} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
