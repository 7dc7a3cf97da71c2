"""Copies a sandbox's root, and adds an nvcc shim and a project's mapped paths."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cukiln.conda.sealed import make_once
from cukiln.core.digest import digest_of, key_of
from cukiln.core.problems import RefusedError, ServiceError
from cukiln.core.sandbox import CUDA
from cukiln.store.outage import says_disk_full
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.root import NVCC_PROGRAM, REAL_NVCC, compile_c, place

_NVCC = f"{CUDA}/bin/nvcc"


def with_shim_and_paths(
    base: InstalledToolchain, gcc: Path, shim: Path | None, links: Mapping[str, str]
) -> InstalledToolchain:
    def fill(root: Path) -> None:
        shutil.copytree(base.root, root, symlinks=True, dirs_exist_ok=True)
        if shim:
            _compile_shim(gcc, shim.absolute(), _clear_path(root, _NVCC))
            _clear_path(root, NVCC_PROGRAM).touch()
        for path, target in links.items():
            _clear_path(root, path).symlink_to(target)

    if not shim and not links:
        return base
    sources = [digest_of(file.read_bytes()) for file in (Path(__file__), shim) if file]
    name = key_of(base.root.name, sources, dict(links))[:20]
    root = make_once(base.root.with_name(name), fill)
    binds = [
        (root / source.relative_to(base.root) if source.is_relative_to(base.root) else source, at)
        for source, at in base.binds
    ]
    if shim:
        binds += [(base.prefix / "bin/nvcc", NVCC_PROGRAM), (root / _NVCC[1:], REAL_NVCC)]
    added = (*links, _NVCC) if shim else tuple(links)
    return replace(base, root=root, binds=tuple(binds), base=base, added=added)


def _compile_shim(gcc: Path, shim: Path, output: Path) -> None:
    try:
        compile_c(gcc, ("-static", str(shim)), output)
    except ServiceError as error:
        if says_disk_full(error.cause):
            raise
        # Some hosts have no static glibc.
        compile_c(gcc, (str(shim),), output)


def _clear_path(root: Path, path: str) -> Path:
    """A free place for `path`. No link is followed, since here it would lead out to the host."""
    at = root
    *folders, name = path[1:].split("/")
    for folder in folders:
        at /= folder
        if at.is_symlink() or at.is_file():
            raise _cannot_map(path, f"/{at.relative_to(root)} is a link or a file")
    if not (at / name).is_symlink() and (at / name).is_dir():
        raise _cannot_map(path, "it is a folder")
    free = place(root, path)
    free.unlink(missing_ok=True)
    return free


def _cannot_map(path: str, reason: str) -> RefusedError:
    cause = f"{path} in [paths] cannot be mapped: in this toolchain {reason}."
    return RefusedError("bad-path-map", cause, "Map a path that the toolchain leaves free.")
