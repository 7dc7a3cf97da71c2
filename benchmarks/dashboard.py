"""How long a build of 5,000 kernels and a 50 MB log takes to open, against a small one.

Both are real builds, on a service with a home of its own. Chromium opens their pages in turns.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from cukiln.client import Client, connect

TABS = {
    "Overview": "",
    "Log": "/log",
    "Generator's log": "/step?name={generator}",
    "Steps": "/steps",
    "Artifacts": "/artifacts",
    "Kernels": "/kernels",
    "Kernels by registers": "/kernels?sort=registers&descending=1",
}
_FILES = 5
_LINE_BYTES = 100
_GENERATOR = """
import pathlib, sys
files, kernels, lines = map(int, sys.argv[1:])
pathlib.Path("generated").mkdir()
for file in range(files):
    pathlib.Path(f"generated/k{file}.cu").write_text("".join(
        f"__global__ void scale_{n}(float* x) {{ *x *= {n + 2}; }}\\n"
        for n in range(file, kernels, files)
    ))
for line in range(lines):
    print(f"line {line} of the generator ".ljust(99, "."))
"""
_PAINTED = """() => new Promise(done => requestAnimationFrame(() => setTimeout(
    () => done(performance.now()))))"""


@contextmanager
def own_service() -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("CUKILN_URL", None)
        os.environ["CUKILN_HOME"] = home
        try:
            with connect() as client:
                yield client
        finally:
            subprocess.run([sys.executable, "-m", "cukiln", "stop"], check=False, stdout=sys.stderr)


def build(client: Client, kernels: int, log_bytes: int) -> dict[str, str]:
    """Returns the address of each of its tabs."""
    sizes = (_FILES, kernels, log_bytes // _LINE_BYTES)
    generate = {"run": ["python3", "make.py", *map(str, sizes)], "inputs": ["make.py"]}
    recipe = {
        "generate": {"kernels": generate | {"outputs": ["generated"]}},
        "kernels": {"scale": {"sources": ["generated/*.cu"], "nvcc": ["-Xptxas=-v"]}},
    }
    source = {"files": {"make.py": _GENERATOR}, "name": f"{kernels} kernels"}
    started = client.submit(source=source, recipe=recipe, archs=["80"], toolchain="cuda-13.0")
    ended = client.wait(started.id)
    if ended.status != "succeeded" or sum(map(len, client.log(ended.id))) < log_bytes:
        raise SystemExit(f"The build of {kernels} kernels is not as planned: {ended.problems}")
    generator = next(step.name for step in client.steps(ended.id) if step.kind == "generate")
    return {tab: ended.url + path.format(generator=generator) for tab, path in TABS.items()}


def opening(page: Page, url: str) -> float:
    """Milliseconds from the start of navigation to the first frame after the load event."""
    response = page.goto(url)
    if response is None or not response.ok or page.url != url:
        raise SystemExit(f"{url} did not open.")
    return float(page.evaluate(_PAINTED))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    options = parser.parse_args()
    with own_service() as client, sync_playwright() as playwright:
        builds = (build(client, 10, 2000), build(client, 5000, 50_000_000))
        page = playwright.chromium.launch(executable_path=options.chromium).new_page()
        page.goto(f"{client.url}/?code={client.request('POST', '/sign-in-codes')['code']}")
        print("| Page | Small, ms | Large, ms | Ratio | First opening, small and large, ms |")
        print("|---|---|---|---|---|")
        for tab in TABS:
            first = [opening(page, each[tab]) for each in builds]
            times: tuple[list[float], list[float]] = ([], [])
            for number in range(options.rounds):
                for side in (number % 2, 1 - number % 2):
                    times[side].append(opening(page, builds[side][tab]))
            small, large = map(statistics.median, times)
            figures = f"{small:.0f} | {large:.0f} | {large / small:.2f}"
            print(f"| {tab} | {figures} | {first[0]:,.0f} and {first[1]:,.0f} |", flush=True)
        found = client.request(
            "GET", f"{builds[1]['Overview'].removeprefix(client.url)}/kernels/summary"
        )
        print(f"\n{found['kernels']:,} kernels; load average {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
