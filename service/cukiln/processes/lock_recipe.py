"""`python -m cukiln.processes.lock_recipe FILE`: the program behind `cukiln toolchain lock`."""

import sys
from pathlib import Path

from cukiln.catalog import write_recipe_lock
from cukiln.core.problems import CukilnError
from cukiln.processes.reporting import Reporter
from cukiln.settings import load_settings


def main() -> int:
    try:
        lock = write_recipe_lock(Path(sys.argv[1]), load_settings())
    except CukilnError as error:
        Reporter().failed(error)
        return error.exit_status
    print(f"Wrote {lock}. Commit it with the recipe.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
