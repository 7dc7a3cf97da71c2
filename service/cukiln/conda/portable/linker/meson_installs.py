"""Fits a run path to what Meson does on installing.

It overwrites the run path in place: the target's `install_rpath`, then every entry that is neither
its own nor a run of X, with which it makes room. It fails if that is longer than the old one.
"""

from __future__ import annotations

import fcntl
import json
import os
from typing import Any

from .run_paths import Link, Places, from_origin, in_real_folder, joined, portable


def is_build_folder() -> bool:
    return os.path.isfile("meson-info/intro-installed.json")


def settle(link: Link, asked: list[str], places: Places) -> str:
    """The link's run path, with room for the installed one. `asked` is what Meson gave."""
    entries = [entry for entry in link.run_path.split(":") if entry.strip("X")]
    homes = {in_real_folder(path): os.path.dirname(to) for path, to in _read("installed").items()}
    if (home := homes.get(link.output)) is None:
        return joined(entries)
    entries += [from_origin(homes[each], home) for each in link.libraries if each in homes]
    plan = _read("install_plan").get("targets", {}).get(link.output, {})
    # Before 1.6 it does not tell, but it has left room for it.
    room = len(plan.get("install_rpath", ":".join(asked)) or "")
    if own := plan.get("install_rpath"):
        mended = joined(portable(own.split(":"), home, places))
        if mended != own and _replace_install_rpath(link.output, mended):
            room = len(mended)
    return joined(filter(None, [*entries, "X" * room]))


def _replace_install_rpath(output: str, run_path: str) -> bool:
    """False where the project runs a Meson of its own, without which its data cannot be read."""
    import pickle
    import site

    site.main()
    with open("meson-private/install.dat", "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            data = pickle.load(file)
        except (ImportError, AttributeError):
            return False
        for target in data.targets:
            if in_real_folder(target.fname) == output:
                target.install_rpath = run_path
        file.seek(0)
        file.write(pickle.dumps(data))
        file.truncate()
    return True


def _read(name: str) -> dict[str, Any]:
    try:
        with open(f"meson-info/intro-{name}.json", "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {}
