"""The common end of `build` and `watch`: follow, fetch, report, and exit as the build did."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import typer

from cukiln.cli import summary, terminal
from cukiln.cli.following import follow
from cukiln.cli.installing import how_to_install
from cukiln.cli.problem_printer import ProblemPrinter
from cukiln.cli.timing_tables import measurements, print_measurements
from cukiln.client import Build, Client, CukilnError, download
from cukiln.client.layout import placed_artifacts

LONG_BUILD_SECONDS = 20
_SLOWEST_NAMED = 3


def document_of(build: Build, is_wheel: bool) -> Mapping[str, Any]:
    """One wheel is printed as a matrix of one, so that a script need not tell them apart."""
    is_alone = (is_wheel or build.wheel) and not build.combinations
    return {**build.raw, "builds": [build.raw]} if is_alone else build.raw


def finish(
    client: Client,
    build: Build,
    *,
    out: Path | None,
    force: bool,
    as_json: bool,
    root: Path | None = None,
    is_wheel: bool = False,
    is_for_times: bool = False,
) -> NoReturn:
    printer = ProblemPrinter(root)
    build = follow(client, build, out, as_json, printer)
    printer.print_new(build)
    # Also after a failure: that is when an earlier build's files would mislead most.
    if out:
        artifacts = download(client, build, out, force=force, notify=terminal.warn)
    else:
        artifacts = [] if as_json or is_for_times else list(placed_artifacts(client, build))
    if as_json:
        terminal.note(summary.outcome(build))
        timed = measurements(client, build.id) if is_for_times and not build.builds else {}
        terminal.print_json({**document_of(build, is_wheel), **timed})
    else:
        summary.print_builds(build)
        summary.print_artifacts(artifacts, out)
        for each in build.builds or [build]:
            if each.benchmarks.measured or each.benchmarks.same_bytes:
                terminal.say(f"\n{each.label}:" if each.label else "")
                print_measurements(each.id, measurements(client, each.id), is_whole=False)
        _name_slowest_units(client, build)
        terminal.say(summary.outcome(build))
    if build.publish and build.status == "succeeded":
        wheels = [each.path for each in placed_artifacts(client, build) if "/" not in each.path]
        terminal.note(how_to_install(build.publish, wheels))
    if any(problem.step for problem in build.problems if problem.severity == "error"):
        terminal.note(f"The whole log: cukiln logs {build.id}")
        if _has_failed_in_a_sandbox(client, build):
            terminal.note(f"A shell in the failed step: cukiln shell {build.id}")
    raise typer.Exit(summary.exit_status(build))


def _has_failed_in_a_sandbox(client: Client, build: Build) -> bool:
    failed = (step for each in build.builds or [build] for step in client.steps(each.id, "failed"))
    return any(step.exit_status for step in failed)


def _name_slowest_units(client: Client, build: Build) -> None:
    if build.status != "succeeded" or not (build.started_at and build.finished_at):
        return
    if (build.finished_at - build.started_at).total_seconds() < LONG_BUILD_SECONDS:
        return
    from cukiln.cli.profile_tables import slowest_in_a_line

    # An older service has no profiles, and neither has a matrix.
    with suppress(CukilnError):
        if (profile := client.profile(build.id)).slowest:
            terminal.say(slowest_in_a_line(profile, _SLOWEST_NAMED))
