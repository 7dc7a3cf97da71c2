"""The toolchain that cukiln will use for a workload, made ready for the peers too."""

from benchmarks.workload import Workload
from cukiln import catalog
from cukiln.core.sources.file_names import LOCK_FILE
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings
from cukiln_worker.roots.host import this_host
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.provide import provide


def toolchain_for(workload: Workload) -> InstalledToolchain:
    if workload.toolchain == "host":
        lock = Lock(name="host", kind="host", identity=this_host().identity)
    else:
        folder = catalog.recipe_folder(workload.recipe)
        packages = catalog.read_recipe(folder / "cukiln.toml").packages
        locks = (folder / LOCK_FILE).read_text() if packages else None
        lock = catalog.find_toolchain(workload.toolchain, [], packages, locks).lock
    return provide(lock, Settings(), lambda *_: None)
