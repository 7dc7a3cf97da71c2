"""The service under a crowd, with a long history, and with a huge artifact."""

import argparse
import hashlib
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from sqlalchemy import insert, select

from benchmarks.load_service import TIMEOUT_SECONDS, Served, require, served
from cukiln.core.digest import digest_of
from cukiln.store.database import Database
from cukiln.store.tables import metadata
from cukiln.store.tables.builds import builds

CROWD = 100
ROUNDS = 100
READS = (
    "/api/v1/builds?limit=50",
    "/api/v1/builds?limit=50&status=succeeded",
    "/api/v1/builds/{id}",
    "/api/v1/builds/{id}/artifacts",
    "/api/v1/builds/{id}/steps",
    "/builds",
    "/metrics",
)


def kernel(number: int) -> dict[str, str]:
    return {"k.cu": f'extern "C" __global__ void marked_{number}_(int* x) {{ *x = {number}; }}\n'}


def crowd(compiling: int) -> None:
    """The worker starts only when every build is accepted and every stream is open."""
    together, listening = threading.Barrier(CROWD), threading.Barrier(CROWD + 1)

    def one(number: int) -> str:
        together.wait()
        script = None if number < compiling else f"echo marked_{number}_ >made"
        at = f"/builds/{service.submit(kernel(number), script)['id']}"
        events = []
        with service.http.stream("GET", f"{at}/events") as stream:
            listening.wait(TIMEOUT_SECONDS)
            for line in stream.iter_lines():
                if line.startswith("data:"):
                    events.append(json.loads(line.removeprefix("data:")))
        require(events[-1]["status"] == "succeeded", f"{at} ended as {events[-1]}")
        heard = sorted(event["name"] for event in events if "state" in event)
        ran = sorted(step["name"] for step in service.http.get(f"{at}/steps").json()["items"])
        require(heard == ran, f"{at} ran {ran}, and its stream told of {heard}")
        (artifact,) = service.http.get(f"{at}/artifacts").json()["items"]
        content = service.http.get(f"{at}/artifacts/{artifact['path']}").content
        require(f"marked_{number}_".encode() in content, f"{at} has another build's artifact")
        return at

    with served() as service, ThreadPoolExecutor(CROWD) as pool:
        followers = [pool.submit(one, number) for number in range(CROWD)]
        listening.wait(TIMEOUT_SECONDS)
        with service.worker():
            ended = {follower.result() for follower in followers}
    print(f"{len(ended)} of {CROWD} builds gave every event once, and their own artifact.")


def store_copies(service: Served, total: int) -> str:
    """One real build, and copies of its rows in every table that has any."""
    with service.worker():
        build_id: str = service.submit(kernel(0), wait=TIMEOUT_SECONDS)["id"]
    # A kernel report is made when it is first read.
    service.http.get(f"/builds/{build_id}/kernels").raise_for_status()
    with Database(service.home / "cukiln.db").write() as connection:
        real = connection.execute(select(builds)).one()._asdict()
        numbers = range(real["seq"] + 1, real["seq"] + total)
        copies = [real | {"seq": n, "id": digest_of(b"%d" % n)[:10]} for n in numbers]
        connection.execute(insert(builds), copies)
        for table in metadata.sorted_tables:
            if "build" in table.c and table.c.build.primary_key:
                for row in connection.execute(select(table)).all():
                    rows = [row._asdict() | {"build": n} for n in numbers]
                    connection.execute(insert(table), rows)
    return build_id


def history() -> None:
    print("| Read | 100 builds, ms | 10,000 builds, ms | Ratio |\n|---|---|---|---|")
    with served() as short, served() as long:
        ids = {short: store_copies(short, 100), long: store_copies(long, 10_000)}
        for path in READS:
            times: dict[Served, list[float]] = {short: [], long: []}
            for turn in range(ROUNDS):
                for service in (short, long) if turn % 2 else (long, short):
                    began = time.perf_counter()
                    service.http.get(service.url + path.format(id=ids[service])).raise_for_status()
                    times[service].append((time.perf_counter() - began) * 1000)
            few, many = (statistics.median(times[service]) for service in (short, long))
            print(f"| `{path}` | {few:.1f} | {many:.1f} | {many / few:.2f} |", flush=True)


def peak_mib(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024


def huge_artifact() -> None:
    print("| Artifact | API, MiB | Worker, MiB | `cukiln get`, MiB |\n|---|---|---|---|")
    with served() as service, service.worker() as worker:
        env = service.env | {"CUKILN_URL": service.url}
        env["CUKILN_TOKEN"] = env["CUKILN_ADMIN_TOKEN"]
        for mib in (16, 1024):
            script = f"head -c {mib}M /dev/urandom >made"
            at = service.submit({"empty": ""}, script, wait=TIMEOUT_SECONDS)["id"]
            out = service.home / f"out-{mib}"
            get = [sys.executable, "-m", "cukiln", "get", at, "--out", str(out)]
            with subprocess.Popen(get, env=env, stdout=subprocess.DEVNULL) as command:
                # Not getrusage, whose figure begins at the size of the process that forked.
                client = 0
                while command.poll() is None:
                    with suppress(OSError, IndexError):
                        client = peak_mib(command.pid)
                    time.sleep(0.01)
            (listed,) = service.http.get(f"/builds/{at}/artifacts").json()["items"]
            with (out / listed["path"]).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            require((digest, mib << 20) == (listed["sha256"], listed["size"]), "it was changed")
            with service.http.stream("GET", f"/builds/{at}/bundle") as bundle:
                require(sum(map(len, bundle.iter_raw())) > mib << 20, "the bundle is short")
            peaks = peak_mib(service.api.pid), peak_mib(worker.pid), client
            print(f"| {mib:,} MiB | {' | '.join(map(str, peaks))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["crowd", "history", "artifact"])
    parser.add_argument(
        "--compiling", type=int, default=CROWD, help="how many of the crowd run nvcc, not a script"
    )
    given = parser.parse_args()
    parts = {"crowd": lambda: crowd(given.compiling), "history": history, "artifact": huge_artifact}
    for name in [given.only] if given.only else parts:
        parts[name]()
        print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n", flush=True)


if __name__ == "__main__":
    main()
