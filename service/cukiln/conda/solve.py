"""Turns package specs into the pinned packages of a lock."""

import re
from collections.abc import Sequence
from pathlib import Path

from cukiln.conda.rattler_process import NETWORK_REMEDY, ask_rattler, channel_url
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.lock import Lock, Package

# A name, then perhaps a version and a build. This leaves no way to spell a channel, URL or path.
_SPEC = re.compile(r"\w[\w.+-]*([ =<>!~][\w.*,|=<>!~+ -]*)?", re.ASCII)
# PyTorch, for one, needs LLVM's OpenMP, and is not built for every Python. vim links to Python.
_REPLACEABLE = {"python", "python_abi", "libpython", "vim", "_openmp_mutex"}


def solve_packages(
    specs: Sequence[str], cache: Path, mirror: str | None, preferred: Sequence[Package] = ()
) -> tuple[Package, ...]:
    """The newest packages that meet `specs`, except that `preferred` ones win where they fit."""
    records = ask_rattler(
        "solve",
        NETWORK_REMEDY,
        channel_url=channel_url("conda-forge", mirror),
        specs=list(specs),
        preferred=[_exactly(package) for package in preferred],
        repodata=str(cache / "repodata"),
    )
    return _in_order([Package.model_validate(record) for record in records])


def extend_lock(base: Lock, extras: Sequence[str], cache: Path, mirror: str | None) -> Lock:
    """`base` with more packages. Only its Python and OpenMP may change, and only if they must."""
    wanted = sorted({*base.extras, *(_checked(spec) for spec in extras)})
    if wanted == list(base.extras):
        return base
    kept = list(base.packages)
    try:
        solved = solve_packages([*map(_exactly, kept), *wanted], cache, mirror)
    except RefusedError:
        kept = [package for package in kept if package.name not in _REPLACEABLE]
        tools = [package.name for package in base.packages if package.name in ("python", "vim")]
        specs = [*map(_exactly, kept), *tools, *wanted]
        solved = solve_packages(specs, cache, mirror, base.packages)
    names = {package.name for package in kept}
    added = [package for package in solved if package.name not in names]
    # Not model_copy, which would carry the base's cached digest along.
    changes = {"extras": wanted, "packages": _in_order([*kept, *added])}
    return Lock.model_validate(base.model_dump() | changes | {"links_runtime_libstdcxx": True})


def _checked(spec: str) -> str:
    if not _SPEC.fullmatch(spec) or spec.endswith((".conda", ".tar.bz2")):
        raise RefusedError(
            "bad-package",
            f"{spec!r} is not a conda-forge package spec. Channels, URLs and files are refused.",
            "Give a name and optionally a version, such as libcublas-dev or gtest>=1.14.",
        )
    return spec


def _exactly(package: Package) -> str:
    build = package.file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 1)[1]
    return f"{package.name} =={package.version} {build}"


def _in_order(packages: Sequence[Package]) -> tuple[Package, ...]:
    return tuple(sorted(packages, key=lambda package: package.name))
