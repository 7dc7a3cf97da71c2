"""A call of gcc through the cache must come to what gcc alone does.

For a long run: EDITS=SEEDS:ROUNDS pytest -m system THIS_FOLDER -k random
"""

import json
import os
import random
import uuid

import pytest
from stages.drivers.edits.host_cases import CASES, FLAGS, RUN
from support.service import kernel

SEEDS, ROUNDS = map(int, os.environ.get("EDITS", "1:3").split(":"))
# To the watcher, a compiler with this variable is part of a call that it has already handed over.
UNWATCHED = {"CUKILN_TRACE": ""}


def command(*run, artifacts=("*.o",), **more):
    return {"recipe": {"command": {"run": run, "artifacts": artifacts, **more}}, "archs": []}


def host_steps(service, build):
    return [step for step in service.steps(build).values() if step["kind"].startswith("host-")]


def check(service, flags, rounds):
    """Each round names a state for each case."""
    home, seen = f"p{uuid.uuid4().hex}", set()
    scripts = {f"{home}/{name}": f"F='{flags[name]}'\n{CASES[name].script}" for name in flags}
    for number, states in enumerate(rounds):
        files = {"run.py": f"{RUN}# {number}\n", "scripts.json": json.dumps(scripts)}
        for name, state in states.items():
            own = CASES[name].files | CASES[name].states[state]
            files |= {f"{home}/{name}/{path}": text for path, text in own.items()}
        builds = [
            service.submit(
                files, **command("python3", "run.py", artifacts=["report.json"], env=env)
            )
            for env in (UNWATCHED, {})
        ]
        plain, cached = builds = list(map(service.finish, builds))
        assert [build["status"] for build in builds] == ["succeeded"] * 2, builds
        expected, found = (json.loads(service.read(b, "default/report.json")) for b in builds)
        for name in scripts:
            assert found[name] == expected[name], (name, scripts[name], number)
        assert sum(each["status"] != 0 for each in expected.values()) <= 2, expected
        assert (plain["host_compiles"]["total"], host_steps(service, plain)) == (0, [])
        # Running all anew would be right too.
        ran = {step["folder"].split("/")[3]: step["why"] for step in host_steps(service, cached)}
        again = [name for name in flags if CASES[name].is_cached and (name, states[name]) in seen]
        assert {name: ran[name] for name in again if name in ran} == {}
        seen.update(states.items())


def test_each_case_in_each_state_and_then_in_its_first_again(service):
    rounds = [{name: n % len(case.states) for name, case in CASES.items()} for n in range(3)]
    check(service, dict(zip(CASES, FLAGS * len(CASES), strict=False)), rounds)


@pytest.mark.system
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_edits(each_executor, seed):
    chance = random.Random(f"host calls {seed}")
    rounds = [
        {name: chance.randrange(len(case.states)) for name, case in CASES.items()}
        for _ in range(ROUNDS)
    ]
    check(each_executor, {name: chance.choice(FLAGS) for name in CASES}, rounds)


def test_a_miss_says_why_and_a_hit_has_no_step(service):
    name = f"u{uuid.uuid4().hex}"
    files = {f"{name}{n}.c": f'#include "{n}.h"\nint v = V;\n' for n in "123"}
    files |= {f"{n}.h": "#define V 1\n" for n in "123"} | {"flag": "-O1"}
    request = command(
        "sh", "-ec", f"gcc -c {name}1.c; gcc -c {name}2.c; gcc `cat flag` -c {name}3.c"
    )
    first = service.build(files, **request)
    assert first["host_compiles"] == {"total": 3, "done": 3, "reused": 0}
    edited = service.build(files | {"2.h": "#define V 2\n", "flag": "-O2"}, **request)
    assert edited["host_compiles"] == {"total": 3, "done": 3, "reused": 1}
    assert [(step["source"], step["why"]) for step in host_steps(service, edited)] == [
        (f"{name}2.c", "2.h changed"),
        (f"{name}3.c", "-O2 was added; -O1 was dropped"),
    ]
    anew = service.build(files, no_cache=True, **request)
    assert anew["host_compiles"]["reused"] == 0
    assert service.hashes(anew) == service.hashes(first)


def test_a_call_that_compiles_and_links_recompiles_only_what_changed(service):
    files = {f"{name}.cpp": f"int {name}{uuid.uuid4().hex};\n" for name in ("a", "b", "lib")}
    files["main.cpp"] = "int main() {}\n"
    script = "g++ -c lib.cpp; ar rcD libl.a lib.o; g++ -g -O2 -o app main.cpp a.cpp b.cpp -L. -ll"
    request = command("sh", "-ec", f"{script}; ls -A > left", artifacts=["app", "left"])
    service.build(files, **request)
    for edited in ("lib.cpp", "a.cpp"):
        files[edited] += "int more_" + edited[0] + ";\n"
        build = service.build(files, **request)
        assert [step["source"] for step in host_steps(service, build) if step["source"]] == [edited]
        assert build["host_compiles"] == {"total": 4, "done": 4, "reused": 3}
    whole = service.build(files, no_cache=True, **request)
    assert "main.cpp a.cpp b.cpp" in [step["source"] for step in host_steps(service, whole)]
    assert service.hashes(whole) == service.hashes(build)


def test_the_options_that_let_a_call_be_split_give_the_bytes_of_the_whole(service):
    options = (
        "-g3 -O3 -ffast-math -funroll-loops -ftree-vectorize -march=x86-64-v3 -pipe",
        "-gdwarf-4 -std=c++17 -fopenmp -pthread -no-pie -fno-rtti -include stddef.h -Wall",
        "-ggdb -shared -fPIC -fvisibility=hidden -ffile-prefix-map=/src=. -Wl,--build-id",
        "-Os -static-libstdc++ -ffunction-sections -fdata-sections -Wl,--gc-sections -rdynamic",
        "-g -fsanitize=address,undefined -fstack-protector-all -fpermissive -fwrapv -pie -fPIE",
    )
    script = "\n".join(f"g++ {each} m.cpp c.c -o app{n}" for n, each in enumerate(options))
    files = {
        "m.cpp": "namespace { struct S { S() {} } s; }\nint main() {}\n",
        "c.c": f"static int own[2];\nint *u{uuid.uuid4().hex} = own;\n",
    }
    request = command("sh", "-ec", script, artifacts=["app*"])
    split, whole = (service.build(files, no_cache=anew, **request) for anew in (False, True))
    assert len(host_steps(service, split)) == 3 * len(host_steps(service, whole)) == 15
    assert service.hashes(split) == service.hashes(whole)


def test_split_calls_with_one_output_keep_their_own_objects(service):
    script = (
        "for n in 1 2 3 4 5 6; do (gcc -DN=$n m.c a.c -o app; echo $? >> statuses) & done; wait"
    )
    files = {"m.c": "int main(void) { return N; }\n", "a.c": f"int u{uuid.uuid4().hex};\n"}
    build = service.build(files, **command("sh", "-c", script, artifacts=["statuses"]))
    assert service.read(build, "default/statuses") == b"0\n" * 6


def test_a_split_call_that_is_ended_leaves_no_object(service):
    # The second compile waits for its header, which is a pipe.
    script = (
        "mkfifo a.h; mkdir bin; gcc m.c a.c -o bin/app & exec 3> a.h\n"
        "ls -A bin | wc -l > seen; kill $!; wait $!; echo $? >> seen; ls -A bin >> seen"
    )
    files = {"m.c": f"int u{uuid.uuid4().hex};\n", "a.c": '#include "a.h"\n'}
    build = service.build(files, **command("timeout", "60", "sh", "-c", script, artifacts=["seen"]))
    assert service.read(build, "default/seen").split() == [b"1", b"143"]


def test_what_a_failed_build_compiled_is_kept(service):
    files = {"a.c": f"int u{uuid.uuid4().hex};\n", "b.c": "#error not yet\n"}
    request = command("sh", "-ec", "gcc -c a.c; gcc -c b.c")
    failed = service.submit(files, wait=800, **request)
    assert "not yet" in failed["problems"][0]["message"]
    assert failed["host_compiles"] == {"total": 2, "done": 1, "reused": 0}
    mended = service.build(files | {"b.c": f"int u{uuid.uuid4().hex};\n"}, **request)
    assert mended["host_compiles"] == {"total": 2, "done": 2, "reused": 1}


def test_a_program_with_a_sanitizer_runs_in_the_build(service):
    script = "gcc -fsanitize=address m.c -o m; ASAN_OPTIONS=detect_leaks=0 ./m > said"
    files = {"m.c": '#include <stdio.h>\nint main(void) { return puts("ran") < 0; }\n'}
    build = service.build(files, **command("sh", "-ec", script, artifacts=["said"]))
    assert service.read(build, "default/said") == b"ran\n"


def test_a_link_by_response_file_works_with_few_descriptors(service):
    files = {"m.c": "int main(void) { return 7; }\n", "words": "m.c -o m"}
    script = "ulimit -n 40; gcc @words; ./m || echo $? > status"
    build = service.build(files, **command("sh", "-ec", script, artifacts=["status"]))
    assert service.read(build, "default/status") == b"7\n"


def test_calls_in_place_keep_to_the_workers_slots(service):
    # Each compiler waits for its header, which is a pipe.
    script = (
        "for n in 1 2 3 4; do mkfifo $n.h; gcc -c $n.c & done\n"
        "compilers() { cat /proc/[0-9]*/comm 2>/dev/null | grep -cx cc1; }\n"
        "until [ $(compilers) -ge 2 ]; do sleep 0.05; done; sleep 0.5; compilers > most\n"
        "for n in 1 2 3 4; do echo > $n.h & done; wait"
    )
    files = {f"{n}.c": f'#include "{n}.h"\n' for n in "1234"}
    request = command("timeout", "60", "sh", "-c", script, artifacts=["most"])
    assert service.read(service.build(files, **request), "default/most") == b"2\n"


@pytest.mark.system
def test_clang_is_cached_also_as_a_cuda_compiler(service):
    script = "clang++ -c a.cpp; clang++ -x cuda --cuda-gpu-arch=sm_80 -c k.cu"
    request = command("sh", "-ec", script) | {"packages": ["clangxx=19", "libcurand-dev"]}
    request["toolchain"] = "cuda-12.9"
    files = {"a.cpp": '#include "a.h"\n', "k.cu": '#include "k.h"\n' + kernel("*out = K;")}
    files |= {"a.h": f"int u{uuid.uuid4().hex};\n", "k.h": "#define K 1\n"}
    service.build(files, **request)
    for edit, source in (({"a.h": "int other;\n"}, "a.cpp"), ({"k.h": "#define K 2\n"}, "k.cu")):
        files |= edit
        build = service.build(files, **request)
        assert [step["source"] for step in host_steps(service, build)] == [source]
    assert service.hashes(build) == service.hashes(service.build(files, no_cache=True, **request))


def test_a_verification_that_fails_evicts_the_drivers_host_calls(service):
    files = {"a.c": f"int u{uuid.uuid4().hex};\n"}
    request = command("gcc", "-shared", "-Wl,--build-id=uuid", "a.c", "-o", "a.o")
    build = service.build(files, **request)
    assert service.build(files | {"new": ""}, **request)["host_compiles"]["reused"] == 1
    verified = service.http.post(f"/builds/{build['id']}/verifications", params={"wait": 800})
    assert verified.json()["outcome"] == "differs"
    assert service.build(files | {"newer": ""}, **request)["host_compiles"]["reused"] == 0
