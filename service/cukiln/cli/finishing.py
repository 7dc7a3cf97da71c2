"""The common end of `build` and `watch`: follow, fetch, report, and exit as the build did."""

from pathlib import Path
from typing import NoReturn

import typer

from cukiln.cli import summary, terminal
from cukiln.cli.following import follow
from cukiln.cli.problem_printer import ProblemPrinter
from cukiln.client import Build, Client, download


def finish(
    client: Client,
    build: Build,
    *,
    out: Path | None,
    force: bool,
    as_json: bool,
    root: Path | None = None,
) -> NoReturn:
    printer = ProblemPrinter(root)
    build = follow(client, build, out, as_json, printer)
    printer.print_new(build)
    # Also after a failure: that is when an earlier build's files would mislead most.
    if out:
        artifacts = download(client, build.id, out, force=force, notify=terminal.warn)
    else:
        artifacts = [] if as_json else list(client.artifacts(build.id))
    if as_json:
        terminal.note(summary.outcome(build))
        terminal.print_json(build.raw)
    else:
        summary.print_artifacts(artifacts, out)
        terminal.say(summary.outcome(build))
    if any(problem.step for problem in build.problems if problem.severity == "error"):
        terminal.note(f"The whole log: cukiln logs {build.id}")
    raise typer.Exit(summary.exit_status(build))
