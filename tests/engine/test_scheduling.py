import uuid

import pytest
from support.service import eventually, kernel, running_service

# Each variant's generator holds that many MiB for a moment.
HOLD = """
import os, time
held = b"x" * (int(os.environ["MB"]) << 20)
time.sleep(1.5)
open("made", "w")
"""


def holding(sizes, source_name):
    generator = {"run": ["python3", "-c", HOLD, str(uuid.uuid4())], "outputs": "made"}
    return {
        "source": {"files": {"k.cu": kernel()}, "name": source_name},
        "recipe": {"flags": {"MB": {"env": "MB"}}, "generate": {"g": generator}},
        "flags": {"MB": sizes},
    }


def in_order(service, build, kind):
    steps = [step for step in service.steps(build).values() if step["kind"] == kind]
    return sorted(steps, key=lambda step: step["started_at"])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("home"), worker_memory_mb=1100) as service:
        yield service


@pytest.mark.system
def test_a_unit_killed_for_memory_is_retried_alone_and_then_admitted_by_its_peak(small):
    for _ in range(2):
        first, second = in_order(small, small.build(**holding([700, 701], "pair")), "generate")
        assert first["finished_at"] <= second["started_at"]
        assert min(first["peak_memory"], second["peak_memory"]) > 700 << 20


@pytest.mark.system
def test_a_unit_too_large_for_the_worker_is_out_of_memory_with_file_and_arch(tmp_path):
    with running_service(tmp_path, worker_memory_mb=30) as service:
        build = service.submit({"k.cu": kernel()}, archs=["80", "86"], wait=300)
    (problem,) = build["problems"]
    assert problem["code"] == "out-of-memory"
    assert "k.cu failed for sm_80, sm_86" in problem["message"]


@pytest.mark.system
def test_the_longest_goes_first_and_a_small_build_is_not_stuck_behind_a_large_one(service):
    def sources():
        slow = "#include <cuda_bf16.h>\n#include <random>\n" + kernel()
        return {
            "files": {"m.cu": slow} | {f"{name}.cu": kernel() for name in "abcdwxyz"},
            "name": "many",
        }

    large = service.submit(source=sources())
    eventually(lambda: service.get(large)["status"] == "running")
    (quick,) = in_order(service, service.build({"k.cu": kernel()}), "compile")
    assert (
        quick["started_at"] < in_order(service, service.finish(large), "compile")[-1]["started_at"]
    )
    assert in_order(service, large, "compile")[0]["source"] == "a.cu"
    assert in_order(service, service.build(source=sources()), "compile")[0]["source"] == "m.cu"
