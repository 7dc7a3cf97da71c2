"""`cukiln kernels`."""

import sys
from enum import StrEnum
from itertools import islice
from typing import Annotated, Any

import typer

from cukiln.cli import options, terminal
from cukiln.cli.kernel_tables import figure, kernel_name
from cukiln.cli.summary import warn_of_draft
from cukiln.client import Client, Document, RefusedError, connect
from cukiln.client.calls import build_path, when_ready
from cukiln.core import wording

app = typer.Typer()
_HEADINGS = ("#", "ARCH", "REGS", "SPILLS", "STACK", "SHARED", "CONST", "CODE", "OCCUPANCY")


class Sort(StrEnum):
    NAME = "name"
    REGISTERS = "registers"
    SPILLS = "spills"
    STACK = "stack"
    SHARED = "shared"
    CONSTANT = "constant"
    CODE = "code"
    OCCUPANCY = "occupancy"


@app.command()
def kernels(
    build_id: options.BuildOrVariant,
    arch: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Show only these archs, such as 80,90a. Repeatable."),
    ] = None,
    search: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Show only kernels whose name or source path contains TEXT."
        ),
    ] = None,
    spilling: Annotated[
        bool, typer.Option("--spilling", help="Show only kernels that spill.")
    ] = False,
    sort: Annotated[
        Sort, typer.Option(help="Sort by this column, with the worst first.")
    ] = Sort.NAME,
    limit: Annotated[int | None, typer.Option(min=1, help="How many kernels to list.")] = None,
    block_size: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1024,
            help="Threads per block, for computing occupancy. Default: the kernel's launch bound, "
            "or 256.",
        ),
    ] = None,
    dynamic_shared: Annotated[
        int,
        typer.Option(
            min=0, metavar="BYTES", help="Dynamic shared memory per block, for computing occupancy."
        ),
    ] = 0,
    measure: options.MeasureSpills = False,
    sass: Annotated[int | None, typer.Option(metavar="N", help="Print kernel N's SASS.")] = None,
    ptx: Annotated[int | None, typer.Option(metavar="N", help="Print kernel N's PTX.")] = None,
    wide: Annotated[bool, typer.Option("--wide", help="Show full names and source paths.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the table as CSV.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show each kernel's registers, spills and occupancy.

    The table also has its stack, shared and constant memory, and its code size. The first column
    numbers the kernels for --sass and --ptx.
    """
    if as_csv + (sass is not None) + (ptx is not None) > 1 or (as_csv and (as_json or limit)):
        cause = "--sass and --ptx cannot be combined."
        if as_csv:
            cause = "--csv cannot be combined with --json, --limit, --sass or --ptx."
        raise RefusedError("bad-option", cause, "Leave one of them out.")
    build_id, _, variant = build_id.partition(":")
    path = f"{build_path(build_id)}/kernels"
    is_bytes = sort in (Sort.STACK, Sort.SHARED, Sort.CONSTANT, Sort.CODE)
    query = {
        "variant": variant or None,
        "arch": ",".join(arch or ()) or None,
        "search": search,
        "spilling": spilling,
        "sort": f"{sort}_bytes" if is_bytes else sort.value,
        "descending": sort not in (Sort.NAME, Sort.OCCUPANCY),
        "block_size": block_size,
        "dynamic_shared": dynamic_shared,
    }
    with connect(terminal.note) as client:
        warn_of_draft(client.build(build_id))
        if measure:
            when_ready(client, "POST", f"{path}/spills", notify=terminal.note)
        if sass is not None or ptx is not None:
            _print_listing(
                client, f"{path}/{sass}/sass" if ptx is None else f"{path}/{ptx}/ptx", as_json
            )
        elif as_csv:
            with client.stream("GET", f"{path}.csv", query=query) as answer:
                sys.stdout.buffer.writelines(answer.chunks())
        else:
            rows = [row.raw for row in islice(client.pages(Document, path, query), limit)]
            summary = client.request("GET", f"{path}/summary")
            if as_json:
                terminal.print_json({"items": rows, "summary": summary})
            else:
                _print_kernels(rows, wide)
                _print_summary(build_id, summary, len(rows))


def _print_listing(client: Client, path: str, as_json: bool) -> None:
    listing = when_ready(client, "GET", path, notify=terminal.note)
    if as_json:
        terminal.print_json(listing)
    else:
        terminal.say(listing["text"], end="")


def _print_kernels(rows: list[Any], wide: bool) -> None:
    if not rows:
        return
    texts = ["variant"] if len({row["variant"] for row in rows}) > 1 else []
    texts += ["source"] if wide else []
    table = [(*_HEADINGS, *map(str.upper, texts), "KERNEL")]
    for row in rows:
        spills = f"{figure(row['spill_stores'])}/{figure(row['spill_loads'])}"
        if row["spill_stores"] is None:
            spills = "-" if row["registers"] is None else "?"
        occupancy = "-"
        if row["occupancy"] is not None:
            limits = ", ".join(row["limited_by"]) if row["occupancy"] < 100 else ""
            occupancy = f"{row['occupancy']:.0f}% at {row['block_size']}"
            occupancy += f" ({limits})" if limits else ""
        sizes = (figure(row[f"{of}_bytes"]) for of in ("stack", "shared", "constant", "code"))
        start = (row["number"], row["arch"], figure(row["registers"]), spills, *sizes, occupancy)
        table.append((*start, *(row[text] for text in texts), kernel_name(row["name"], wide)))
    terminal.print_table(table)
    for row in rows:
        for note in row["notes"]:
            terminal.say(f"note on {row['number']}: {terminal.one_line(note)}")


def _print_summary(build_id: str, summary: Any, shown: int) -> None:
    total = wording.count(summary["kernels"], "kernel")
    part = "" if shown == summary["kernels"] else f"{shown:,} of "
    terminal.say(f"\n{part}{total}; {summary['spilling']:,} known to spill. Sizes are in bytes.")
    terminal.print_table(
        (
            t["variant"],
            t["arch"],
            wording.count(t["kernels"], "kernel"),
            wording.size(t["code_bytes"]),
        )
        for t in summary["totals"]
    )
    for problem in summary["problems"]:
        terminal.warn(problem["message"])
    if unknown := summary["spills_unknown"]:
        terminal.note(
            f"The spills of {wording.count(unknown, 'kernel')} are not known. To measure those "
            f"that the build compiled, run: cukiln kernels {build_id} --measure-spills"
        )
