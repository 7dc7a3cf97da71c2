"""Commands that nvcc runs whole: what their cache notices, and when nvcc has the last word."""

import json
import sqlite3
from contextlib import closing

import pytest
from support.service import kernel, running_service

from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.reads import Reads
from cukiln.core.sources.tree import Entry


def compiles(service, build):
    return [step for step in service.steps(build).values() if step["kind"] == "compile"]


def test_a_link_notices_the_libraries_that_it_read_and_looked_for(service):
    files = {
        "Makefile": "app:\n\tfor lib in */word.c; do gcc -c $$lib -o word.o &&"
        " ar rcs $$(dirname $$lib)/libword.a word.o; done\n"
        "\tnvcc -arch=sm_80 app.cu -Learly -Llate -lword -o app\n",
        "app.cu": kernel() + 'extern "C" char word[];\nint main() { return *word; }\n',
    }
    edits = [
        ("late/word.c", "first word", None),
        ("README", "first word", "compile"),
        ("late/word.c", "other word", None),
        ("early/word.c", "early word", None),
    ]
    for path, word, reuse in edits:
        files[path] = f'char word[] = "{word}";\n'
        build = service.build(files)
        assert word.encode() in service.read(build, "default/app")
        assert [(step["reuse"], step["plain"]) for step in compiles(service, build)] == [
            (reuse, None)
        ]


def test_libraries_from_the_sources_make_a_compile_plain(service):
    script = "LD_LIBRARY_PATH=/src/lib nvcc -arch=sm_80 -ptx k.cu"
    build = service.build({"k.cu": kernel()}, recipe={"command": {"run": ["sh", "-ec", script]}})
    (step,) = compiles(service, build)
    assert step["plain"].startswith("LD_LIBRARY_PATH includes /src/lib,")


def test_a_program_from_the_sources_makes_a_compile_plain(service):
    script = (
        "mkdir tools; printf '#!/bin/sh\\nexec /usr/bin/g++ \"$@\"\\n' > tools/g++\n"
        "chmod +x tools/g++; nvcc -arch=sm_80 -ccbin /src/tools/g++ -c k.cu\n"
    )
    build = service.build({"k.cu": kernel()}, recipe={"command": {"run": ["sh", "-ec", script]}})
    (step,) = compiles(service, build)
    assert step["plain"] == "it ran /src/tools/g++, which is not the toolchain's"


def test_a_folder_of_the_sources_on_the_path_does_not(service):
    make = "export PATH := /src/tools:$(PATH):\nk.o:\n\tnvcc -arch=sm_80 -c k.cu\n"
    files = {"Makefile": make, "k.cu": kernel(), "tools/unrelated": ""}
    service.build(files)
    (step,) = compiles(service, service.build(files | {"README": ""}))
    assert step["reuse"] == "compile"


def test_a_stored_call_that_lists_its_own_source_as_an_output_is_no_hit():
    call = Action(kind="compile", toolchain="", tree="", argv=("nvcc", "k.cu"), outputs=())
    reads, file = Reads(own={"k.cu": "a", "k.o": ""}, common=""), Entry("file", "a")
    served = [
        Result(reads=reads, outputs=dict.fromkeys(paths, file)).can_serve(call)
        for paths in (["/src/k.o"], ["/src/k.o", "/src/k.cu"])
    ]
    assert served == [True, False]


@pytest.mark.system
def test_nvcc_has_the_last_word_over_a_replay_and_the_fault_is_counted(tmp_path):
    files, recipe = {"k.cu": kernel()}, {"kernels": {"k": {"sources": "k.cu", "outputs": "object"}}}
    with running_service(tmp_path) as service:
        right = service.hashes(service.build(files, recipe=recipe))
        # Every cached step now answers with the bytes of the finished object.
        (database,) = tmp_path.glob("*.db")
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for key, text in connection.execute("SELECT key, entry FROM step_cache").fetchall():
                entry = json.loads(text)
                entry["outputs"] = dict.fromkeys(entry["outputs"], *right.values())
                spoil = "UPDATE step_cache SET entry = ? WHERE key = ?"
                connection.execute(spoil, (json.dumps(entry), key))
        build = service.build({"k.cu": files["k.cu"] + "// More.\n"}, recipe=recipe)
        assert service.hashes(build) == right
        (step,) = compiles(service, build)
        assert "ended with status" in step["replay_fault"]
        assert "cukiln_replay_faults_total 1.0" in service.http.get(f"{service.url}/metrics").text
