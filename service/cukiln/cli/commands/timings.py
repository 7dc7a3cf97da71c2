"""`cukiln timings`."""

from typing import Annotated

import typer

from cukiln.cli import options, terminal
from cukiln.cli.timing_tables import measurements, print_measurements
from cukiln.client import Client, connect
from cukiln.core.timing import wording

app = typer.Typer()


@app.command()
def timings(
    build_id: options.BuildId,
    search: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Show only rows whose kernel, benchmark or variant contains TEXT."
        ),
    ] = None,
    history: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Show the kernel of row N across the project's earlier builds."
        ),
    ] = None,
    wide: Annotated[bool, typer.Option("--wide", help="Show full kernel names.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the results of a build's benchmarks."""
    with connect(terminal.note) as client:
        if history is not None:
            _print_history(client, build_id, history, as_json)
            return
        build = client.build(build_id)
        report = measurements(client, build.id, search)
    if as_json:
        terminal.print_json(report)
    elif report["runs"] and build.finished_at:
        terminal.say(f"Build {build.id}, {terminal.moment(build.finished_at)}:\n")
        print_measurements(build.id, report, is_whole=True, wide=wide)
    else:
        terminal.say(
            "No benchmark has run: the recipe has none, or the build did not get that far."
        )


def _print_history(client: Client, build_id: str, number: int, as_json: bool) -> None:
    past = list(client.past_timings(build_id, number))
    rows = [("BUILD", "WHEN", "COMMIT", "TIME", "AGAINST ITS BASELINE", "VERDICT")]
    for each in past:
        timing = each.timing
        is_paired = timing.against and timing.against.build != timing.build
        compared = ("", "")
        if is_paired and timing.ratio and timing.verdict:
            compared = (
                wording.change_within(timing.ratio, timing.low, timing.high),
                timing.verdict,
            )
        when, commit = terminal.moment(each.created_at), (each.commit or "")[:12]
        rows.append((timing.build, when, commit, wording.time(timing.nanoseconds), *compared))
    terminal.print_list(past, rows, as_json)
