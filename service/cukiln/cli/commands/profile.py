"""`cukiln profile`."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options, profile_tables, terminal
from cukiln.client import Client, RefusedError, TooLargeError, connect
from cukiln.client.calls import build_path

app = typer.Typer()


@app.command()
def profile(
    build_id: options.BuildId,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Rows in each table.")] = 10,
    unit: Annotated[
        str | None,
        typer.Option(
            metavar="STEP|SOURCE",
            help="Compile one step or source again with nvcc's time trace, and show the time per "
            "header and template.",
        ),
    ] = None,
    trace: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also save a trace file for Perfetto."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show where a build's time went."""
    with connect(terminal.note) as client:
        if unit is None:
            _show_build(client, build_id, top, as_json)
            if trace:
                _save(client, f"{build_path(build_id)}/profile/trace", None, trace)
            return
        terminal.note(f"Tracing {terminal.one_line(unit)}, which takes as long as its compile.")
        if trace:
            # Saved first, since a trace may be too large to sum up.
            with suppress(TooLargeError):
                client.time_trace(build_id, unit)
            _save(client, f"{build_path(build_id)}/profile/time-trace/file", unit, trace)
        traced = client.time_trace(build_id, unit)
    if as_json:
        terminal.print_json(traced.raw)
    else:
        profile_tables.print_time_trace(traced, top)


def _show_build(client: Client, build_id: str, top: int, as_json: bool) -> None:
    if not client.build(build_id).is_final:
        terminal.warn("The build has not ended. This profile covers only its finished steps.")
    report, headers = client.profile(build_id), client.header_costs(build_id, top)
    units = report.slowest[:top]
    if len(units) < min(top, report.units):
        units = tuple(islice(client.profile_units(build_id), top))
    if as_json:
        slowest = [each.raw for each in units]
        terminal.print_json({**report.raw, "slowest": slowest, "headers": headers.raw})
    else:
        profile_tables.print_profile(report, units, top)
        profile_tables.print_headers(headers)


def _save(client: Client, route: str, unit: str | None, file: Path) -> None:
    try:
        with client.stream("GET", route, query={"unit": unit}) as answer, file.open("wb") as saved:
            saved.writelines(answer.chunks())
    except OSError as error:
        cause = f"{file} cannot be written: {error.strerror}."
        raise RefusedError("bad-output", cause, "Give --trace another file.") from error
    terminal.note(f"Wrote {file}. Perfetto opens it.")
