"""A call through the shim must come to what the same call does in place.

For a long run: SURROUNDINGS=SEEDS:COUNT pytest -m system THIS_FILE -k random
"""

import json
import os
import random
import uuid

import pytest
from stages.drivers.surroundings import PARTS, RUN, SOURCE, parts_of, random_choice, script_of
from support.service import kernel

from cukiln_worker.roots.root import LOCAL_NVCC

SEEDS, COUNT = map(int, os.environ.get("SURROUNDINGS", "1:8").split(":"))
KNOWN_FAULTS = [
    {"header-place": "temp", "search": "cpath"},
    {"header-name": "gpu", "wrapper": "on-the-path"},
    {"variable": "in-a-macro", "output": "linked-folder", "kind": "cubin"},
    {"folder": "linked", "kind": "debug"},
    {"output": "linked-to-out"},
    {"folder": "as-bazel", "kind": "lines"},
]


def compiles(service, build):
    return [step for step in service.steps(build).values() if step["kind"] == "compile"]


def shell(script, **more):
    return {"command": {"run": ["sh", "-ec", script], "artifacts": ["*.ptx"]}, **more}


def check(service, choices):
    files = {
        "k.in": f"namespace unseen_{uuid.uuid4().hex} {{}}\n{SOURCE}",
        "run.py": RUN,
        "scripts.json": json.dumps(list(map(script_of, choices))),
    }
    for number in "01":
        builds = []
        for nvcc in (LOCAL_NVCC, "nvcc"):
            command = {"run": ["python3", "run.py", nvcc, number], "artifacts": ["report.json"]}
            builds.append(service.submit(files, recipe={"command": command}, archs=[]))
        builds = list(map(service.finish, builds))
        assert [build["status"] for build in builds] == ["succeeded"] * 2, builds
        expected, found = (json.loads(service.read(b, "default/report.json")) for b in builds)
        differing = [
            (
                choice,
                {k: (got.get(k), right.get(k)) for k in got | right if got.get(k) != right.get(k)},
            )
            for choice, got, right in zip(choices, found, expected, strict=True)
            if got != right
        ]
        assert differing == []
        assert sum(each["status"] == 0 for each in expected) > len(choices) / 3
        # Running all in place would be right too, but it would cache nothing.
        steps = compiles(service, builds[1])
        travelled = {int(step["folder"].split("/")[2][1:]) for step in steps}
        assert len(steps) == len(travelled)
        for place, choice in enumerate(choices):
            assert place in travelled or not all(p.travels for p in parts_of(choice)), choice
        assert [step for step in steps if step["replay_fault"]] == []


def test_calls_that_once_went_wrong(service):
    check(service, KNOWN_FAULTS)


@pytest.mark.system
def test_each_part_alone(service):
    check(service, [{name: key} for name, parts in PARTS.items() for key in list(parts)[1:]])


@pytest.mark.system
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_surroundings(each_executor, seed):
    chance = random.Random(f"surroundings {seed}")
    check(each_executor, [random_choice(chance) for _ in range(COUNT)])


def test_a_run_that_did_not_count_leaves_only_a_line_in_the_drivers_log(service):
    script = (
        "mkdir /tmp/made; echo 2222 | tee /tmp/made/v.gpu > v.gpu\n"
        "nvcc -arch=sm_80 -ptx -I/tmp/made a.cu; nvcc -arch=sm_80 -ptx -I. b.cu\n"
    )
    body = "*(int*)out =\n#include <v.gpu>\n;"
    build = service.build({"a.cu": kernel(body), "b.cu": kernel(body)}, recipe=shell(script))
    assert [(s["source"], s["state"]) for s in compiles(service, build)] == [("b.cu", "succeeded")]
    assert build["compiles"] == {"total": 1, "done": 1, "reused": 0}
    log = service.log(build)
    assert "the compile of a.cu runs in place, as it looked for /tmp/made." in log
    assert "the compile of b.cu runs again, as it asked for v.gpu." in log
    assert "No such file" not in log


@pytest.mark.system
def test_a_pipe_among_the_builds_files_is_read_in_place(service):
    script = (
        "mkfifo v.h; while sleep 0.1; do echo '#define V 2222' > v.h; done &\n"
        "nvcc -arch=sm_80 -ptx -Idefaults k.cu; kill $!"
    )
    source = '#include "v.h"\n' + kernel("*(int*)out = V;")
    files = {"k.cu": source, "defaults/v.h": "#define V 1111"}
    build = service.build(files, recipe=shell(script))
    assert b"2222" in service.read(build, "default/k.ptx")


@pytest.mark.system
@pytest.mark.parametrize(("version", "value"), [(1, b"1111"), (2, b"2222")])
def test_the_first_sandbox_keeps_its_own_bytes(service, version, value):
    script = "echo 2222 > /tmp/v.h; CPATH=/tmp:defaults nvcc -arch=sm_80 -ptx k.cu"
    files = {"k.cu": kernel("*(int*)out =\n#include <v.h>\n;"), "defaults/v.h": "1111"}
    build = service.build(files, recipe=shell(script, sandbox=version))
    assert value in service.read(build, "default/k.ptx")


@pytest.mark.system
@pytest.mark.parametrize(("date", "value"), [("@1800000001", b"2222"), ("@1800000000", b"1111")])
def test_twin_headers_that_the_build_made_are_parted_as_in_place(service, date, value):
    script = f"cp once a.h; cp once b.h; touch -d @1800000000 a.h; touch -d {date} b.h\n"
    body = '*(int*)out = 0\n#include "a.h"\n#include "b.h"\n;'
    files = {"once": "#pragma once\n+ 1111\n", "k.cu": kernel(body)}
    build = service.build(files, recipe=shell(script + "nvcc -arch=sm_80 -ptx k.cu"))
    assert value in service.read(build, "default/k.ptx")
    assert (len(compiles(service, build)), build["problems"]) == (1, [])


@pytest.mark.system
def test_a_cached_phase_does_not_hide_what_it_would_have_looked_at(service):
    script = (
        "echo text > /tmp/ccconfig.h; for n in a b; do nvcc -lineinfo -cubin k.cu -o $n.ptx; done"
    )
    build = service.build(
        {"k.cu": '#line 1 "/tmp/ccconfig.h"\n' + kernel()}, recipe=shell(script), archs=[]
    )
    assert compiles(service, build) == []
    assert len(set(service.hashes(build).values())) == 1


@pytest.mark.system
def test_an_archive_runs_once_and_takes_no_other_variables(service):
    script = "export UNREAD=1; nvcc -lib k.cu -o k.a; nvcc k.cu main.c -o app; nvcc -ptx k.cu"
    build = service.build(
        {"k.cu": kernel(), "main.c": "int main() {}"}, recipe=shell(script), archs=[]
    )
    assert ["UNREAD" in step["environment"] for step in compiles(service, build)] == [False] * 3
    assert "cukiln: the compile" not in service.log(build)
