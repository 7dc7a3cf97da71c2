"""Shell scripts that each make one nvcc call, in surroundings that are put together from parts.

A script runs in /src/$N, has /tmp/$N and /out/$N to itself, and calls "$NVCC". $ROUND changes what
the call should find but not its words, so that a cache hit from an earlier round would be wrong.
"""

from typing import NamedTuple


class Part(NamedTuple):
    script: str = ""
    words: str = ""
    travels: bool = True
    """False if the call may have to run in place."""


def _wrapper(body, folder="$PWD/tools", travels=True):
    text = f'#!/bin/sh\n{body} /usr/bin/gcc "$@" -DWRAPPED="${{W:-0}}"'
    script = f"mkdir -p {folder}; echo '{text}' > {folder}/gcc; chmod +x {folder}/gcc"
    return Part(f"{script}; export W=5$ROUND PATH={folder}:$PATH", travels=travels)


# In order. Later parts use the shell variables that earlier ones set.
PARTS = {
    "folder": {
        "plain": Part("mkdir work; cd work"),
        "linked": Part("mkdir real; ln -s real work; cd work"),
        "linked-absolutely": Part("mkdir real; ln -s $PWD/real work; cd work"),
        "as-bazel": Part("mkdir work; cd work; AS=PWD=/proc/self/cwd"),
        "temp": Part("cd /tmp/$N", travels=False),
    },
    "header-name": {
        name: Part(f"H=tune.{name}") for name in ("h", "gpu", "ii", "d", "log", "cudafe1.h")
    },
    "header-place": {
        "made": Part("D=$PWD/made"),
        "bulky-folder": Part("D=$PWD/made.d"),
        "temp": Part("D=/tmp/$N/made", travels=False),
        "out": Part("D=/out/$N/made", travels=False),
        "unprintable": Part("D=$PWD/$(printf 'a\\001b')", travels=False),
    },
    "header": {
        "written": Part('mkdir "$D"; echo "#define V 222$ROUND" > "$D/$H"'),
        "comes-later": Part('mkdir "$D"; [ $ROUND = 0 ] || echo "#define V 2222" > "$D/$H"'),
        "with-its-folder": Part('[ $ROUND = 0 ] || { mkdir "$D"; echo "#define V 2" > "$D/$H"; }'),
        "link": Part('mkdir "$D"; echo "#define V 222$ROUND" > v.log; ln -s $PWD/v.log "$D/$H"'),
    },
    "search": {
        "option": Part(words='-I"$D" -Idefaults'),
        "host-option": Part(words='-Xcompiler=-I"$D",-Idefaults'),
        "cpath": Part('export CPATH="$D:defaults"'),
        "cplus": Part('export CPLUS_INCLUDE_PATH="$D:defaults"'),
        "link": Part('ln -s "$D" inc.d', "-Iinc.d -Idefaults"),
        "relative-link": Part(
            'ln -s "$(realpath -m --relative-to=. "$D")" inc', "-Iinc -Idefaults"
        ),
        "options-file": Part('echo "-I$D -Idefaults" > flags.log', "-optf flags.log"),
        "added-flags": Part('export NVCC_APPEND_FLAGS="-I$D -Idefaults"'),
        "shell": Part("export D", "'-I$D' -Idefaults"),
        "dots": Part('ln -s "$D" inc', "-I/tmp/$N/../..$PWD/inc -Idefaults", travels=False),
        "own-folder": Part('ln -s "$D" inc', "-I/proc/self/cwd/inc -Idefaults"),
    },
    "variable": {
        "none": Part(),
        "unread": Part("export UNREAD=$ROUND"),
        "in-a-macro": Part("export X=7$ROUND", "'-DEXTRA=$X'"),
        "in-braces": Part("export X=7$ROUND", "'-DEXTRA=${X:-3}'"),
        "in-a-command": Part("export X=7$ROUND", "'-DEXTRA=`printenv X`'"),
        "depfile": Part("export SUNPRO_DEPENDENCIES=made$ROUND.d", travels=False),
        "colours": Part("export GCC_COLORS=warning=3$ROUND", "-Xcompiler=-fdiagnostics-color"),
        "ptxas": Part("export PTXAS_FLAGS=-O$ROUND"),
        "locale": Part("export LC_ALL=POSIX LANG=C"),
        "temp-folder": Part("mkdir scratch; export TMPDIR=$PWD/scratch"),
        "idle-folders": Part("mkdir /tmp/$N/bin; PATH=/tmp/$N/bin:$PATH"),
        "added-macro": Part("export NVCC_PREPEND_FLAGS='-D EXTRA=8'$ROUND"),
        "cleared": Part("unset SOURCE_DATE_EPOCH", "'-DEXTRA=__DATE__[5]'"),
    },
    "wrapper": {
        "none": Part(),
        "on-the-path": _wrapper("exec"),
        "in-temp": _wrapper("exec", "/tmp/$N/tools", travels=False),
        "changes-folder": _wrapper('W=$(cd defaults && wc -c < "$(echo $H)")$W; exec'),
        "logs": _wrapper("echo ran >> calls.log; exec", travels=False),
        "lists": _wrapper("W=$(ls | wc -l); exec", travels=False),
        "tidies": _wrapper("rm -f old.o; mkdir -p cache; exec", travels=False),
        "keeps-state": _wrapper("W=$(cat old.o); echo old > old.o; exec"),
        "counts-jobs": _wrapper("W=$(printenv MAX_JOBS); exec"),
        "launches": _wrapper("exec ccache", travels=False),
        "clears": _wrapper("exec env -u LD_PRELOAD", travels=False),
    },
    "source": {
        "written": Part("cp /src/k.in k.cu", "k.cu"),
        "linked": Part("ln -s /src/k.in k.cu", "k.cu"),
        "linked-to-temp": Part("cp /src/k.in /tmp/$N; ln -s /tmp/$N/k.in k.cu", "k.cu", False),
        "broken": Part("cp /src/k.in k.cu; echo 'nonesuch x;' >> k.cu", "k.cu"),
    },
    "kind": {
        "ptx": Part(words="-ptx"),
        "cubin": Part(words="-cubin"),
        "lines": Part(words="-cubin -lineinfo"),
        "debug": Part(words="-c -g"),
        "relocatable": Part(words="-dc"),
        "depfile": Part(words="-ptx -MD -MF old.d"),
    },
    "output": {
        "plain": Part(words="-o k.out"),
        "replaced": Part(words="-o old.o"),
        "linked-folder": Part("mkdir b0 b1; ln -s b$ROUND build", "-o build/k.out"),
        "linked-file": Part("mkdir b0 b1; ln -s b$ROUND/k.o k.o", "-o k.o"),
        "dots": Part(words="-o ../../../out/$N/k.out", travels=False),
        "linked-to-temp": Part("ln -s /tmp/$N build", "-o build/k.out", travels=False),
        "linked-to-out": Part("ln -s /out/$N.out k.out", "-o k.out", travels=False),
        "no-folder": Part(words="-o nowhere/k.out"),
    },
}
SOURCE = """\
#include HEADER
#ifndef EXTRA
#define EXTRA 0
#endif
#ifndef WRAPPED
#define WRAPPED 0
#endif
#warning "mind this"
namespace { __global__ void k(int* p) { p[0] = V; p[1] = EXTRA; p[2] = WRAPPED; } }
static auto go = [] { k<<<1, 1>>>(0); };
static struct Start { Start() { go(); } } start;
"""
# Runs each script, and reports all that came of it.
RUN = """\
import hashlib, json, os, pathlib, subprocess, sys
def describe(path):
    if path.is_symlink() or path.is_dir():
        return os.readlink(path) if path.is_symlink() else "folder"
    return hashlib.sha256(path.read_bytes()).hexdigest()
report = []
for number, script in enumerate(json.load(open("scripts.json"))):
    folders = [pathlib.Path(top, f"n{number}") for top in ("/src", "/tmp", "/out")]
    for folder in folders:
        folder.mkdir()
    given = os.environ | {"N": f"n{number}", "NVCC": sys.argv[1], "ROUND": sys.argv[2]}
    ended = subprocess.run(["sh", "-c", script], cwd=folders[0], env=given, capture_output=True)
    paths = [path for folder in folders for path in folder.rglob("*")]
    paths += pathlib.Path("/out").glob(f"n{number}.*")
    said = {"stdout": ended.stdout.decode(), "stderr": ended.stderr.decode()}
    report.append({"status": ended.returncode, **said, **{str(p): describe(p) for p in paths}})
json.dump(report, open("report.json", "w"))
"""


def parts_of(choice):
    """What `choice` leaves out is the first of its kind."""
    return [parts[choice.get(name, next(iter(parts)))] for name, parts in PARTS.items()]


def script_of(choice):
    parts = parts_of(choice)
    folder, name, *others = (part.script for part in parts)
    usual = (
        'export H; mkdir defaults; echo "#define V 1111" > defaults/$H; echo old | tee old.d >old.o'
    )
    words = " ".join(part.words for part in parts)
    call = f'env $AS "$NVCC" -arch=sm_80 "-DHEADER=\\"$H\\"" {words}'
    return "\n".join([folder, name, usual, *others, call])


def random_choice(chance):
    """Half keep to parts that travel, or nearly every call would end up in place."""
    travels = chance.random() < 0.5
    return {
        name: chance.choice([key for key, part in parts.items() if part.travels or not travels])
        for name, parts in PARTS.items()
        if chance.random() < 0.6
    }
