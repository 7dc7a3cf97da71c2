"""Finds the options that can change a rebuild's bytes, in a driver's log and build files.

A host command that is neither printed nor written to a build file is missed.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from cukiln.core.checks.unstable import unstable_options
from cukiln.core.drivers.record import Compile
from cukiln.core.limits import MIB
from cukiln_worker.driver.snapshot import Snapshot

# CMake and Meson print no commands, but write them here.
_COMMAND_FILES = ("build.ninja", "flags.make", "link.txt")
_MOST_READ = 64 * MIB
# A line that merely names an option, as a configure script's check does, has neither.
_COMMAND = re.compile(r" -[co] ")


def find_unstable_options(
    log: bytes, snapshot: Snapshot, compiles: Iterable[Compile]
) -> tuple[str, ...]:
    printed = filter(_COMMAND.search, log.decode(errors="replace").splitlines())
    relayed = (" ".join(one.step.action.argv) for one in compiles)
    return tuple(sorted(unstable_options([*printed, *relayed, *_written(snapshot)])))


def _written(snapshot: Snapshot) -> Iterator[str]:
    room = _MOST_READ
    for path in sorted(snapshot.folder.present):
        if posixpath.basename(path) in _COMMAND_FILES and snapshot.is_made(path):
            with suppress(OSError), snapshot.folder.open(path) as file:
                room -= len(content := file.read(room))
                yield from content.decode(errors="replace").splitlines()
