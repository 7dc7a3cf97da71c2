"""The wrapper of make and the seed for gcc, for a host or an image. A conda prefix has its own."""

import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cukiln.conda.remaking import make_wrapper
from cukiln.conda.seeding import SEEDER, SEEDER_NAME, seed_specs
from cukiln.core.sandbox_versions import Traits
from cukiln_worker.roots.host import SYSTEM_PATH
from cukiln_worker.roots.root import OWN

HOSTS_LOCAL = "/opt/host-local"
_SEEDER = f"{OWN}/{SEEDER_NAME}"
_REAL_MAKE = f"{OWN}/make"
_WRAPPER = f"{OWN}/make-wrapper"
_SPECS = f"{OWN}/seed.specs"

# An image's make is wrapped in place, so under every name and path.
_WRAP_MAKE = f"""\
chmod 755 {_WRAPPER}
if make=$(command -v make); then
    make=$(readlink -f "$make")
    mv "$make" {_REAL_MAKE}
    cp {_WRAPPER} "$make"
fi
"""
# gcc reads the specs in its own folder in place of the built-in ones, and those above it as well.
_ADD_SPECS = f"""\
chmod 755 {_SEEDER}
own=$(gcc -print-search-dirs | sed -n 's/^install: //p')
if [ -f "$own/specs" ]; then specs=$own/specs; else specs=$own/../specs; fi
{{ [ ! -s "$specs" ] || echo; cat {_SPECS}; }} >>"$specs"
"""


class ImageTools(NamedTuple):
    files: dict[str, str]
    commands: list[str]


def image_tools(traits: Traits) -> ImageTools:
    tools = ImageTools({}, [])
    if traits.remakes_shipped_files:
        tools.files[_WRAPPER] = make_wrapper(_REAL_MAKE)
        tools.commands.append(_WRAP_MAKE)
    if traits.seeds_gcc:
        tools.files.update({_SEEDER: SEEDER, _SPECS: seed_specs(_SEEDER)})
        tools.commands.append(_ADD_SPECS)
    return tools


class HostTools(NamedTuple):
    """The host's files are read-only, so ours are mounted over them."""

    files: dict[str, str]
    """Executable files of the root."""
    points: list[str]
    """Empty folders of the root."""
    binds: list[tuple[str, str]]
    """In order. A relative source is in the root, and an absolute one is the host's."""


def host_tools(traits: Traits, gcc: Path) -> HostTools:
    tools = HostTools({}, [], [])
    if traits.remakes_shipped_files and (make := _host_make()):
        # The host's own /usr/local is seen elsewhere, behind links.
        seen_at = make.replace("/usr/local/", f"{HOSTS_LOCAL}/", 1)
        tools.files.update({_WRAPPER: make_wrapper(_REAL_MAKE), _REAL_MAKE: ""})
        tools.binds.extend([(make, _REAL_MAKE), (_WRAPPER[1:], seen_at)])
    if traits.seeds_gcc and (versions := _gcc_versions(gcc)):
        # No file can be added to that folder, so ours takes its place and shows what it held.
        view, held = f"{OWN}/gcc", sorted(versions.iterdir())
        tools.files.update({_SEEDER: SEEDER, f"{view}/specs": seed_specs(_SEEDER)})
        tools.points.extend(f"{view}/{each.name}" for each in held)
        tools.binds.extend([(view[1:], str(versions)), *((str(each), str(each)) for each in held)])
    return tools


def _host_make() -> str | None:
    found = shutil.which("make", path=SYSTEM_PATH)
    make = Path(found).resolve() if found else None
    return str(make) if make and make.is_relative_to("/usr") else None


@cache
def _gcc_versions(gcc: Path) -> Path | None:
    """The folder in which a distribution's gcc looks for more specs, if it has only folders."""
    said = subprocess.run([gcc, "-print-libgcc-file-name"], capture_output=True, text=True).stdout
    folder = Path(said.strip()).resolve().parent.parent
    is_usual = folder.match("/usr/lib*/gcc/*") and all(map(Path.is_dir, folder.iterdir()))
    return folder if is_usual else None
