"""`with_wheel.py WHEEL COMMAND…`: installs the wheel with pip, and becomes the command."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

_PREFIX = "/tmp/installed"


def main(wheel: str, *command: str) -> None:
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--quiet"]
    options = ["--no-index", "--no-compile", "--no-cache-dir", "--no-warn-script-location"]
    if status := subprocess.run([*pip, "install", *options, "--prefix", _PREFIX, wheel]).returncode:
        sys.exit(status)
    site = Path(sysconfig.get_path("platlib", vars={"platbase": _PREFIX}))
    # The wheel's libraries look for those of other packages beside their own.
    for package in Path(sysconfig.get_path("platlib")).iterdir():
        if package.is_dir() and package.name.isidentifier() and not (site / package.name).exists():
            (site / package.name).symlink_to(package.resolve())
    os.environ["PATH"] = f"{_PREFIX}/bin:{sys.prefix}/bin:{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = ":".join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
    # Or the package's folder among the sources would hide the installed one.
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}. If it is a package, list it in `test_requires`.")


if __name__ == "__main__":
    main(*sys.argv[1:])
