"""Random nvcc commands, whose files, streams and status through the shim must be plain nvcc's.

For a long run: COMMANDS=cuda-12.4,cuda-13.2:SEEDS:COUNT pytest -m system THIS_FILE
"""

import json
import os
import random
import re
import uuid

import pytest
from support.service import TOOLCHAIN

from cukiln_worker.roots.root import LOCAL_NVCC

# Runs each command in a folder of its own, and reports what came of it.
RUN = """\
import hashlib, json, os, pathlib, subprocess, sys
report = []
for number, words in enumerate(json.load(open("commands.json"))):
    folder = pathlib.Path(f"run{number}")
    (folder / "kept").mkdir(parents=True)
    ended = subprocess.run([sys.argv[1], *words], cwd=folder, capture_output=True)
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    report.append({
        "status": ended.returncode,
        "stdout": ended.stdout.decode(),
        "stderr": ended.stderr.decode(),
        "files": {
            str(path): [hashlib.sha256(path.read_bytes()).hexdigest(), os.access(path, os.X_OK)]
            for path in files
        },
    })
json.dump(report, open("report.json", "w"))
"""
SHAPES = {
    "empty": "",
    "host": "int host_only() { return 1; }\n",
    "types": "struct Pair { int a; float b; };\nusing Alias = Pair;\n",
    "variables": "__device__ int counter = 3;\n__constant__ float table[2] = {1, 2};\n",
    "templates": "template <class T> __global__ void never(T* p) { *p = T(); }\n",
    "instances": "template <int N> __global__ void set(int* p) { *p = N; }\n"
    "void launch(int* p) { set<1><<<1, 1>>>(p); set<2><<<1, 1>>>(p); }\n",
    "kernel": '#include "value.h"\n__global__ void k(float* p) { *p = VALUE * sinf(*p); }\n',
    "hidden": "namespace { __global__ void k() {} }\nstatic auto go = [] { k<<<1, 1>>>(); };\n",
    "warnings": '#warning "mind this"\n__global__ void k(int* p) { int idle; *p = 1; }\n',
    "bad_include": '#include "nowhere.h"\n',
    "bad_kernel": "__global__ void k() { nonesuch(); }\n",
    "bad_device": "#ifdef __CUDA_ARCH__\nnonesuch x;\n#endif\n",
    "bad_ptx": '__global__ void k() { asm volatile("nonesuch;"); }\n',
}
OPTIONS = [
    *(["-O3"], ["-std=c++17"], ["-g"], ["-G"], ["-lineinfo"], ["--use_fast_math"], ["-w"]),
    *(["--compiler-options", "'-fPIC'"], ["-Xcompiler", "-pipe"], ["-Xcompiler=-Wall,-Wextra"]),
    *(['-DTEXT="a b"'], ["-Xptxas", "-v"], ["--resource-usage"], ["--diag-suppress", "177"]),
    *(["--frandom-seed=7"], ["-lineinfo", "--source-in-ptx"], ["-v"], ["-objtemp"]),
    *(["--split-compile=2"], ["-Xnvlink", "--suppress-stack-size-warning"], ["--threads", "2"]),
    *(["-Xfatbin=-compress-all"], ["-Xfatbin=-compress-level=3"], ["--no-compress"]),
    ["-forward-unknown-to-host-compiler", "-fopenmp", "-Wno-psabi"],
    *(["-MD"], ["-MMD", "-MF", "made.d"], ["-MD", "-MP", "-MT", "a target", "-MF", "made.d"]),
    *(["--keep"], ["--keep", "--keep-dir", "kept"], ["-rdc=true"], ["-optf", "../more.rsp"]),
    *(["--expt-relaxed-constexpr", "--extended-lambda"], ["-maxrregcount", "32"], ["-x", "cu"]),
    *(["-Werror", "all-warnings"], ["--default-stream", "per-thread"], ["-include", "value.h"]),
]
ONE_ARCH = [[], ["-arch=sm_80"], ["-gencode", "arch=compute_90a,code=sm_90a"], ["-arch=native"]]
SEVERAL_ARCHS = [
    ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"],
    ["-arch=compute_80", "-code=sm_80,sm_86"],
    ["-arch=compute_80"],
    ["-gencode=arch=compute_80,code=[sm_80,lto_80]"],
]
ONE_ARCH_OUTPUTS = [["-cubin"], ["-ptx"], ["-optix-ir"], ["-dc", "-dlto"]]
OUTPUTS = [
    *(["-c"], ["-c"], ["-c"], ["-dc"], ["-fatbin"], ["-cuda"], ["-lib"]),
    *(["-shared", "-Xcompiler", "-fPIC"], ["../main.cpp"], ["-c", "../main.cpp"]),
]
FIXED = [
    ["-arch=sm_80", "-c", "../host.cu"],
    ["-arch=sm_80", "--compiler-options", "'-fPIC'", "-c", "../kernel.cu", "-I../include"],
    ["-c", "../main.cpp", "-Xcompiler", "-dumpfullversion"],
    ["-arch=sm_80", "../instances.cu", "../main.cpp", "-o", "program"],
    ["-arch=sm_80", "--keep", "-ptx", "../templates.cu"],
    ["-arch=sm_80", "-cubin", "../bad_kernel.cu"],
    ["-arch=sm_80", "-MD", "--keep", "-c", "../bad_ptx.cu"],
]
_COMPILE_TIME = re.compile(r"Compile time = [\d.]+ ms")
_THREAD_FILE = re.compile(r"-\d+_[0-9a-f]+_std(out|err)")


def random_command(chance):
    output = chance.choice(ONE_ARCH_OUTPUTS + OUTPUTS)
    archs = chance.choice(ONE_ARCH if output in ONE_ARCH_OUTPUTS else ONE_ARCH + SEVERAL_ARCHS * 2)
    options = [word for each in chance.sample(OPTIONS, chance.randint(0, 3)) for word in each]
    named = ["-o", "made.out"] if chance.random() < 0.6 and output != OUTPUTS[-1] else []
    source = f"../{chance.choice(list(SHAPES))}.cu"
    return [*archs, *options, "-I../include", *output, source, *named]


def runs():
    toolchains, seeds, count = os.environ.get("COMMANDS", f"{TOOLCHAIN}:1:20").split(":")
    yield pytest.param(TOOLCHAIN, FIXED, id="fixed")
    for toolchain in toolchains.split(","):
        for seed in range(int(seeds)):
            chance = random.Random(f"{toolchain} {seed}")
            commands = [random_command(chance) for _ in range(int(count))]
            marks = [pytest.mark.system]
            yield pytest.param(toolchain, commands, marks=marks, id=f"{toolchain}-{seed}")


@pytest.mark.parametrize(("toolchain", "commands"), list(runs()))
def test_a_call_through_the_shim_is_plain_nvccs_cold_and_warm(service, toolchain, commands):
    # This name is in the preprocessed text, so nothing that ran before can serve these sources.
    new = f"namespace unseen_{uuid.uuid4().hex} {{}}\n"
    files = {f"{name}.cu": new + text for name, text in SHAPES.items()} | {
        "main.cpp": "int main() {}\n",
        "include/value.h": "#define VALUE 2\n",
        "more.rsp": '-DFROM_FILE="1 + 1" -O2\n',
        "run.py": RUN,
        "commands.json": json.dumps(commands),
    }

    def start(nvcc, **edits):
        recipe = {"command": {"run": ["python3", "run.py", nvcc], "artifacts": ["report.json"]}}
        return service.submit(files | edits, recipe=recipe, archs=[], toolchain=toolchain)

    def report(started):
        build = service.finish(started)
        assert build["status"] == "succeeded", build["problems"]
        text = _COMPILE_TIME.sub("", service.read(build, "default/report.json").decode())
        steps = [step for step in service.steps(build).values() if step["kind"] == "compile"]
        results = json.loads(text)
        for command, result in zip(commands, results, strict=True):
            if {"-v", "--threads"} <= set(command):
                # Plain nvcc itself lists these steps in any order, with an address in their names.
                result["stderr"] = sorted(_THREAD_FILE.sub("", result["stderr"]).splitlines())
        return results, steps

    def check(started):
        results, steps = report(started)
        differing = [
            (command, {key: (got[key], plain[key]) for key in got if got[key] != plain[key]})
            for command, got, plain in zip(commands, results, expected, strict=True)
            if got != plain
        ]
        assert differing == []
        assert len(steps) == len(commands)
        assert [step for step in steps if step["plain"] or step["replay_fault"]] == []
        return [step for step in steps if step["state"] == "succeeded"]

    in_place, cold = start(LOCAL_NVCC), start("nvcc")
    expected, _ = report(in_place)
    assert {bool(each["status"]) for each in expected} == {True, False}
    check(cold)
    assert {step["reuse"] for step in check(start("nvcc", README="new"))} == {"compile"}
    # A comment at each source's top only moves its lines, so the step cache serves some.
    commented = {name: f"// More.\n{text}" for name, text in files.items() if name.endswith(".cu")}
    in_place, warm = start(LOCAL_NVCC, **commented), start("nvcc", **commented)
    expected, _ = report(in_place)
    assert "steps" in {step["reuse"] for step in check(warm)}
