"""The smallest sandbox that runs a linked test: glibc and the supervisor, from the blob store."""

import shutil
from pathlib import Path

from cukiln.conda.sealed import make_once
from cukiln.core import sandbox
from cukiln.core.digest import key_of
from cukiln.core.toolchains.lock import Lock
from cukiln.store.blobs import BlobStore
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.root import DRIVER, FILES, SUPERVISOR, place, root_inputs

_FOLDERS = (
    *(sandbox.SOURCES, sandbox.OUTPUTS, sandbox.TOOLCHAIN, sandbox.PYTHON, DRIVER),
    *("/tmp", "/proc", "/dev", "/usr/lib64"),
)
# Each distribution's loader looks in folders of its own.
_LINKS = {"/lib64": "usr/lib64", "/lib": "usr/lib64"}


def provide_bare(runtime: str, blobs: BlobStore, cache: Path) -> InstalledToolchain:
    def fill(root: Path) -> None:
        for path in _FOLDERS:
            place(root, path).mkdir()
        for path, target in _LINKS.items():
            place(root, path).symlink_to(target)
        for path, text in FILES.items():
            place(root, path).write_text(text)
        for path, entry in blobs.tree(runtime).items():
            file = place(root, SUPERVISOR if path == "supervisor" else f"/usr/{path}")
            shutil.copyfile(blobs.path(entry.content), file)
            file.chmod(0o755)

    root = make_once(cache / "roots" / key_of("bare", runtime, root_inputs(), _FOLDERS)[:20], fill)
    return InstalledToolchain(Lock(name="a bare sandbox"), root / sandbox.TOOLCHAIN[1:], root)
