"""Where a build's CUDA, C++ and Python headers are on this machine, and how clang is told."""

import posixpath
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cukiln import catalog
from cukiln.conda.sealed import make_once
from cukiln.core import sandbox
from cukiln.core.actions.action import Action
from cukiln.core.digest import key_of
from cukiln.core.problems import ServiceError
from cukiln.core.recipe.paths import links_of
from cukiln.core.sandbox_versions import NEWEST
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.roots.host import is_this_host, this_host
from cukiln_worker.roots.root import conda_gcc
from cukiln_worker.workstation.machine import Machine

_ASKED_FOR_BY_CLANG = ("curand_mtgp32_kernel.h", "texture_fetch_functions.h")
"""clang includes these in every CUDA source. One is cuRAND's, and CUDA 13 dropped the other."""
_HOST_MATH = Path(__file__).with_name("nvcc_host_math.h")
_ONLY_IN_GCC = ("omp.h", "quadmath.h")
_FROM_GCC = '#define __malloc__(...)\n#include "%s"\n#undef __malloc__\n'
"""clang has that attribute only without arguments."""


class EditorToolchain:
    def __init__(self, machine: Machine, lock: Lock, paths: Mapping[str, str]) -> None:
        is_here = lock.kind == "conda" or (lock.kind == "host" and is_this_host(lock.identity))
        if not is_here:
            nearest = _nearest_bundled(lock)
            machine.tell(
                f"The headers of {lock.name} are not on this machine, "
                f"so those of {nearest.name} are used instead."
            )
            lock = nearest.with_python(lock.python)
        blank = Action(kind="inspect", toolchain="", tree="", argv=(), outputs=(), sandbox=NEWEST)
        installed = machine.install(blank, lock, machine.settings.cache)
        prefix, is_conda = installed.prefix, lock.kind == "conda"
        self._cuda = prefix / "targets/x86_64-linux" if is_conda else prefix
        self._gcc = conda_gcc(prefix) if is_conda else this_host().gcc
        self._links = links_of(paths)
        self._places = {
            f"{sandbox.CUDA}/targets": prefix / "targets",
            sandbox.CUDA: self._cuda,
            sandbox.TOOLCHAIN: prefix,
            **({"/usr/include": self._cuda / "include"} if is_conda else {"/usr": Path("/usr")}),
            **({sandbox.PYTHON: installed.python} if installed.python else {}),
        }
        self._stand_ins = self._make_stand_ins(machine.settings.cache)
        self._system = self._system_options()

    def mapped(self, path: str) -> str:
        """Follows the recipe's `[paths]`, which may lead into the sources."""
        for link, target in self._links.items():
            if f"{path}/".startswith(f"{link}/"):
                return target + path.removeprefix(link)
        return path

    def locate(self, path: str) -> Path | None:
        for start, place in self._places.items():
            if f"{path}/".startswith(f"{start}/"):
                found = place / posixpath.relpath(path, start)
                return found if found.exists() else None
        return None

    def options(self, *, is_cuda: bool) -> list[str]:
        cuda = [f"--cuda-path={self._cuda}", "-include", str(self._stand_ins / _HOST_MATH.name)]
        return [*self._system, *(cuda if is_cuda else ()), "-idirafter", str(self._stand_ins)]

    def _make_stand_ins(self, cache: Path) -> Path:
        """gcc's own folder stays out, since clang cannot read its stdatomic.h or its intrinsics."""
        own = Path(self._ask("-print-file-name=include").strip()).resolve()
        texts = dict.fromkeys(_ASKED_FOR_BY_CLANG, "") | {_HOST_MATH.name: _HOST_MATH.read_text()}
        texts |= {name: _FROM_GCC % (own / name) for name in _ONLY_IN_GCC if (own / name).exists()}

        def fill(folder: Path) -> None:
            for name, text in texts.items():
                (folder / name).write_text(text)

        return make_once(cache / "clang-headers" / key_of(texts)[:20], fill)

    def _system_options(self) -> list[str]:
        listing = self._ask("-xc++", "-E", "-v", "/dev/null").partition("<...> search starts here:")
        lines = listing[2].partition("End of search list.")[0].splitlines()
        folders = [posixpath.normpath(line.strip()) for line in lines if line.strip()]
        of_cxx = [folder for folder in folders if "/c++" in folder]
        sysroot = self._ask("-print-sysroot").strip()
        return [
            *([f"--sysroot={posixpath.normpath(sysroot)}"] if sysroot else ()),
            *(f"-stdlib++-isystem{folder}" for folder in of_cxx),
        ]

    def _ask(self, *arguments: str) -> str:
        environment = {"PATH": f"{self._gcc.parent}:/usr/bin:/bin", "LC_ALL": "C"}
        answer = subprocess.run(
            [self._gcc, *arguments], env=environment, capture_output=True, text=True
        )
        if answer.returncode:
            cause = f"{self._gcc} failed: {answer.stderr.strip()}"
            raise ServiceError("toolchain-broken", cause, "`cukiln doctor` checks this machine.")
        return answer.stderr + answer.stdout


def _nearest_bundled(lock: Lock) -> Lock:
    def number(version: str) -> int:
        major, minor, *_ = (*map(int, filter(str.isdecimal, version.split("."))), 0, 0)
        return 100 * major + minor

    return min(catalog.toolchains().values(), key=lambda b: abs(number(b.nvcc) - number(lock.nvcc)))
