"""`python -m cukiln.processes.lock_recipe FILE`: the program behind `cukiln toolchain lock`."""

import posixpath
import sys
from functools import partial
from pathlib import Path

from cukiln.catalog import read_recipe, write_recipe_lock
from cukiln.client.sources.folder import read_folder
from cukiln.core.problems import CukilnError
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.toolchains.lock import PythonEnvironment
from cukiln.processes.reporting import Reporter
from cukiln.pypi.locking import pin_environments
from cukiln.settings import Settings, load_settings


def main() -> int:
    try:
        file, settings = Path(sys.argv[1]), load_settings()
        lock = write_recipe_lock(file, settings, _environments(file, settings))
    except CukilnError as error:
        Reporter().failed(error)
        return error.exit_status
    print(f"Wrote {lock}. Commit it with the recipe.")
    return 0


def _environments(file: Path, settings: Settings) -> list[PythonEnvironment]:
    if (recipe := read_recipe(file)).wheel is None:
        return []
    root, notify = file.parent.resolve(), partial(print, file=sys.stderr)
    tree, folder = read_folder(root, (), notify), posixpath.normpath(recipe.wheel.folder)
    files = ProjectFiles(tree, lambda path: (root / path).read_bytes(), folder)
    return pin_environments(recipe, files, settings, notify)


if __name__ == "__main__":
    sys.exit(main())
