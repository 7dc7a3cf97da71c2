"""A driver that is shared, cancelled or tried again leaves each build its compiles, once."""

import pytest
from support.service import eventually, kernel, running_service

MAKEFILE = """\
second.cubin: second.cu first.cubin
\tsleep 3
\tnvcc -cubin -arch=sm_80 -o $@ $<
first.cubin: first.cu
\tnvcc -cubin -arch=sm_80 -o $@ $<
"""
STEPS = {"default/make", "default/make@first.cubin", "default/make@second.cubin"}


def sources():
    return {"Makefile": MAKEFILE, "first.cu": kernel(), "second.cu": kernel()}


def half_done(service, build):
    eventually(lambda: service.get(build)["compiles"]["done"] >= 1)


def assert_whole(service, build):
    ended = service.finish(build)
    assert ended["status"] == "succeeded", ended["problems"]
    assert (ended["compiles"]["total"], ended["compiles"]["done"]) == (2, 2)
    states = {name: step["state"] for name, step in service.steps(build).items()}
    assert states == dict.fromkeys(STEPS, "succeeded")


def test_a_shared_driver_outlives_the_build_that_started_it(service):
    files = sources()
    starter, joiner = service.submit(files), service.submit(files)
    half_done(service, starter)
    service.http.post(f"/builds/{starter['id']}/cancel").raise_for_status()
    assert_whole(service, joiner)
    assert service.get(starter)["status"] == "cancelled"


@pytest.mark.system
def test_a_shared_driver_outlives_a_build_that_starts_over(service):
    makefile = (
        "all:\nifdef STOP\n\tsleep 2; $(MAKE) stop\nelse\n"
        "\tnvcc -arch=sm_80 -ccbin ./slow -cubin k.cu\nendif\nstop:\n\t$(error Use CMake)\n"
    )
    slow = "printf '#!/bin/sh\\nsleep 2; exec g++ \"$$@\"' > slow; chmod +x slow"
    files = {
        "Makefile": f"X := $(shell {slow})\n{makefile}",
        "CMakeLists.txt": "",
        "k.cu": kernel(),
    }
    recipe = {"flags": {"STOP": {"variable": "STOP"}}}
    starter = service.submit(files, recipe=recipe, flags={"STOP": [False, True]})
    joiner = service.submit(files, recipe=recipe)
    assert service.finish(starter)["build_system"] == "cmake"
    assert service.get(joiner, wait=120)["status"] == "succeeded"


@pytest.mark.system
def test_a_driver_whose_worker_died_starts_afresh(tmp_path):
    with running_service(tmp_path, "--no-worker", lease_seconds=4) as service:
        with service.worker() as worker:
            build = service.submit(sources())
            half_done(service, build)
            worker.kill()
        with service.worker():
            assert_whole(service, build)
