"""`cukiln doctor`."""

import typer

from cukiln.cli import options, terminal
from cukiln.cli.checkup import run_checks

app = typer.Typer()


@app.command()
def doctor(as_json: options.Json = False) -> None:
    """Check the setup, and say how to fix what is missing."""
    checks = []
    for check in run_checks():
        checks.append(check)
        if not as_json:
            lines = f"{check.detail}\n{check.remedy}".strip().replace("\n", "\n" + " " * 16)
            terminal.say(f"{'ok' if check.ok else 'FAIL':6}{check.check:9} {lines}")
    if as_json:
        terminal.print_json({"items": [check._asdict() for check in checks]})
    raise typer.Exit(0 if all(check.ok for check in checks) else 1)
