"""The loader's cache, by which a program in the sandbox finds the toolchain's libraries."""

import shutil
from pathlib import Path

from cukiln.conda.portable.tools import TRIPLE, run_tool
from cukiln.core.sandbox import TOOLCHAIN

CACHE = "etc/ld.so.cache"
"""In the prefix."""
# The sysroot is the loader's own default, gcc keeps older copies, and a stub cannot run.
_LEFT_OUT = {TRIPLE, "stubs"}


def make_loader_cache(folder: Path) -> None:
    tops = [folder / "lib", *sorted(folder.glob("targets/*/lib")), *sorted(folder.glob("*/lib64"))]
    homes = {file.parent.relative_to(folder) for top in tops for file in top.rglob("lib*.so*")}
    kept = sorted(home for home in homes if _LEFT_OUT.isdisjoint(home.parts))
    # ldconfig takes the folder for the root, so for a while the prefix's path leads back there.
    view = folder / TOOLCHAIN.lstrip("/")
    view.parent.mkdir(exist_ok=True)
    view.symlink_to("/")
    (folder / CACHE).parent.mkdir(exist_ok=True)
    listed = (folder / CACHE).with_suffix(".conf")
    listed.write_text("".join(f"{TOOLCHAIN}/{home}\n" for home in kept))
    options = ("-X", "-i", "-f", f"/{listed.relative_to(folder)}", "-C", f"/{CACHE}")
    run_tool(folder, f"{TRIPLE}/sysroot/sbin/ldconfig", "-r", folder, *options, at=folder)
    view.unlink()
    # Its notes hold inode numbers.
    shutil.rmtree(folder / "var/cache/ldconfig", ignore_errors=True)
