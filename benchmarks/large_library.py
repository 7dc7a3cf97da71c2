"""How far the API's resident memory rises while four people look at a 500 MB library.

`python -m benchmarks.large_library --old PATH`, where PATH is a checkout of release 0.1.0.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

VIEWERS = 4
_MB = 1_000_000
_START_SECONDS = 120
_SOURCE = """
template <int N> __global__ void k00000(float* p) {
  float x = *p;
#pragma unroll
  for (int i = 0; i < 1500; ++i) x = x * x + (i + N);
  *p = x;
}
void (*kernels[])(float*) = {k00000<0>, k00000<1>, k00000<2>, k00000<3>};
"""
# Each copy's kernels get names of their own, as those of a real library have.
_COPY_FATBIN = """
fatbin = open("k.fatbin", "rb").read()
with open("copies", "wb") as copies:
    for n in range(500_000_000 // len(fatbin)):
        copies.write(fatbin.replace(b"k00000", b"k%05d" % n))
"""
SCRIPTS = {
    "zeros appended": """
        nvcc -arch=sm_80 -Xcompiler=-fPIC -c k.cu
        gcc -shared k.o -o libk.so
        head -c 500000000 /dev/zero >> libk.so""",
    "all fatbins": """
        nvcc -gencode=arch=compute_80,code=sm_80 -fatbin k.cu
        python3 copy_fatbin.py
        printf '.section .nv_fatbin,"a"\\n.incbin "copies"\\n' > copies.s
        gcc -shared copies.s -o libk.so""",
}
VIEWS = {
    "Page": "/builds/{id}/artifacts/{path}",
    "Page again": "/builds/{id}/artifacts/{path}",
    "runs-on": "/api/v1/builds/{id}/runs-on/{path}?gpu=9.0",
    "Kernel report": "/api/v1/builds/{id}/kernels/summary",
}


@contextmanager
def serving(checkout: Path, home: Path) -> Iterator[tuple[httpx.Client, int]]:
    """Gives a client, and the id of the API's process."""
    token = secrets.token_hex(16)
    env = {k: v for k, v in os.environ.items() if k == "CUKILN_CACHE" or "CUKILN_" not in k}
    env |= {"CUKILN_HOME": str(home), "CUKILN_ADMIN_TOKEN": token, "CUKILN_LOG_LEVEL": "warning"}
    env["PYTHONPATH"] = f"{checkout}/service:{checkout}/workers"
    command = [sys.executable, "-m", "cukiln", "serve", "--port", "0"]
    with subprocess.Popen(command, env=env) as server:
        try:
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=_address(home), headers=headers, timeout=900) as client:
                yield client, server.pid
        finally:
            server.terminate()


def _address(home: Path) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError, ValueError, httpx.HTTPError):
            url = str(json.loads((home / "service.json").read_text())["url"])
            httpx.get(f"{url}/healthz").raise_for_status()
            return url
        time.sleep(0.1)
    raise SystemExit("The service did not start.")


def _memory(pid: int, field: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024


def measure(client: httpx.Client, pid: int, script: str) -> Iterator[str]:
    """The memory when idle, then for each view the peak above that, and the time."""
    recipe = f'[command]\nrun = {json.dumps(["sh", "-ec", script])}\nartifacts = ["libk.so"]\n'
    files = {"k.cu": _SOURCE, "copy_fatbin.py": _COPY_FATBIN, "cukiln.toml": recipe}
    asked = {"source": {"files": files}, "toolchain": "cuda-13.0"}
    build = client.post("/api/v1/builds?wait=800", json=asked).raise_for_status().json()
    if build["status"] != "succeeded":
        raise SystemExit(f"The library was not built: {build['problems']}")
    path = client.get(f"/api/v1/builds/{build['id']}/artifacts").json()["items"][0]["path"]
    client.get("/builds").raise_for_status()
    idle = _memory(pid, "VmRSS")
    yield f"{idle / _MB:,.0f} MB"
    for view in VIEWS.values():
        # This resets the kernel's record of the peak.
        Path(f"/proc/{pid}/clear_refs").write_text("5")
        started = time.perf_counter()
        with ThreadPoolExecutor(VIEWERS) as pool:
            for answer in pool.map(client.get, [view.format(id=build["id"], path=path)] * VIEWERS):
                if not answer.is_success:
                    raise SystemExit(answer.text)
        seconds = time.perf_counter() - started
        yield f"+{(_memory(pid, 'VmHWM') - idle) / _MB:,.0f} MB, {seconds:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, help="a checkout of release 0.1.0")
    old = parser.parse_args().old
    checkouts = ({"0.1.0": old.resolve()} if old else {}) | {"today": Path(__file__).parents[1]}
    print(f"| Library | Release | Idle | {' | '.join(VIEWS)} |\n{'|---' * (3 + len(VIEWS))}|")
    for library, script in SCRIPTS.items():
        for release, checkout in checkouts.items():
            with tempfile.TemporaryDirectory() as home, serving(checkout, Path(home)) as api:
                figures = " | ".join(measure(*api, script))
            print(f"| {library} | {release} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
