"""An edit runs the driver, and its configure, only if they could have seen it.

For a long run: EDITS=SEEDS:ROUNDS pytest -m system THIS_FOLDER -k random
"""

import os
import random
import uuid

import pytest
from support.service import kernel, running_service

SEEDS, ROUNDS = map(int, os.environ.get("EDITS", "1:3").split(":"))
NOTHING, BUILD, CONFIGURE = range(3)
CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(p C)
option(FAST "" OFF)
file(GLOB parts parts/*.c)
file(STRINGS VERSION version)
if(EXISTS ${CMAKE_SOURCE_DIR}/marker)
  set(marked 1)
endif()
execute_process(COMMAND sh commit.sh WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_VARIABLE commit)
configure_file(conf.h.in conf.h)
file(REMOVE ${CMAKE_SOURCE_DIR}/near/stale.h)
execute_process(COMMAND cp -p near/other.h far/w.h WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
file(CREATE_LINK ${CMAKE_SOURCE_DIR}/far linked SYMBOLIC)
add_custom_command(OUTPUT made.c COMMAND cp ${CMAKE_SOURCE_DIR}/made.in made.c DEPENDS made.in)
add_executable(app main.c made.c ${parts})
target_include_directories(app PRIVATE . near ${CMAKE_BINARY_DIR}/linked ${CMAKE_BINARY_DIR})
"""
MESON = """\
project('p', 'c', version: files('VERSION'))
fs = import('fs')
values = {'version': meson.project_version(), 'marked': fs.exists('marker') ? '1' : ''}
values += {'FAST': get_option('FAST').to_string()}
values += {'commit': run_command('sh', 'commit.sh', check: true).stdout()}
configure_file(input: 'conf.h.in', output: 'conf.h', configuration: values)
parts = run_command('sh', '-c', 'ls parts/*.c', check: true).stdout().split()
made = custom_target(input: 'made.in', output: 'made.c', command: ['cp', '@INPUT@', '@OUTPUT@'])
executable('app', 'main.c', made, parts, c_args: ['-I../near', '-I../far'])
"""
BUILD_FILES = {
    "cmake": {"CMakeLists.txt": CMAKE},
    "meson": {"meson.build": MESON, "meson.options": "option('FAST', type: 'boolean')\n"},
}
FILES = {
    "README.md": "Hello\n",
    "VERSION": "1.0\n",
    "commit": "abc",
    "commit.sh": "cat commit",
    "conf.h.in": '#define ALL "@version@ @marked@ @commit@ @FAST@"\n',
    "far/v.h": "#define V 1\n",
    "near/other.h": "#define W 2\n",
    "near/stale.h": "",
    "far/w.h": "#define W 1\n",
    "parts/w.c": "#include <w.h>\n#if __has_include(<stale.h>)\nint stale;\n#endif\nint w = W;\n",
    "made.in": "int made = 1;\n",
    "main.c": '#include <v.h>\n#include "conf.h"\nchar a[] = ALL;\nint main() { return V; }\n',
    "parts/one.c": "int one = 1;\n",
}
EDITS = {
    "readme": ({"README.md": "Hello, and more\n"}, NOTHING),
    "source": ({"parts/one.c": "int one = 11;\n"}, BUILD),
    "header": ({"far/v.h": "#define V 2\n"}, BUILD),
    "generator's input": ({"made.in": "int made = 2;\n"}, BUILD),
    "globbed": ({"parts/two.c": "int two = 2;\n"}, CONFIGURE),
    "template": ({"conf.h.in": '#define ALL "@commit@ @version@ @marked@ @FAST@"\n'}, CONFIGURE),
    "tested": ({"marker": ""}, CONFIGURE),
    "nearer header": ({"near/v.h": "#define V 3\n"}, CONFIGURE),
    "version": ({"VERSION": "1.1\n"}, CONFIGURE),
    "commit": ({"commit": "def"}, CONFIGURE),
    "option": ({}, CONFIGURE),
}


def what_ran(service, build):
    steps = service.steps(build).values()
    return sum(step["kind"] in ("driver", "configure") and not step["reuse"] for step in steps)


class Project:
    def __init__(self, service, system):
        self.service, self.system, self.edits = service, system, set()
        self.files = FILES | BUILD_FILES[system] | {f"only-{uuid.uuid4().hex}": ""}
        self.bytes = service.hashes(self.build())

    def build(self, **more):
        files = self.files | {p: text for name in self.edits for p, text in EDITS[name][0].items()}
        table = {"variables": {"FAST": "option" in self.edits}, "artifacts": ["app"]}
        return self.service.build(files, recipe={self.system: table}, archs=[], **more)

    def toggle(self, name):
        self.edits ^= {name}
        build, before = self.build(), self.bytes
        self.bytes = self.service.hashes(build)
        return build, self.bytes != before

    def has_the_bytes_of_a_plain_build(self):
        return self.bytes == self.service.hashes(self.build(no_cache=True))


@pytest.mark.parametrize("system", ["cmake", pytest.param("meson", marks=pytest.mark.system)])
def test_each_edit_runs_what_could_have_seen_it(service, system):
    project = Project(service, system)
    for name, (_, expected) in EDITS.items():
        build, has_new_bytes = project.toggle(name)
        assert (what_ran(service, build), has_new_bytes) == (expected, expected != NOTHING), name
        compiles = build["host_compiles"]
        assert compiles["total"] - compiles["reused"] == (expected != NOTHING), name
    assert project.has_the_bytes_of_a_plain_build()


@pytest.mark.system
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_edits(each_executor, seed):
    chance = random.Random(f"edits {seed}")
    project = Project(each_executor, list(BUILD_FILES)[seed % 2])
    assert what_ran(each_executor, project.toggle("readme")[0]) == NOTHING
    for _ in range(ROUNDS):
        project.toggle(chance.choice(list(EDITS)))
        assert project.has_the_bytes_of_a_plain_build(), project.edits


def shell(script):
    run = ["sh", "-ec", f": {uuid.uuid4().hex}; {script}"]
    return {"recipe": {"command": {"run": run, "artifacts": ["out"]}}, "archs": []}


@pytest.mark.parametrize(
    ("script", "before", "after"),
    [
        ("stat -c %s data > out", "1", "22"),
        ("touch -c data; stat -c %s data > out", "1", "22"),
        ("gcc walk.c -o walk; ./walk > out", "1", "22"),
        ("gcc walk.c -o walk; ./walk not now; cat data > out", "1", "22"),
        ("ls -l data > out", "1", "22"),
        ("python3 -c 'import os; print(os.path.getsize(\"data\"))' > out", "1", "22"),
        ("if [ -s data ]; then echo full; fi > out", "", "1"),
        ("mv data out", "1", "2"),
        ("ln data out", "1", "2"),
        ("gcc -static cat.c -o cat; ./cat > out", "1", "2"),
    ],
)
def test_a_file_counts_however_it_was_seen(service, script, before, after):
    cat = '#include <stdio.h>\nint main(void) { putchar(getc(fopen("data", "r"))); }\n'
    walk = (
        "#include <ftw.h>\n#include <stdio.h>\n"
        "int say(const char *p, const struct stat *s, int k)\n"
        '{ printf("%ld", s->st_size); return 0; }\n'
        'int main(int n, char **v) { return n == 1 && ftw("data", say, 1); }\n'
    )
    files, request = {"cat.c": cat, "walk.c": walk, "README": "a"}, shell(script)
    # After a walk, the sizes of all files count.
    readme = "b" if "./walk >" in script else "longer"
    builds = [
        service.build(files | edit, **request)
        for edit in ({"data": before}, {"data": after}, {"data": after, "README": readme})
    ]
    assert [what_ran(service, build) for build in builds] == [BUILD, BUILD, NOTHING]
    assert service.read(builds[0], "default/out") != service.read(builds[1], "default/out")


@pytest.mark.system
def test_configure_outlives_a_collection(tmp_path):
    with running_service(tmp_path, gc_grace_seconds=0) as service:
        project = Project(service, "cmake")
        service.http.post("/store/gc", json={}).raise_for_status()
        assert what_ran(service, project.toggle("source")[0]) == BUILD


def test_a_size_that_cmake_asks_for_counts(service):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n"
    lists += "file(SIZE ${CMAKE_SOURCE_DIR}/data n)\nfile(WRITE ${CMAKE_BINARY_DIR}/out ${n})\n"
    request = {"recipe": {"cmake": {"artifacts": ["out"]}}, "archs": []}
    for data in ("1", "22"):
        build = service.build({"CMakeLists.txt": lists, "data": data}, **request)
        assert service.read(build, "default/build/out") == b"%d" % len(data)


def test_sizes_that_a_reused_configure_saw_still_count_for_the_build(service):
    # The flag is one that the first version of nftw ignores, which ends the walk at `skipped`.
    walk = (
        "#define _GNU_SOURCE\n#include <ftw.h>\n#include <stdio.h>\n"
        "int say(const char *p, const struct stat *s, int kind, struct FTW *at) {\n"
        '  if (kind == FTW_F) printf("%ld", s->st_size);\n'
        "  return kind == FTW_D && at->level ? FTW_SKIP_SUBTREE : FTW_CONTINUE;\n}\n"
        'int main(void) { return nftw("data", say, 4, FTW_ACTIONRETVAL); }\n'
    )
    lists = (
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n"
        "execute_process(COMMAND sh walk.sh WORKING_DIRECTORY /src COMMAND_ERROR_IS_FATAL ANY)\n"
        "add_custom_target(joined ALL COMMAND cat size ../edited > out)\n"
    )
    files = {"CMakeLists.txt": lists, "walk.c": walk, "data/skipped/file": "unseen"}
    files["walk.sh"] = f": {uuid.uuid4().hex}; gcc walk.c -o walk && ./walk > build/size"
    request, found = {"recipe": {"cmake": {"artifacts": ["out"]}}, "archs": []}, []
    for edited, data in (("a", "x"), ("b", "x"), ("b", "xx")):
        build = service.build(files | {"edited": edited, "data/file": data}, **request)
        found.append((what_ran(service, build), service.read(build, "default/build/out")))
    assert found == [(CONFIGURE, b"1a"), (BUILD, b"1b"), (CONFIGURE, b"2b")]


def test_what_a_reused_or_remote_compile_read_counts_for_make(service):
    makefile = (
        "out: k.o a.o b.o\n\tcat $^ > $@\nk.o:\n\tnvcc -arch=sm_80 -c k.cu\n%.o:\n\tcc -c $*.c\n"
    )
    files = {"Makefile": makefile, "k.cu": '#include "k.h"\n' + kernel("*out = K;")}
    files |= {"a.c": '#include "a.h"\n', "b.c": f"int u{uuid.uuid4().hex};\n", "README": "a"}
    files |= {"k.h": "#define K 1\n", "a.h": f"int u{uuid.uuid4().hex};\n"}
    request, compiled = {"recipe": {"make": {"artifacts": ["out"]}}}, []
    edits = [
        {},
        {"b.c": "int b;\n"},
        {"README": "b"},
        {"a.h": "int a;\n"},
        {"k.h": "#define K 2\n"},
    ]
    for edit in edits:
        files |= {path: files[path] + "#undef K\n" + text for path, text in edit.items()}
        steps = service.steps(service.build(files, **request)).values()
        compiled.append(sorted(step["source"] or "make" for step in steps if not step["reuse"]))
    assert compiled[1:] == [["b.c", "make"], [], ["a.c", "make"], ["k.cu", "make"]]
