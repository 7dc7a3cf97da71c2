"""`cukiln stop`."""

import fcntl
from contextlib import suppress

import typer

from cukiln.cli import terminal
from cukiln.client import CukilnError
from cukiln.client.local import control
from cukiln.client.local.files import START_LOCK, open_lock, read_record
from cukiln.core import wording
from cukiln.folders import home_folder

app = typer.Typer()


@app.command()
def stop() -> None:
    """Stop the local service.

    Unfinished builds continue when it next starts.
    """
    home, record, unfinished = home_folder(), None, 0
    if home.is_dir():
        with open_lock(home / START_LOCK) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if record := read_record(home):
                with suppress(CukilnError):  # Stop it even if it does not answer.
                    unfinished = control.status(home, record).active_builds
                control.stop(home, record)
    terminal.say("Stopped the local service." if record else "No local service is running.")
    if unfinished:
        terminal.note(f"{wording.count(unfinished, 'build')} will continue when it next starts.")
