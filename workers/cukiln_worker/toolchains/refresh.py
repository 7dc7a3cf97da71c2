"""Regenerates the bundled locks: python -m cukiln_worker.toolchains.refresh [NAME ...]"""

import json
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from threading import Event

from cukiln.conda.solve import solve_packages
from cukiln.conda.tools import tool_lock_path
from cukiln.core.problems import CukilnError, RefusedError, suggest
from cukiln.core.toolchains.lock import Lock, Package
from cukiln.folders import recipes_folder
from cukiln.settings import Settings, load_settings
from cukiln_worker.executors.choose import choose_executor
from cukiln_worker.roots.provide import provide
from cukiln_worker.toolchains.probe import probe_toolchain

_GCC = "gxx_linux-64=13"
_COMMON = (
    *("sysroot_linux-64=2.28", "make", "cmake", "ninja", "python=3.12", "git", "patch"),
    *("bash", "coreutils", "sed", "grep", "gawk", "findutils", "which", "diffutils", "tar", "gzip"),
    "vim",  # for xxd, which has no package of its own
)
_CUDA = ("cuda-cudart-dev", "cuda-driver-dev", "cuda-cccl", "cuda-cuobjdump", "cuda-nvdisasm")
_TOOLCHAINS = {
    # No cuda-cuxxfilt was on offer for 13.0; c++filt is in every lock.
    "cuda-13.0": ("cuda-version=13.0", "cuda-nvcc==13.0.88", _GCC),
    "cuda-12.9": ("cuda-version=12.9", "cuda-nvcc", "cuda-cuxxfilt", _GCC),
    "cuda-12.8": ("cuda-version=12.8", "cuda-nvcc", "cuda-cuxxfilt", _GCC),
    "cuda-13.2": ("cuda-version=13.2", "cuda-nvcc", "cuda-cuxxfilt", _GCC),
    "cuda-12.6": ("cuda-version=12.6", "cuda-nvcc", "cuda-cuxxfilt", _GCC),
    # conda-forge's nvcc 12.4 forbids gcc 13.
    "cuda-12.4": ("cuda-version=12.4", "cuda-nvcc", "cuda-cuxxfilt", "gxx_linux-64=12"),
}
_TOOLS = {"redis-server": "redis-server", "bwrap": "bubblewrap"}
_CUPTIS = {name.replace("cuda", "cupti"): specs[0] for name, specs in _TOOLCHAINS.items()}


def refresh(names: Sequence[str], settings: Settings) -> None:
    cache, mirror = settings.cache, settings.conda_mirror
    known = [*_TOOLCHAINS, *_TOOLS, *_CUPTIS]
    for name in set(names) - set(known):
        raise RefusedError("unknown-toolchain", f"There is no lock {name}.", suggest(name, known))
    # Solved first and then preferred, so that the locks share these packages on disk.
    shared = solve_packages([*_COMMON, _GCC], cache, mirror)
    for name in names or known:
        if name in _TOOLS:
            packages = solve_packages([_TOOLS[name]], cache, mirror, shared)
            _write(Lock(name=name, packages=packages), tool_lock_path(name))
        elif name in _CUPTIS:
            packages = solve_packages(["cuda-cupti", _CUPTIS[name]], cache, mirror)
            alone = tuple(each for each in packages if each.name == "cuda-cupti")
            _write(Lock(name=name, packages=alone), tool_lock_path(name))
        else:
            packages = solve_packages([*_COMMON, *_CUDA, *_TOOLCHAINS[name]], cache, mirror, shared)
            _write(_described(name, packages, settings), recipes_folder() / f"locks/{name}.json")


def _described(name: str, packages: tuple[Package, ...], settings: Settings) -> Lock:
    """A lock with what its own nvcc says of itself."""
    toolchain = provide(Lock(name=name, packages=packages), settings, lambda done, total: None)
    with tempfile.TemporaryDirectory() as scratch, closing(choose_executor(settings)) as executor:
        workspace = Path(scratch)
        for part in ("src", "out", "tmp"):
            (workspace / part).mkdir()
        with executor.session(toolchain, workspace, settings.limits, Event()) as session:
            return probe_toolchain(toolchain.lock, session)


def _write(lock: Lock, path: Path) -> None:
    """One package a line, so that a refresh reads well as a diff."""
    fields = lock.model_dump(mode="json")
    packages = ",\n".join(f"    {json.dumps(package)}" for package in fields.pop("packages"))
    head = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in fields.items() if value)
    path.write_text(f'{{\n{head}  "packages": [\n{packages}\n  ]\n}}\n')
    print(f"{path.name}: {sum(package.size for package in lock.packages) >> 20} MiB", flush=True)


if __name__ == "__main__":
    try:
        refresh(sys.argv[1:], load_settings())
    except CukilnError as error:
        sys.exit(str(error))
