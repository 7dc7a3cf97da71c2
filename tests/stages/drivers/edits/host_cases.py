"""Small builds with gcc, each in several states of its files that must not be taken for another."""

from typing import NamedTuple

RUN = """\
import hashlib, json, os, pathlib, subprocess
report = {}
for name, script in json.load(open("scripts.json")).items():
    ran = subprocess.run(["sh", "-ec", script], cwd=name, capture_output=True, text=True)
    report[name] = {"status": ran.returncode, "stdout": ran.stdout, "stderr": ran.stderr}
    for file in pathlib.Path(name).rglob("*"):
        # gcc gives other bytes each time that it precompiles a header.
        if file.is_file() and file.suffix != ".gch":
            found = hashlib.sha256(file.read_bytes()).hexdigest()
            report[name][str(file)] = [found, os.access(file, os.X_OK), file.is_symlink()]
json.dump(report, open("report.json", "w"))
"""
USE = "#include <v.h>\nint f(void) { return V; }\n"
MAIN = "int f(void);\nint main(void) { return f(); }\n"
ONE, TWO = "#define V 1\n", "#define V 2\n"
VALUES = ({"v.h": ONE}, {"v.h": TWO})
SWITCH = ({"n": "1"}, {"n": "2"})
FLAGS = ("", "-O2", "-g", "-MD", "-g -gsplit-dwarf", "--coverage", "-flto", "-save-temps", "-pipe")


class Case(NamedTuple):
    script: str
    """$F holds one of FLAGS."""
    states: tuple[dict[str, str], ...] = VALUES
    files: dict[str, str] = {"a.c": USE}
    is_cached: bool = True


CASES = {
    "header": Case("gcc $F -I. -c a.c"),
    "shadow": Case(
        "gcc $F -Inear -Ifar -c a.c",
        ({}, {"near/v.h": TWO}, {"near/other.h": ""}),
        {"a.c": USE, "far/v.h": ONE},
    ),
    "tested": Case(
        "c++ $F -c a.cpp",
        ({}, {"x.h": ""}),
        {"a.cpp": '#if __has_include("x.h")\nint here;\n#endif\nint always;\n'},
    ),
    "generated": Case('echo "#define V $(cat n)" > v.h; cc $F -I. -c a.c', SWITCH),
    "rewritten": Case(
        'for v in $(cat n) 3; do echo "#define V $v" > v.h; cc $F -I. -c a.c; cp a.o $v.o; done',
        SWITCH,
    ),
    "variable": Case(
        "CPATH=$(cat n) /usr/bin/gcc $F -c a.c", SWITCH, {"a.c": USE, "1/v.h": ONE, "2/v.h": TWO}
    ),
    "cleared": Case("env -i PATH=$PATH ${CUKILN_TRACE+CUKILN_TRACE=} gcc $F -I. -c a.c"),
    "date": Case(
        "SOURCE_DATE_EPOCH=$(cat n) gcc $F -c a.c", SWITCH, {"a.c": "char when[] = __TIME__;\n"}
    ),
    "response": Case(
        "gcc $F @outer",
        ({"inner": "-DV=1"}, {"inner": "'-DV=1 + 1'"}),
        {"outer": "@inner -c a.c -o 'my a.o'", "a.c": "int v = V;\n"},
    ),
    "depfile": Case("gcc $F -I. -MMD -MP -MF deps -MT all -c a.c"),
    "empty-temp": Case("mkdir /tmp/e; ln -s /tmp/e inc; gcc $F -Iinc -I. -c a.c"),
    "precompiled": Case(
        "gcc -x c-header v.h -o v.h.gch; echo '#error not precompiled' > v.h; gcc -I. -c a.c"
    ),
    "assembled": Case("gcc $F -c a.S", SWITCH, {"a.S": '.data\n.incbin "n"\n'}),
    "warning": Case(
        "gcc $F -I. -c a.c", ({"v.h": ONE}, {"v.h": f"#warning beware\n{ONE}"}), {"a.c": USE}
    ),
    "error": Case("gcc $F -I. -c a.c", ({"v.h": ONE}, {"v.h": "#error no\n"}), is_cached=False),
    "linked-folder": Case(
        "ln -s $(cat n) inc; mkdir real; ln -s real out; gcc $F -Iinc -c a.c -o out/a.o",
        SWITCH,
        {"a.c": USE, "1/v.h": ONE, "2/v.h": TWO},
    ),
    "linked-output": Case(
        "[ $(cat n) = 1 ] || ln -s other deps; gcc $F -I. -MD -MF deps -c a.c",
        SWITCH,
        {"a.c": USE, "v.h": ONE},
        is_cached=False,
    ),
    "no-folder": Case(
        "[ $(cat n) = 1 ] || mkdir out; gcc -I. -S a.c -o out/a.s",
        SWITCH,
        {"a.c": USE, "v.h": ONE},
        is_cached=False,
    ),
    "temp": Case(
        'mkdir /tmp/t; [ $(cat n) = 1 ] || echo "#define V 2" > /tmp/t/v.h\n'
        "gcc $F -I/tmp/t -I. -c a.c",
        SWITCH,
        {"a.c": USE, "v.h": ONE},
        is_cached=False,
    ),
    "twins": Case(
        "cp once x.h; cp once y.h; touch -d @1800000001 x.h; touch -d @180000000$(cat n) y.h\n"
        "gcc $F -c a.c",
        SWITCH,
        {"once": "#pragma once\n+ 1\n", "a.c": 'int v = 0\n#include "x.h"\n#include "y.h"\n;\n'},
    ),
    "link-to-temp": Case(
        "mkdir /tmp/l; ln -s /tmp/l inc; [ $(cat n) = 1 ] || cp two /tmp/l/v.h\n"
        "gcc -Iinc -I. -c a.c",
        SWITCH,
        {"a.c": USE, "v.h": ONE, "two": TWO},
        is_cached=False,
    ),
    "link-by-response": Case(
        "gcc -I. -fPIC -shared a.c -o liba.so; gcc -c main.c; gcc @words",
        files={"a.c": USE, "main.c": MAIN, "words": "main.o -L. -la -Wl,-rpath,/src -o app"},
    ),
    "moved-back": Case(
        "mv v.h off; gcc -I. -Ifar -c a.c -o first.o; mv off v.h; gcc -I. -Ifar -c a.c",
        files={"a.c": USE, "far/v.h": "#define V 3\n"},
    ),
    "dated": Case(
        "cp in a.c; touch -d @180000000$(cat n) a.c; gcc $F -c a.c",
        SWITCH,
        {"in": "char when[] = __TIMESTAMP__;\n"},
        is_cached=False,
    ),
    "old-output": Case(
        "echo > a.s; [ $(cat n) = 1 ] || ln a.s other; gcc -I. -S a.c",
        SWITCH,
        {"a.c": USE, "v.h": ONE},
        is_cached=False,
    ),
    "named-pipes": Case(
        "for n in 1 2 3; do mkfifo $n.i; timeout 60 gcc -c $n.i & done; sleep 0.1\n"
        "for n in 1 2 3; do timeout 60 gcc -I. -E a.c -o $n.i; done; wait"
    ),
    "piped": Case("gcc -I. -E a.c | gcc -x c -c - -o a.o"),
    "own-assembler": Case(
        "chmod +x as; gcc -B. -c a.c",
        SWITCH,
        {"a.c": "int v;\n", "as": '#!/bin/sh\nls n* > seen; cat n >> seen; /usr/bin/as "$@"\n'},
        is_cached=False,
    ),
    "native": Case("gcc $F -march=native -I. -c a.c"),
    "library": Case(
        "mkdir near far; gcc $F -I. -c a.c main.c; gcc-ar rc far/libf.a a.o\n"
        "if [ $(cat n) = 2 ]; then gcc $F -Ialt -c a.c -o b.o; gcc-ar rc near/libf.a b.o; fi\n"
        "gcc $F main.o -Lnear -Lfar -lf -Wl,-Map=map -o app\n"
        "sed -i 's/cc[A-Za-z0-9]\\{6\\}//g' map",
        SWITCH,
        {"a.c": USE, "main.c": MAIN, "v.h": ONE, "alt/v.h": TWO},
        is_cached=False,
    ),
    "compile-and-link": Case(
        "mkdir bin; gcc $F -I. main.c a.c x/a.c -lm -o bin/app; g++ -g3 -O2 -I . main.c a.c -o x/b",
        files={"a.c": USE, "main.c": MAIN, "x/a.c": "static int own;\nint *g = &own;\n"},
        is_cached=False,
    ),
    "one-of-several-fails": Case(
        "gcc -Wall -I. a.c main.c b.c -o app || echo $? > status",
        ({"v.h": ONE}, {"v.h": "#error no\n"}),
        {"a.c": USE, "main.c": MAIN, "b.c": "static int unused;\n"},
        is_cached=False,
    ),
    "version-script": Case(
        "gcc -I. -fPIC -shared a.c -Wl,--version-script=exports -o liba.so",
        ({"exports": "{ global: f; };"}, {"exports": "{ local: *; };"}),
        {"a.c": USE, "v.h": ONE},
    ),
}
