"""The time and the stored bytes of a cached nvcc call in a large tree, beside release 0.1.0's.

The build's own script times each call to the shim, and rewrites another file before the next.
"""

import argparse
import json
import os
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.local_service import LocalService

SIZES = (5_000, 50_000)
_RECIPE = '[command]\nrun = ["python3", "calls.py"]\nartifacts = ["k.o", "times.json"]\n'
_CALLS = """\
import json, pathlib, random, subprocess, time

def call():
    started = time.perf_counter()
    subprocess.run(["nvcc", "-arch=sm_80", "-c", "k.cu"], check=True)
    return time.perf_counter() - started

files = random.Random(1).sample(sorted(pathlib.Path("data").rglob("*.h")), {calls})
first, seconds = call(), []
time.sleep(1)
began = time.time()
time.sleep(0.1)
for file in files:
    file.write_text(f"// {{file}} has changed")
    seconds.append(call())
times = dict(first=first, seconds=seconds, began=began, ended=time.time())
pathlib.Path("times.json").write_text(json.dumps(times))
time.sleep(0.1)
"""


def lay_out(tree: Path, files: int, per_folder: int, calls: int) -> None:
    for number in range(files):
        file = tree / f"data/part{number // per_folder}/header{number}.h"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"// {number}\n")
    (tree / "k.cu").write_text("__global__ void k(float* out) { *out = 1; }\n")
    (tree / "cukiln.toml").write_text(_RECIPE)
    (tree / "calls.py").write_text(_CALLS.format(calls=calls))


def measure(root: Path, executor: str) -> str:
    """The figures of one row."""
    with closing(LocalService(root, 2, executor)) as service:
        service.run("build", "--arch=80", f"--out={root / 'out'}")
    times = json.loads(next((root / "out").rglob("times.json")).read_text())
    blobs = (file.stat() for file in (root / "home/blobs").glob("??/*"))
    stored = sum(b.st_size for b in blobs if times["began"] <= b.st_mtime <= times["ended"])
    milliseconds = [seconds * 1000 for seconds in times["seconds"]]
    return (
        f"{statistics.median(milliseconds):,.1f} | {max(milliseconds):,.1f} | "
        f"{stored / len(milliseconds) / 1000:,.1f} | {times['first']:,.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, required=True, help="a checkout of release 0.1.0")
    parser.add_argument("--calls", type=int, default=30)
    parser.add_argument("--per-folder", type=int, default=100, help="files in each folder")
    parser.add_argument("--executor", default="bubblewrap")
    options, inherited = parser.parse_args(), os.environ.get("PYTHONPATH", "")
    print("| Release | Files | Median, ms | Slowest, ms | Stored, kB | First call, uncached, s |")
    print("|---|---|---|---|---|---|")
    for release, code in (("0.1.0", options.old.resolve()), ("today", Path(__file__).parents[1])):
        os.environ["PYTHONPATH"] = f"{code}/service:{code}/workers:{inherited}".rstrip(":")
        for files in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                lay_out(Path(folder, "tree"), files, options.per_folder, options.calls)
                figures = measure(Path(folder), options.executor)
            print(f"| {release} | {files:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
