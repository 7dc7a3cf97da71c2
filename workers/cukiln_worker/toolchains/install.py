"""`python -m cukiln_worker.toolchains.install NAME`: runs `cukiln toolchain install`."""

import sys
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from cukiln.catalog import find_toolchain, read_lock_file
from cukiln.conda.download_retries import retrying_downloads
from cukiln.core.problems import CukilnError, RefusedError
from cukiln.core.sources.file_names import LOCK_FILE
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import load_settings
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.provide import provide


def install(name: str) -> InstalledToolchain:
    """`name` is a bundled toolchain's, or the path of a recipe's lock file."""
    lock = _lock(name)
    if lock.kind != "conda":
        cause = f"{name} is not a conda toolchain, so it cannot be installed or exported."
        raise RefusedError("not-conda", cause, "`cukiln toolchain list` shows those that are.")
    columns = (*Progress.get_default_columns(), DownloadColumn())
    settings = load_settings()
    with (
        retrying_downloads(settings.fetch_retry_seconds),
        Progress(*columns, console=Console(stderr=True), transient=True) as bar,
    ):
        task = bar.add_task(f"Installing {lock.name}")
        return provide(
            lock, settings, lambda done, total: bar.update(task, completed=done, total=total)
        )


def _lock(name: str) -> Lock:
    if not name.endswith(".lock") or not Path(name).is_file():
        return find_toolchain(name, (), (), None).lock
    locks = read_lock_file(Path(name).read_bytes())
    if len(locks) != 1:
        raise RefusedError(
            "ambiguous-lock",
            f"{name} contains {len(locks)} toolchains.",
            f"Name a {LOCK_FILE} with exactly one. `cukiln toolchain lock` rewrites the file.",
        )
    return locks[0]


def main(name: str) -> int:
    try:
        installed = install(name)
    except CukilnError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    print(f"{installed.lock.name} is installed in {installed.prefix}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
