"""The CUDA toolkit and the compiler that are installed on this machine, and their hash."""

import hashlib
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cukiln.core.digest import key_of
from cukiln.core.problems import CukilnError, RefusedError

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_PROGRAMS = (
    *("cicc", "cudafe++", "fatbinary", "nvlink", "ptxas"),
    *("ar", "as", "g++", "gcc", "ld"),
)
_RUNTIME = ("libcudart_static.a", "libcudadevrt.a")

_Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Host:
    toolkit: Path
    gcc: Path
    identity: str
    stamps: dict[str, _Stamp]
    """Of every file that went into the identity, and of the headers' folders."""


_known: dict[Path, Host] = {}
_looking = threading.Lock()


def find_nvcc() -> Path | None:
    homes = [home for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    folders = [*(f"{home}/bin" for home in homes), *os.get_exec_path(), "/usr/local/cuda/bin"]
    found = shutil.which("nvcc", path=os.pathsep.join(folders))
    return Path(found).resolve() if found else None


def this_host() -> Host:
    """Hashed again whenever a file has changed, so that an upgrade cannot poison the cache."""
    nvcc = find_nvcc()
    if nvcc is None:
        raise RefusedError(
            "no-host-toolkit",
            "The worker has no nvcc in CUDA_HOME, CUDA_PATH, the PATH or /usr/local/cuda.",
            "Install a CUDA toolkit there, or choose a pinned toolchain such as cuda-12.9.",
        )
    with _looking:
        host = _known.get(nvcc)
        if host is None or _stamps(host.stamps) != host.stamps:
            host = _known[nvcc] = _identify(nvcc)
        return host


def is_this_host(identity: str) -> bool:
    """False also where this machine has no usable toolkit."""
    try:
        return this_host().identity == identity
    except CukilnError:
        return False


def _identify(nvcc: Path) -> Host:
    steps = _ask(nvcc, "--dryrun", "-cubin", "-x", "cu", "/dev/null")
    said = dict(re.findall(r"^#\$ (\w+)=(.*)", steps, re.MULTILINE))
    if "_HERE_" not in said:
        raise _unfit(f"{nvcc} did not say where its toolkit is")
    here = Path(said["_HERE_"]).resolve()
    search = f"{said.get('CICC_PATH', here)}:{said.get('PATH', SYSTEM_PATH)}"
    programs = {name: Path(at) for name in _PROGRAMS if (at := shutil.which(name, path=search))}
    if "gcc" not in programs:
        raise _unfit(f"there is no gcc in {SYSTEM_PATH}")
    gcc = programs["gcc"]
    files = [nvcc, here / "nvcc", here / "nvcc.profile", *programs.values()]
    files += [Path(_ask(gcc, f"-print-prog-name={name}")) for name in ("cc1", "cc1plus")]
    files += sorted(Path(said.get("NVVMIR_LIBRARY_DIR", here)).glob("*.bc"))
    for folder in re.findall(r'-L([^"]+)', said.get("LIBRARIES", "")):
        files += [Path(folder, name) for name in _RUNTIME]
    # Debian keeps the toolkit's headers among the system's.
    includes = re.findall(r'-I([^"]+)', said.get("INCLUDES", "")) or ["/usr/include/crt"]
    headers = [path for folder in includes for path in (Path(folder), *Path(folder).rglob("*"))]
    stamps = _stamps(map(str, [*files, *headers]))
    identity = key_of(
        [_hash(file) for file in files[1:] if file.is_file()],
        # Line info records a header's mtime.
        sorted(
            [file.name, int(file.stat().st_mtime), _hash(file)]
            for file in headers
            if file.is_file()
        ),
    )
    return Host(here.parent, gcc, identity, stamps)


def _ask(program: Path, *arguments: str) -> str:
    try:
        result = subprocess.run(
            [program, *arguments],
            env={"PATH": SYSTEM_PATH},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _unfit(str(error)) from error
    said = (result.stdout + result.stderr).strip()
    if result.returncode:
        raise _unfit(f"{program} failed: {said[-1000:]}")
    return said


def _unfit(reason: str) -> RefusedError:
    return RefusedError(
        "unfit-toolchain",
        f"The worker's CUDA toolkit cannot be used: {reason}.",
        "Install g++ and a full toolkit there, or choose a pinned toolchain such as cuda-12.9.",
    )


def _hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _stamps(paths: Iterable[str]) -> dict[str, _Stamp]:
    def stamp(path: str) -> _Stamp:
        try:
            status = os.stat(path)  # noqa: PTH116 (thousands for each action)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns

    return {path: stamp(path) for path in paths}
