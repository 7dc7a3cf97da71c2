"""The tree of one file gives the preprocessor what it finds in place, whatever links are there."""

import os
import random
import subprocess
from functools import cache

import pytest
from cli.commandline import BUILD
from support.service import TOOLCHAIN, kernel
from worker.sandbox.bench import installed

from cukiln.client.sources.single_file import read_single_file
from cukiln_worker.roots.root import conda_gcc

FOLDERS = ("p", "p/src", "p/src/sub", "p/src/empty", "p/lib", "far", "far/inc", "far/inc/deep")
NAMES = ("a.h", "b.h", "c.h")


@cache
def gcc():
    return conda_gcc(installed(TOOLCHAIN).prefix)


def scatter(top, rng):
    """Headers of equal names and different words, among links of every kind. Returns the source."""
    folders = [top / name for name in FOLDERS]
    for folder in folders:
        folder.mkdir(parents=True)
    files = [f / name for f in folders if f.name != "empty" for name in rng.sample(NAMES, 2)]
    files.append(source := top / "p/src/k.cu")

    def link(path, target):
        path.symlink_to(target if rng.random() < 0.3 else os.path.relpath(target, path.parent))

    for n in range(7):
        link(path := rng.choice([source.parent, *folders[:8]]) / f"link{n}", rng.choice(folders))
        folders.append(path)
    rng.shuffle(files)
    for n, file in enumerate(files):
        if n and rng.random() < 0.25:
            link(file, rng.choice(files[:n]))
        else:
            file.touch()
    for n, file in enumerate(file for file in files if not file.is_symlink()):
        names = [wander(top, file.parent, rng) for _ in range(3)]
        lines = [f'#if __has_include("{x}")\n#include "{x}"\n#else\nno_{n}\n#endif' for x in names]
        file.write_text("\n".join(["#pragma once", f"word_{n}", *lines, ""]))
    return source


def wander(top, folder, rng):
    parts = []
    for _ in range(rng.randrange(5)):
        inner = sorted(path.name for path in folder.iterdir() if path.is_dir())
        parts.append(rng.choice([*inner, *[".."] * 2 * (folder != top), "."]))
        folder = (folder / parts[-1]).resolve()
    if rng.random() < 0.1:
        parts.insert(0, "absent/..")
    return "/".join([*parts, rng.choice(NAMES)])


def words(folder, source):
    command = [gcc(), "-E", "-P", "-w", "-nostdinc", "-x", "c", source]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout.split()


@pytest.mark.parametrize("seed", range(int(os.environ.get("LINK_SEEDS", 25))))
def test_the_tree_preprocesses_as_the_file_does_in_place(tmp_path, seed):
    source = scatter(tmp_path / "here", random.Random(seed))
    root, tree, origins = read_single_file(source)
    tree.check()
    for path, entry in tree.items():
        laid = tmp_path / "laid" / path
        laid.parent.mkdir(parents=True, exist_ok=True)
        if entry.kind == "folder":
            laid.mkdir()
        elif entry.kind == "link":
            laid.symlink_to(entry.content)
        else:
            laid.write_bytes(origins[path].read_bytes())
    assert words(tmp_path / "laid", source.relative_to(root)) == words(source.parent, source.name)


def test_a_header_above_a_linked_folder_is_the_targets_and_the_artifact_keeps_its_path(shell):
    shell.write(
        {
            "p/src/k.cu": '#include "inc/a.h"\n' + kernel("*(int*) out = N;"),
            "p/src/n.h": "#define N 1111\n",
            "far/inc/a.h": '#include "../n.h"\n',
            "far/n.h": "#define N 2222\n",
        }
    )
    (shell.folder / "p/src/inc").symlink_to("../../far/inc")
    shell.run(*BUILD, "p/src/k.cu", "--arch", "80-virtual")
    assert ", 2222;" in (shell.folder / "cukiln-out/default/kernels/compute_80/k.ptx").read_text()
