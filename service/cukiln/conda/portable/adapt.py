"""The changes to a prefix in a sandbox that has the trait `links_portably`."""

import os
import tempfile
from functools import cache
from pathlib import Path

from cukiln.conda.portable.loader_cache import make_loader_cache
from cukiln.conda.portable.newer_parts import make_archive
from cukiln.conda.portable.stubs import exports_of, make_stub, newest_versions, old_versions
from cukiln.conda.portable.tools import OWN, TRIPLE, replace
from cukiln.conda.portable.wrapping import wrap_programs
from cukiln.core.digest import digest_of, key_of
from cukiln.core.sandbox import TOOLCHAIN
from cukiln.core.toolchains import baseline


@cache
def revision() -> str:
    """Part of such a prefix's name."""
    sources = [*sorted(Path(__file__).parent.rglob("*.py")), Path(baseline.__file__)]
    return key_of([digest_of(source.read_bytes()) for source in sources])


def link_portably(folder: Path) -> None:
    """For a prefix that will be seen at TOOLCHAIN, while its tools still run on the host."""
    for specs in folder.glob(f"lib/gcc/{TRIPLE}/*/specs"):
        (folder / OWN).mkdir(parents=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _replace_runtimes(folder, specs.parent, Path(scratch))
        replace(specs, specs.read_text().replace(f"%{{!static:-rpath {TOOLCHAIN}/lib}}", ""))
        make_loader_cache(folder)
        wrap_programs(folder)


def _replace_runtimes(folder: Path, gcc: Path, scratch: Path) -> None:
    """-lstdc++ and -lgcc_s become a stub of the old library, and an archive for all that is new."""
    own = folder / OWN
    exports = exports_of(folder, folder / "lib/libgcc_s.so.1")
    make_stub(folder, exports, old_versions(exports), own / "libgcc_s.so.1", scratch)
    exports = exports_of(folder, folder / "lib/libstdc++.so.6")
    old = old_versions(exports)
    new = {each.name for each in exports} - old.keys()
    rest = make_archive(folder, gcc / "libstdc++.a", old, new, own / "libstdc++_newer.a", scratch)
    # Only what a newer gcc compiled uses the rest. It then needs the toolchain's own library.
    defaults = old | newest_versions(each for each in exports if each.name in rest)
    make_stub(folder, exports, defaults, own / "libstdc++.so.6", scratch)
    # A project that names the toolchain's lib folder with -L finds the link there first.
    for home in (gcc, folder / "lib"):
        way = os.path.relpath(own, home)
        parts = f"{way}/libstdc++.so.6 {way}/libstdc++_newer.a AS_NEEDED(-lm)"
        replace(home / "libstdc++.so", f"INPUT({parts})\n")
        replace(home / "libgcc_s.so", f"GROUP({way}/libgcc_s.so.1 -lgcc)\n")
