"""The sandbox's root: links that give a conda prefix the usual layout, and our C programs."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from cukiln.conda.adapt import ARCHIVERS
from cukiln.conda.portable.loader_cache import CACHE
from cukiln.conda.sealed import make_once
from cukiln.core import sandbox
from cukiln.core.digest import digest_of, key_of
from cukiln.core.problems import ServiceError
from cukiln.core.sandbox import CUDA, TOOLCHAIN

OWN = "/usr/local/lib/cukiln"
REAL_NVCC = f"{TOOLCHAIN}/bin/nvcc"
LOCAL_NVCC = f"{OWN}/nvcc"
"""nvcc with a constant pid, also where a shim has taken all its usual names."""
NVCC_PROGRAM = f"{OWN}/bin/nvcc"
"""The real nvcc binary, also when a shim is mounted over REAL_NVCC."""
PRELOAD = f"{OWN}/fixed-pid.so"
"""The LD_PRELOAD of nvcc and of all its phases: see steady.c."""
FIRST_PRELOAD = f"{OWN}/fixed-pid-1.so"
OBJECT_PID = "CUKILN_OBJECT_PID"
"""The variable that holds the pid of a relocatable object's front ends."""
TRACER = f"{OWN}/trace.so"
"""A preload that lists the paths that a compile looks at."""
HUGE_PAGES = f"{OWN}/huge-pages.so"
LINES = f"{OWN}/lines"
WATCHER = f"{OWN}/watch.so"
"""A preload for all of a driver's programs: see watch.c and sizes.c."""
WATCHING = {"/etc/ld.so.preload": f"{OWN}/ld.so.preload"}
"""The link that turns it on."""
_CUDA_VERSION = f"{OWN}/cuda-version.txt"
STATING_VERSION = {f"{CUDA}/version.txt": _CUDA_VERSION}
"""Without this link Meson looks for the version in a header, and follows no link to a folder."""
ANY_SIZE = "/tmp/.cukiln-any-size"
"""sizes.c makes this file when a program may have learnt sizes unseen."""
PHASE_TIMES = "/tmp/.cukiln-phase-times"
"""See phase_times.c."""
TERMINAL = f"{OWN}/terminal"
TERMINAL_SOCKET = "/tmp/.cukiln-terminal"
"""Where terminal.c finds `cukiln shell`."""
NVCC_TURN = "/dev/shm/.nvcc-turn"
SUPERVISOR = f"{OWN}/supervisor"
DRIVER = f"{OWN}/driver"
"""Where a session with a GPU has the driver's libraries."""

PROGRAMS = Path(__file__).with_name("programs")
_TRIPLE = "x86_64-conda-linux-gnu"
_SYSROOT = f"{TOOLCHAIN}/{_TRIPLE}/sysroot"
_TARGET = f"{TOOLCHAIN}/targets/x86_64-linux"

_MOUNT_POINTS = (sandbox.SOURCES, sandbox.OUTPUTS, TOOLCHAIN, DRIVER, "/tmp", "/proc", "/dev")
_LINKS = {
    "/bin": "usr/bin",
    "/lib64": f"{_SYSROOT}/lib64",
    "/usr/lib64": f"{_SYSROOT}/usr/lib64",
    "/usr/bin/sh": f"{TOOLCHAIN}/bin/bash",
    # A build that finds /usr/bin/nvcc takes /usr for the toolkit, as on Debian.
    "/usr/include": f"{_TARGET}/include",
    f"{CUDA}/include": f"{_TARGET}/include",
    f"{CUDA}/lib64": f"{_TARGET}/lib",
    f"{CUDA}/nvvm": f"{TOOLCHAIN}/nvvm",
    f"{CUDA}/targets": f"{TOOLCHAIN}/targets",
}
CUDA_TOOLS = (
    *("bin2c", "compute-sanitizer", "crt", "cu++filt", "cudafe++", "cuobjdump", "fatbinary"),
    *("nvdisasm", "nvlink", "nvprune", "ptxas"),
)
FILES = {
    "/etc/passwd": f"root:x:0:0::/:/bin/sh\ncukiln:x:{sandbox.UID}:{sandbox.UID}::/tmp:/bin/sh\n",
    "/etc/group": f"root:x:0:\ncukiln:x:{sandbox.UID}:\n",
    "/etc/hostname": f"{sandbox.HOSTNAME}\n",
    "/etc/hosts": f"127.0.0.1 localhost {sandbox.HOSTNAME}\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    f"{OWN}/ld.so.preload": f"{WATCHER}\n",
}
SYSTEM_ARCHIVERS = {
    f"/usr/local/bin/{tool}": f"#!/bin/bash\nreal=/usr/bin/{tool}\n{script}"
    for tool, script in ARCHIVERS.items()
}
"""For a host or an image. A conda prefix has its own wrapped in place."""
COMPILED = {
    PRELOAD: ("-shared", "-fPIC", "steady.c", "phase_times.c", "-ldl"),
    FIRST_PRELOAD: ("-shared", "-fPIC", "-nostdlib", "fixed_pid.c"),
    TRACER: ("-shared", "-fPIC", "trace.c", "-ldl"),
    WATCHER: ("-shared", "-fPIC", "watch.c", "sizes.c", "-ldl"),
    HUGE_PAGES: ("-shared", "-fPIC", "huge_pages.c"),
    LINES: ("lines.c",),
    LOCAL_NVCC: ("nvcc.c",),
    TERMINAL: ("terminal.c",),
    SUPERVISOR: ("supervisor.c", "processes.c", "workspace.c", "capabilities.c"),
}
_DEFINES = {
    "FIXED_PID": sandbox.PID,
    "SANDBOX_UID": sandbox.UID,
    "SANDBOX_UMASK": sandbox.UMASK,
    "REAL_NVCC": f'"{REAL_NVCC}"',
    "LOCAL_NVCC": f'"{LOCAL_NVCC}"',
    "NVCC_PROGRAM": f'"{NVCC_PROGRAM}"',
    "PRELOAD": f'"{PRELOAD}"',
    "TRACER": f'"{TRACER}"',
    "ANY_SIZE": f'"{ANY_SIZE}"',
    "PHASE_TIMES": f'"{PHASE_TIMES}"',
    "TERMINAL_SOCKET": f'"{TERMINAL_SOCKET}"',
    "SUPERVISOR": f'"{SUPERVISOR}"',
    "OBJECT_PID": f'"{OBJECT_PID}"',
    "NVCC_TURN": f'"{NVCC_TURN}"',
    "SANDBOX_EPOCH": sandbox.EPOCH,
    "CANONICAL_VARIABLES": ",".join(f'{{"{k}","{v}"}}' for k, v in sandbox.ENVIRONMENT.items()),
}
C_OPTIONS = (
    *("-O2", "-s", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-I."),
    *(f"-D{name}={value}" for name, value in _DEFINES.items()),
)


def build_root(prefix: Path, nvcc_version: str, cache_folder: Path) -> Path:
    """The root for the toolchain at `prefix`, made if need be."""
    name = key_of(prefix.name, nvcc_version, root_inputs())[:20]
    return make_once(cache_folder / "roots" / name, lambda root: _fill(root, prefix, nvcc_version))


@cache
def root_inputs() -> list[str]:
    """The digests of all that decides what is in every root."""
    sources = [Path(__file__), Path(sandbox.__file__), *sorted(PROGRAMS.iterdir())]
    return [digest_of(source.read_bytes()) for source in sources]


def conda_gcc(prefix: Path) -> Path:
    return prefix / f"bin/{_TRIPLE}-gcc"


def place(root: Path, path: str) -> Path:
    target = root / path.lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def add_common_files(root: Path, gcc: Path, links: Mapping[str, str]) -> None:
    """Puts in `links`, and what a root has whatever its toolchain."""
    for path in _MOUNT_POINTS:
        place(root, path).mkdir()
    for path, text in FILES.items():
        place(root, path).write_text(text)
    for path, arguments in COMPILED.items():
        compile_c(gcc, arguments, place(root, path))
    place(root, f"{CUDA}/bin/nvcc").hardlink_to(place(root, LOCAL_NVCC))
    # nvcc finds its libraries at $ORIGIN/../lib.
    own = {NVCC_PROGRAM: REAL_NVCC, f"{OWN}/lib": f"{TOOLCHAIN}/lib"}
    for path, target in {**own, **links}.items():
        place(root, path).symlink_to(target)


def _fill(root: Path, prefix: Path, nvcc_version: str) -> None:
    tools = sorted(tool.name for tool in (prefix / "bin").iterdir())
    links = {
        f"/usr/bin/{tool.removeprefix(f'{_TRIPLE}-')}": f"{TOOLCHAIN}/bin/{tool}" for tool in tools
    }
    links |= {
        f"{CUDA}/bin/{tool}": f"{TOOLCHAIN}/bin/{tool}" for tool in CUDA_TOOLS if tool in tools
    }
    links["/usr/bin/nvcc"] = f"{CUDA}/bin/nvcc"
    if (prefix / CACHE).exists():
        links["/etc/ld.so.cache"] = f"{TOOLCHAIN}/{CACHE}"
    add_common_files(root, conda_gcc(prefix), links | _LINKS)
    # Build files read it to tell distributions apart.
    place(root, "/etc/os-release").write_text('NAME="cukiln"\nID=cukiln\n')
    place(root, _CUDA_VERSION).write_text(f"CUDA Version {nvcc_version}\n")


def compile_c(gcc: Path, arguments: Sequence[str], output: Path) -> None:
    """Runs on the host, since the sandbox needs what is compiled here."""
    argv = [str(gcc), *C_OPTIONS, *arguments, "-o", str(output)]
    environment = {"PATH": f"{gcc.parent}{os.pathsep}{os.defpath}", "TMPDIR": str(output.parent)}
    result = subprocess.run(argv, cwd=PROGRAMS, env=environment, capture_output=True, check=False)
    if result.returncode:
        raise ServiceError(
            "toolchain-broken",
            f"{gcc} failed: {result.stderr.decode(errors='replace').strip()}",
            "Install it again; a toolchain in CUKILN_CACHE comes back once its folder is removed. "
            "It needs x86-64 Linux with glibc.",
        )
