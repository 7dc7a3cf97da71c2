"""Finds ccache and sccache: in a folder that the user names, or else installed into the cache."""

import subprocess
import sys
from pathlib import Path

from cukiln.conda.install import install_lock
from cukiln.conda.solve import solve_packages
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings

CCACHE, SCCACHE = "ccache=4.14", "sccache==0.16.0"


def launchers(settings: Settings, folder: Path | None) -> dict[str, Path]:
    if folder:
        return {name: folder.absolute() / "bin" / name for name in ("ccache", "sccache")}
    cache, mirror = settings.cache, settings.conda_mirror
    lock = Lock(name="ccache", packages=solve_packages([CCACHE], cache, mirror))
    ccache = install_lock(lock, cache, mirror=mirror, target_prefix=None, progress=lambda *_: None)
    sccache = cache / "benchmarks" / SCCACHE
    if not sccache.exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", str(sccache)]
        subprocess.run([*pip, SCCACHE], check=True)
    return {"ccache": ccache / "bin/ccache", "sccache": sccache / "bin/sccache"}
