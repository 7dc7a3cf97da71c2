"""The sandbox's root: links that make a conda prefix look like a classic system, and our C."""

import os
import subprocess
from functools import cache
from pathlib import Path

from cukiln.conda.sealed import make_once
from cukiln.core import sandbox
from cukiln.core.digest import digest_of, key_of
from cukiln.core.problems import ServiceError
from cukiln.core.sandbox import CUDA, TOOLCHAIN

REAL_NVCC = f"{TOOLCHAIN}/bin/nvcc"
PRELOAD = "/usr/local/lib/cukiln/fixed-pid.so"
"""The LD_PRELOAD of nvcc and of all its steps: a constant `getpid()`."""
TRACER = "/usr/local/lib/cukiln/trace.so"
"""A preload that lists the paths that a compile looks at."""
SUPERVISOR = "/usr/local/lib/cukiln/supervisor"

_PROGRAMS = Path(__file__).with_name("programs")
_TRIPLE = "x86_64-conda-linux-gnu"
_SYSROOT = f"{TOOLCHAIN}/{_TRIPLE}/sysroot"
_TARGET = f"{TOOLCHAIN}/targets/x86_64-linux"

_MOUNT_POINTS = (sandbox.SOURCES, sandbox.OUTPUTS, TOOLCHAIN, "/tmp", "/proc", "/dev")
_LINKS = {
    "/bin": "usr/bin",
    "/lib64": f"{_SYSROOT}/lib64",
    "/usr/lib64": f"{_SYSROOT}/usr/lib64",
    "/usr/bin/sh": f"{TOOLCHAIN}/bin/bash",
    f"{CUDA}/include": f"{_TARGET}/include",
    f"{CUDA}/lib64": f"{_TARGET}/lib",
    f"{CUDA}/nvvm": f"{TOOLCHAIN}/nvvm",
    f"{CUDA}/targets": f"{TOOLCHAIN}/targets",
}
_CUDA_TOOLS = (
    *("bin2c", "compute-sanitizer", "crt", "cu++filt", "cudafe++", "cuobjdump", "fatbinary"),
    *("nvdisasm", "nvlink", "nvprune", "ptxas"),
)
_FILES = {
    "/etc/passwd": f"root:x:0:0::/:/bin/sh\ncukiln:x:{sandbox.UID}:{sandbox.UID}::/tmp:/bin/sh\n",
    "/etc/group": f"root:x:0:\ncukiln:x:{sandbox.UID}:\n",
    "/etc/hostname": f"{sandbox.HOSTNAME}\n",
    "/etc/hosts": f"127.0.0.1 localhost {sandbox.HOSTNAME}\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}
_COMPILED = {
    PRELOAD: ("-shared", "-fPIC", "-nostdlib", "fixed_pid.c"),
    TRACER: ("-shared", "-fPIC", "trace.c", "-ldl"),
    f"{CUDA}/bin/nvcc": ("nvcc.c",),
    SUPERVISOR: ("supervisor.c", "processes.c", "workspace.c"),
}
_DEFINES = {
    "FIXED_PID": sandbox.PID,
    "SANDBOX_UID": sandbox.UID,
    "SANDBOX_UMASK": sandbox.UMASK,
    "REAL_NVCC": f'"{REAL_NVCC}"',
    "PRELOAD": f'"{PRELOAD}"',
    "NVCC_TURN": '"/dev/shm/.nvcc-turn"',
}


def build_root(prefix: Path, cache_folder: Path) -> Path:
    """The root for the toolchain at `prefix`, made if need be."""
    name = key_of(prefix.name, _makings())[:20]
    return make_once(cache_folder / "roots" / name, lambda root: _fill(root, prefix))


@cache
def _makings() -> list[str]:
    sources = [Path(__file__), Path(sandbox.__file__), *sorted(_PROGRAMS.iterdir())]
    return [digest_of(source.read_bytes()) for source in sources]


def _fill(root: Path, prefix: Path) -> None:
    def place(path: str) -> Path:
        target = root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    for path in _MOUNT_POINTS:
        place(path).mkdir()
    for path, text in _FILES.items():
        place(path).write_text(text)
    for path, arguments in _COMPILED.items():
        _compile(prefix, arguments, place(path))

    tools = sorted(tool.name for tool in (prefix / "bin").iterdir())
    links = {
        f"/usr/bin/{tool.removeprefix(f'{_TRIPLE}-')}": f"{TOOLCHAIN}/bin/{tool}" for tool in tools
    }
    links |= {
        f"{CUDA}/bin/{tool}": f"{TOOLCHAIN}/bin/{tool}" for tool in _CUDA_TOOLS if tool in tools
    }
    links["/usr/bin/nvcc"] = f"{CUDA}/bin/nvcc"
    for path, target in (links | _LINKS).items():
        place(path).symlink_to(target)


def _compile(prefix: Path, arguments: tuple[str, ...], output: Path) -> None:
    """Runs on the host, since the sandbox needs what is compiled here."""
    argv = [
        str(prefix / f"bin/{_TRIPLE}-gcc"),
        *("-O2", "-s", "-Wall", "-Wextra", "-D_GNU_SOURCE", *arguments, "-o", str(output)),
        *(f"-D{name}={value}" for name, value in _DEFINES.items()),
    ]
    environment = {"PATH": f"{prefix}/bin{os.pathsep}{os.defpath}", "TMPDIR": str(output.parent)}
    result = subprocess.run(argv, cwd=_PROGRAMS, env=environment, capture_output=True, check=False)
    if result.returncode:
        raise ServiceError(
            "toolchain-broken",
            f"The toolchain's gcc failed: {result.stderr.decode(errors='replace').strip()}",
            f"Remove {prefix} to have it installed again. It needs x86-64 Linux with glibc.",
        )
