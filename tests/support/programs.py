"""Programs that tests run on the host and that a fresh machine may lack."""

import os
import shutil

from support.backends import installed

PROGRAMS = ("curl", "git", "git-lfs", "jq", "xz")


def provide_programs() -> None:
    """Where any is missing, puts those of programs.json on the PATH, after the machine's own."""
    if not all(map(shutil.which, PROGRAMS)):
        os.environ["PATH"] += f"{os.pathsep}{installed('programs') / 'bin'}"
