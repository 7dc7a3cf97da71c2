"""Builds on a farm of real processes, while faults strike it, a few at a time.

FAULTS=200 FAULT_SEED=7 runs more of them; FAULTS_AT_ONCE and FAULT_LEASE (seconds) vary them.
"""

import hashlib
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import psutil
import pytest
from support.farm import running_farm
from support.faults import FAULTS, collect, damage_blob, flush_redis, kill_worker
from support.service import TOOLCHAIN, eventually

COUNT = int(os.environ.get("FAULTS", len(FAULTS)))
SEED = int(os.environ.get("FAULT_SEED", 1))
LEASE_SECONDS = float(os.environ.get("FAULT_LEASE", 4))
AT_ONCE = int(os.environ.get("FAULTS_AT_ONCE", 3))
RESTART_SECONDS = 30
VALUES = (1, 2)

pytestmark = [pytest.mark.system, pytest.mark.timeout(900 + 30 * COUNT)]


def request(name, value, seconds=2):
    """Only a comment holds the name, so the bytes depend on the value alone."""
    source = f'/* {name} */ extern "C" __global__ void k(int* out) {{ *out = {value}; }}'
    script = f"echo making {name}; sleep {seconds}; cp k.in k.cu"
    recipe = {
        "generate": {"g": {"run": ["sh", "-c", script], "inputs": ["k.in"], "outputs": ["k.cu"]}},
        "kernels": {"k": {"sources": ["k.cu"]}},
    }
    files = {"k.in": source + "\n"}
    return {"source": {"files": files}, "recipe": recipe, "archs": ["80"], "toolchain": TOOLCHAIN}


def accept(farm, key, body):
    """As a client does: it asks again, with the same key, until it is answered."""
    http = farm.service.http

    def post():
        answer = http.post("/builds", json=body, headers={"Idempotency-Key": key})
        assert answer.status_code in (202, 503) or "unknown-source" in answer.text, answer.text
        return answer.is_success and answer.json()

    build = farm.until(post)
    farm.until(lambda: http.put(f"/builds/{build['id']}/pin").is_success)
    return build


def outcome(farm, build):
    """The hash of its one artifact, or the codes of its errors."""
    service = farm.service
    ended = farm.until(lambda: (now := service.get(build, wait=2))["finished_at"] and now)
    found = {problem["code"] for problem in ended["problems"] if problem["severity"] == "error"}
    if ended["status"] == "succeeded":
        ((path, digest),) = service.hashes(ended).items()
        answer = service.http.get(f"/builds/{build['id']}/artifacts/{path}")
        found = digest if answer.is_success else {answer.json()["code"]}
        assert not answer.is_success or hashlib.sha256(answer.content).hexdigest() == digest
    else:
        assert ended["status"] == "error", (ended["problems"], service.log(ended))
    service.http.delete(f"/builds/{build['id']}/pin")
    return found


def strike(farm, fault, random):
    time.sleep(random.uniform(0, 2.5))
    fault(farm, random)


def one_round(farm, name, faults, random, right):
    values = {f"{name}-{letter}": random.choice(VALUES) for letter in "ab"}
    (first, body), (second, later) = ((key, request(key, value)) for key, value in values.items())
    began, builds = time.time(), {first: accept(farm, first, body)}
    farm.until(lambda: farm.service.get(builds[first])["status"] != "queued")
    with ThreadPoolExecutor(AT_ONCE + 1) as pool:
        strikes = [pool.submit(strike, farm, fault, Random(random.random())) for fault in faults]
        time.sleep(random.uniform(0, 2.5))
        accepted = pool.submit(accept, farm, second, later)
        try:
            for each in strikes:
                each.result()
        finally:
            farm.revive(*farm.machines)
        builds[second] = accepted.result()
    errors = 0
    for key, build in builds.items():
        found = outcome(farm, build)
        if damage_blob in faults and found == {"blob-lost"}:
            errors += 1
            found = outcome(farm, accept(farm, f"{key}-again", request(key, values[key])))
        assert found == right[values[key]]

    events = "SELECT at, id, was, now, action FROM witnessed WHERE noun = 'run' AND at > %s"
    runs = farm.sql(f"{events} ORDER BY at", began)
    assert not [run for run in runs if run[2] == "finished"]
    finished = Counter(action for *_, now, action in runs if now == "finished")
    assert damage_blob in faults or set(finished.values()) == {1}
    if faults.count(kill_worker) == 1 and {*faults} <= {kill_worker, flush_redis, collect}:
        assert max(_gaps(runs), default=0) < RESTART_SECONDS
    return errors


def _gaps(runs):
    """From each claim of a run to the next: more than from its worker's death to its restart."""
    claimed = {}
    for at, run, _was, now, _action in runs:
        if now == "leased":
            yield at - claimed.get(run, at)
            claimed[run] = at


def test_each_build_ends_once_with_the_right_bytes_or_a_clear_error(
    tmp_path, postgres, seaweed, redis_server
):
    random, name = Random(SEED), f"fault-{os.getpid()}"
    faults = [*FAULTS, *random.choices(FAULTS, k=COUNT)][:COUNT]
    with running_farm(tmp_path, postgres, seaweed, redis_server, LEASE_SECONDS) as farm:
        calm = {value: accept(farm, f"calm-{value}", request(name, value, 0)) for value in VALUES}
        right = {value: outcome(farm, build) for value, build in calm.items()}
        assert len({*right.values()}) == len(VALUES)
        errors = 0
        for start in range(0, COUNT, AT_ONCE):
            some = faults[start : start + AT_ONCE]
            print(start, *(fault.__name__ for fault in some), flush=True)
            errors += one_round(farm, f"{name}-{start}", some, random, right)

        endings = farm.sql("SELECT count(*) FROM witnessed WHERE noun = 'build' GROUP BY id")
        assert endings == [(1,)] * (len(VALUES) + 2 * len(range(0, COUNT, AT_ONCE)) + errors)
        print(f"{COUNT} faults, {len(endings)} builds, {errors} of them lost a blob")
        for worker in farm.workers:
            worker.process.terminate()
        for worker in farm.workers:
            assert worker.process.wait(60) == 0
            assert not list((worker.home / "work").iterdir())

        def leftovers():
            commands = (each.info["cmdline"] or () for each in psutil.process_iter(["cmdline"]))
            return [c for c in commands if any(f"{name}-" in w or f"{tmp_path}/" in w for w in c)]

        eventually(lambda: not leftovers(), 30)
