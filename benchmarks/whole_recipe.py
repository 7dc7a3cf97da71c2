"""Times a whole fmha_v2 tree through its recipe, generator and all: cold, then again."""

import argparse
import os
import shutil
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

from benchmarks.local_service import LocalService

REPEATS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fmha", type=Path, help="an fmha_v2 tree")
    parser.add_argument("--toolchain", default="cuda-13.0")
    parser.add_argument("--only", default="*", help="a glob, for a part of the kernels")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, jobs = Path(scratch), len(os.sched_getaffinity(0))
        tree, out = root / "tree", root / "out"
        shutil.copytree(options.fmha, tree, ignore=shutil.ignore_patterns("generated"))
        shared = [f"--toolchain={options.toolchain}", f"--out={out}"]
        command = ["build", "--recipe=fmha-v2", *shared]
        command += [f"--only={options.only}"] if options.only != "*" else []
        with closing(LocalService(root, jobs, "bubblewrap")) as service:
            service.warm_up('packages = ["libcublas-dev"]\n', shared)
            shutil.rmtree(out)
            cold, memory = _watching_memory(service, command)
            size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
            print(f"{len(list(out.rglob('*.cubin')))} cubins, {size / 1e6:.0f} MB of artifacts")
            print(
                f"cold, {jobs} jobs: {cold:.1f} s; the service held {memory / 1e6:.0f} MB at most"
            )
            for name in ("kept", "emptied"):
                seconds = []
                for _ in range(REPEATS):
                    if name == "emptied":
                        shutil.rmtree(out)
                    seconds.append(service.run(*command))
                ratio, each = cold / statistics.median(seconds), [f"{s:.2f}" for s in seconds]
                print(f"again, --out {name}: {', '.join(each)} s; {ratio:.0f} times as fast")
            print(f"afterwards the service held {service.memory() / 1e6:.0f} MB")


def _watching_memory(service: LocalService, command: list[str]) -> tuple[float, int]:
    with ThreadPoolExecutor(1) as pool:
        running, most = pool.submit(service.run, *command), 0
        while wait([running], timeout=2).not_done:
            most = max(most, service.memory())
        return running.result(), max(most, service.memory())


if __name__ == "__main__":
    main()
