"""The toolchain that cukiln will use for a workload, made ready for the peers too."""

from pathlib import Path

from benchmarks.workload import Workload
from cukiln import catalog
from cukiln.core.sources.file_names import LOCK_FILE
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings
from cukiln_worker.roots.host import this_host
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.provide import provide


def lock_for(name: str, recipe_folder: Path) -> Lock:
    if name == "host":
        return Lock(name="host", kind="host", identity=this_host().identity)
    packages = catalog.read_recipe(recipe_folder / "cukiln.toml").packages
    locks = (recipe_folder / LOCK_FILE).read_text() if packages else None
    return catalog.find_toolchain(name, [], packages, locks).lock


def toolchain_for(workload: Workload) -> InstalledToolchain:
    lock = lock_for(workload.toolchain, catalog.recipe_folder(workload.recipe))
    return provide(lock, Settings(), lambda *_: None)
