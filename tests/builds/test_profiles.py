import json
import uuid

import psutil
import pytest
from cli.commandline import Shell
from support.service import kernel, running_service

from cukiln.cli import finishing
from cukiln.client import Client

system = pytest.mark.system
PHASES = ("preprocess", "cicc", "ptxas", "host")
RULES = """
app: a.o b.o host.o
\tg++ -r a.o b.o host.o -o app
%.o: %.cu made.h
\tnvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=sm_90a -c $< -o $@
host.o: host.cpp made.h
\tg++ -c host.cpp -o host.o
made.h:
\tsleep 1; echo > made.h
"""


def project():
    unique = f"int n{uuid.uuid4().hex};"
    return {
        "Makefile": RULES,
        "a.cu": '#include "all.h"\n#include "one.h"\n' + kernel("*out = twice<3>(*out);"),
        "b.cu": '#include "all.h"\n' + kernel(),
        "host.cpp": f'#include "all.h"\n#include <regex>\n{unique}',
        "all.h": "#pragma once\n",
        "one.h": "template <int N> __device__ float twice(float x) { return N * x; }\n",
        "unread.h": "",
    }


def profile(service, build, part="", **params):
    path = f"/builds/{build['id']}/profile{part}"
    return service.http.get(path, params=params).raise_for_status().json()


def cpu_of_sandboxes(service):
    """As the kernel has added it to the processes that waited for them."""
    workers = psutil.Process(service.process.pid).children(recursive=True)
    return sum(sum(each.cpu_times()[2:4]) for each in workers)


def test_a_recipes_build_has_each_arch_variant_and_header(service, tmp_path):
    files = {"k.cu": '#include "k.h"\n' + kernel(), "k.h": ""}
    asked = {"archs": ["80", "90a"], "flags": {"WIDE": [True, False]}}
    build = service.build(files, **asked)
    shell = Shell(tmp_path, service.env)
    found = shell.json("profile", build["id"], "--top", 20, "--trace", "t.json")
    assert {cost["name"] for cost in found["archs"]} == {"sm_80", "sm_90a", ""}
    assert {cost["name"] for cost in found["variants"]} == {"wide", "default"}
    for costs in (found["archs"], found["variants"], found["slowest"]):
        for part in ("total", *PHASES):
            summed = sum(each["cpu"][part] for each in costs)
            assert summed == pytest.approx(found["cpu"][part], abs=0.02)
    assert all(found["cpu"][phase] > 0 for phase in PHASES[:3])
    assert [header["path"] for header in found["headers"]["items"]] == ["k.h"]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert {e["args"]["step"] for e in events if e["ph"] == "X"} == service.steps(build).keys()

    again = service.build(files, **asked)
    assert profile(service, again)["cpu"] is None
    assert profile(service, again, "/headers") == found["headers"]
    assert "0 units ran" in shell.run("profile", again["id"]).stdout


@system
def test_a_headers_cost_stays_when_the_phase_cache_serves_its_compiles(service):
    recipe = '[kernels.k]\nsources = ["k.cu"]\noutputs = ["cubin", "archive"]\n'
    files = {"k.cu": '#include "k.h"\n' + kernel(), "k.h": "", "cukiln.toml": recipe}
    first, edited = service.build(files), service.build(files | {"k.h": "// a comment"})
    ran, served = profile(service, first)["cpu"], profile(service, edited)["cpu"]
    assert served["cicc"] == 0
    assert profile(service, first, "/headers")["cpu_seconds"] <= ran["total"]
    spared = profile(service, edited, "/headers")["cpu_seconds"] - served["total"]
    assert spared > 0.8 * ran["cicc"]


@system
def test_configure_and_a_compile_that_cannot_leave_its_sandbox_are_accounted_for(service):
    lists = (
        "cmake_minimum_required(VERSION 3.24)\nproject(p CUDA)\nadd_custom_target(k ALL COMMAND "
        "nvcc -arch=sm_80 -c /src/k.cu -o /tmp/k.o COMMAND cp /tmp/k.o k.o)\n"
    )
    build = service.build({"CMakeLists.txt": f"{lists}# {uuid.uuid4()}", "k.cu": kernel()})
    found = profile(service, build)
    (configure,) = (each["cpu"] for each in found["slowest"] if each["kind"] == "configure")
    (own,) = (each["cpu"] for each in found["archs"] if each["name"] == "sm_80")
    assert configure["cicc"] > 0
    assert configure["cicc"] + own["cicc"] == pytest.approx(found["cpu"]["cicc"], abs=0.01)
    assert found["untimed"] == profile(service, build, "/headers")["unknown"] == 1


@system
@pytest.mark.parametrize("no_cache", [False, True])
def test_the_parts_add_up_to_what_the_kernel_counted(tmp_path, no_cache):
    with running_service(tmp_path, executor="bubblewrap") as own:
        own.build({"Makefile": "all:\n\tnvcc -arch=sm_80 -c k.cu\n", "k.cu": kernel()})
        before = cpu_of_sandboxes(own)
        build = own.build(project(), no_cache=no_cache)
        counted, found = cpu_of_sandboxes(own) - before, profile(own, build)
        headers = profile(own, build, "/headers")
    assert found["cpu"]["total"] == pytest.approx(counted, rel=0.1)
    assert sum(found["cpu"][phase] for phase in PHASES) > 0.75 * counted
    units = {each["source"]: each["cpu"] for each in found["slowest"]}
    assert all(units["a.cu"][phase] > 0 for phase in PHASES)
    assert units["host.cpp"]["host"] == units["host.cpp"]["total"] > 0

    first, *_, link = (
        each for each in found["critical_path"] if each["seconds"] > 0.9 or each["kind"] != "tool"
    )
    assert (first["kind"], link["name"]) == ("tool", "default/make@app")
    assert [each["kind"] for each in found["critical_path"] if "compile" in each["kind"]] in (
        ["compile"],
        ["host-compile"],
    )
    assert found["slots"]["count"] == 2
    assert first["name"] in [lull["running"] for lull in found["slots"]["lulls"]]
    assert found["memory"]["peak"] >= found["memory"]["largest"]["peak_memory"] > 1 << 20
    costs = [(each["path"], each["compiles"]) for each in headers["items"]]
    assert (costs, headers["unknown"]) == (
        ([], 3) if no_cache else ([("all.h", 3), ("one.h", 1)], 0)
    )


@system
def test_an_edit_shows_what_ran_and_nvcc_traces_one_unit(service, tmp_path, capsys, monkeypatch):
    files, shell = project(), Shell(tmp_path, service.env)
    service.build(files)
    build = service.build(files | {"b.cu": kernel()})
    found = profile(service, build)
    assert [each["source"] for each in found["slowest"] if each["source"]] == ["b.cu"]
    assert found["reused"] == 2
    costs = {
        each["path"]: each["compiles"] for each in profile(service, build, "/headers")["items"]
    }
    assert costs == {"all.h": 2, "one.h": 1}

    traced = shell.json("profile", build["id"], "--unit", "a.cu", "--trace", "nvcc.json")
    assert traced["step"] == "default/make@a.o"
    assert any(each["name"].endswith("/cuda_runtime.h") for each in traced["headers"])
    assert traced["templates"]
    assert any(each["name"].startswith("k_") for each in traced["functions"])
    assert b'"twice [' in (tmp_path / "nvcc.json").read_bytes()
    assert "By template:" in shell.run("profile", build["id"], "--unit", "a.cu").stdout
    refused = shell.run("profile", build["id"], "--unit", "default/make", status=2)
    assert "not a compile of device code" in refused.stderr

    with Client(service.url, service.token) as client:
        for seconds, is_named in ((3600, False), (0, True)):
            monkeypatch.setattr(finishing, "LONG_BUILD_SECONDS", seconds)
            with pytest.raises(finishing.typer.Exit):
                finishing.finish(
                    client, client.build(build["id"]), out=None, force=False, as_json=False
                )
            assert ("b.cu (" in capsys.readouterr().out.partition("Slowest: ")[2]) == is_named
