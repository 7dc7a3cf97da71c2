"""`python -m cukiln_worker.toolchains.install NAME`: what `cukiln toolchain install` becomes."""

import sys

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from cukiln.app.catalog import toolchains
from cukiln.core.problems import CukilnError
from cukiln.core.toolchain_choice import choose_toolchain
from cukiln.settings import load_settings
from cukiln_worker.toolchains.provide import provide


def main(name: str) -> int:
    columns = (*Progress.get_default_columns(), DownloadColumn())
    try:
        lock = choose_toolchain(name, [], toolchains())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(f"Installing {lock.name}")
            installed = provide(
                lock,
                load_settings(),
                lambda done, total: bar.update(task, completed=done, total=total),
            )
    except CukilnError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    print(f"{lock.name} is installed in {installed.prefix}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
