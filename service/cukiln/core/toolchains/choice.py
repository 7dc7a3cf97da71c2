"""Picks the toolchain for a request, or says which one would have its archs."""

import re
from collections.abc import Mapping, Sequence

from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.arch import Arch
from cukiln.core.toolchains.lock import Lock

DEFAULTS = ("cuda-12.9", "cuda-13.0")
_RENAMED = {101: 110, 110: 101}

HOST = "host"
IMAGE_PREFIX = "image:"
REQUIREMENT_PREFIX = "toolchain:"
_REFERENCE = re.compile(r"[A-Za-z0-9][\w.:/-]{0,254}(@sha256:[0-9a-f]{64})?", re.ASCII)


def unresolved_lock(name: str | None) -> Lock | None:
    """The placeholder lock for a host or image toolchain, until a worker has identified it."""
    if name == HOST:
        return Lock(name=name, kind="host")
    if name is None or not name.startswith(IMAGE_PREFIX):
        return None
    if not _REFERENCE.fullmatch(name.removeprefix(IMAGE_PREFIX)):
        raise RefusedError(
            "bad-image",
            f"{name[:300]!r} is not a valid image name.",
            "Write image:NAME:TAG or image:NAME@sha256:DIGEST, with no scheme.",
        )
    return Lock(name=name, kind="image")


def toolchains_in(names: str | None) -> list[str]:
    """Commas make a matrix."""
    return list(dict.fromkeys(filter(None, map(str.strip, (names or "").split(",")))))


def choose_toolchain(name: str | None, archs: Sequence[Arch], locks: Mapping[str, Lock]) -> Lock:
    if name is None:
        fitting = [default for default in DEFAULTS if not _lacking(locks[default], archs)]
        name = (fitting or DEFAULTS)[0]
    lock = locks.get(name) or locks.get(f"cuda-{name}")
    if lock is None:
        raise RefusedError(
            "unknown-toolchain",
            f"There is no toolchain named {name!r}.",
            f"Choose from: {', '.join([*sorted(locks), HOST, f'{IMAGE_PREFIX}NAME'])}.",
        )
    check_archs(lock, archs, locks)
    return lock


def check_archs(lock: Lock, archs: Sequence[Arch], locks: Mapping[str, Lock]) -> None:
    if lacking := _lacking(lock, archs):
        raise RefusedError(
            "arch-not-in-toolchain",
            f"{lock.name} cannot build for {', '.join(map(str, lacking))}.",
            _remedy(lock, lacking, archs, locks),
        )


def _lacking(lock: Lock, archs: Sequence[Arch]) -> list[Arch]:
    return [arch for arch in archs if str(arch.real) not in lock.archs]


def _remedy(
    lock: Lock, lacking: Sequence[Arch], archs: Sequence[Arch], locks: Mapping[str, Lock]
) -> str:
    advice = []
    for arch in lacking:
        renamed = Arch(_RENAMED.get(arch.number, 0), arch.suffix, arch.virtual)
        if not _lacking(lock, [renamed]):
            advice.append(f"In {lock.name}, {arch} is called {renamed}: ask for that.")
    if fitting := [name for name in sorted(locks) if not _lacking(locks[name], archs)]:
        advice.append(f"All the requested archs build with {' or '.join(fitting)}.")
        return " ".join(advice)
    advice.append("No single toolchain has all the requested archs, so split the request:")
    for arch in archs:
        able = [name for name in sorted(locks) if not _lacking(locks[name], [arch])]
        older = "an image of CUDA 11.8 or older" if arch.number < 50 else "another toolchain"
        advice.append(f"{arch} needs {' or '.join(able) or older}.")
    return " ".join(advice)


def requirement(name: str | None, digest: str) -> str | None:
    """What a worker must offer to take a step on this toolchain. Any can install a conda one."""
    return f"{REQUIREMENT_PREFIX}{digest}" if digest and unresolved_lock(name) else None
