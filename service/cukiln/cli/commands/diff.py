"""`cukiln diff`."""

from typing import Annotated, Any

import typer

from cukiln.cli import options, terminal
from cukiln.cli.kernel_tables import figure, kernel_name
from cukiln.client import Client, Document, connect
from cukiln.client.calls import build_path, when_ready
from cukiln.core import wording

app = typer.Typer()
_MARKS = {"added": "+", "removed": "-", "changed": "~"}
_COLUMNS = {
    "REGS": "registers",
    "SPILLS": "spill_stores",
    "STACK": "stack_bytes",
    "SHARED": "shared_bytes",
    "CODE": "code_bytes",
    "OCCUPANCY": "occupancy",
}
_MOST_FILES = 30
_MOST_OPCODES = 12


@app.command()
def diff(
    before: Annotated[str, typer.Argument(metavar="A", help="The old build, as ID or ID:VARIANT.")],
    after: Annotated[str, typer.Argument(metavar="B", help="The new build, as ID or ID:VARIANT.")],
    sass: Annotated[
        bool, typer.Option("--sass", help="Also show a diff of each changed kernel's SASS.")
    ] = False,
    search: Annotated[
        str,
        typer.Option(
            metavar="TEXT", help="Show only kernels whose name or source path contains TEXT."
        ),
    ] = "",
    measure: options.MeasureSpills = False,
    wide: Annotated[
        bool, typer.Option("--wide", help="Show full kernel names and all files.")
    ] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 if a kernel or an artifact differs.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Compare two builds, or two variants, kernel by kernel."""
    sides = {"before": before, "after": after}
    with connect(terminal.note) as client:
        for side in sides.values() if measure else ():
            when_ready(
                client,
                "POST",
                f"{build_path(side.partition(':')[0])}/kernels/spills",
                notify=terminal.note,
            )
        summary = client.request("GET", "/diff", query=sides)
        changes = [
            dict(change.raw)
            for change in client.pages(Document, "/diff/kernels", sides)
            if _mentions(_latest(change.raw), search)
        ]
        artifacts = [each.raw for each in client.pages(Document, "/diff/artifacts", sides)]
        if not as_json:
            _print_request(summary, wide)
            _print_files("Artifacts", artifacts, len(artifacts), wide)
            _print_kernels(summary, changes, wide)
            _print_totals(summary, measure)
        for change in changes:
            if sass and change["change"] == "changed":
                change["code"] = _code_diff(client, sides, change)
                if not as_json:
                    _print_code(change, wide)
    if as_json:
        terminal.print_json({**summary, "kernels": changes, "artifacts": artifacts})
    if exit_code and (changes or artifacts or summary.get("not_compared")):
        raise typer.Exit(1)


def _latest(change: Any) -> Any:
    return change["after"] or change["before"]


def _mentions(kernel: Any, text: str) -> bool:
    return any(text.lower() in kernel[field].lower() for field in ("name", "symbol", "source"))


def _code_diff(client: Client, sides: dict[str, str], change: Any) -> Any:
    numbers = {f"{side}_kernel": change[side]["number"] for side in sides}
    return when_ready(client, "GET", "/diff/code", sides | numbers, notify=terminal.note)


def _print_request(summary: Any, wide: bool) -> None:
    for mark, side in (("A", summary["before"]), ("B", summary["after"])):
        left = ", ".join(side["unpaired_variants"])
        compared = ", ".join(dict.fromkeys(side["variants"]))
        notes = " (draft)" * side.get("draft", False) + (f" (not compared: {left})" if left else "")
        notes += " (ended before all was built)" * (not side.get("complete", True))
        terminal.say(f"{mark}: {side['build']}:{compared}{notes}")
    changes = [change for change in summary["request"] if change["what"] != "source"]
    if changes:
        terminal.say("\nRequest")
        value = wording.request_value
        rows = ((c["what"], f"{value(c['before'])} -> {value(c['after'])}") for c in changes)
        terminal.print_table(rows, "  ")
    _print_files("Sources", summary["sources"], summary["sources_changed"], wide)


def _print_files(title: str, files: list[Any], total: int, wide: bool) -> None:
    if files:
        shown = files if wide else files[:_MOST_FILES]
        terminal.say(f"\n{title}")
        terminal.print_table(
            (
                (_MARKS[f["change"]], f["path"], _with_delta(f["size_before"], f["size_after"]))
                for f in shown
            ),
            "  ",
        )
        if total > len(shown):
            terminal.say(f"  … and {total - len(shown):,} more")


def _with_delta(before: float | None, after: float | None) -> str:
    if before is None or after is None or before == after:
        return figure(before if after is None else after)
    return f"{figure(after)} ({round(after - before, 2):+,.15g})"


def _kernel_figure(change: Any, name: str) -> str:
    figures = [change[side][name] for side in ("before", "after") if change[side]]
    if None in figures and not _latest(change)["arch"].startswith("compute_"):
        return " -> ".join(dict.fromkeys("?" if each is None else figure(each) for each in figures))
    return _with_delta(figures[0], figures[-1])


def _print_kernels(summary: Any, changes: list[Any], wide: bool) -> None:
    texts = ["arch", "variant"] if len(set(summary["after"]["variants"])) > 1 else ["arch"]
    rows = [("", "#", *map(str.upper, texts), *_COLUMNS, "KERNEL")]
    for change in changes:
        kernel = _latest(change)
        figures = (_kernel_figure(change, name) for name in _COLUMNS.values())
        name = kernel_name(kernel["name"], wide) + (f" in {kernel['source']}" if wide else "")
        mark = _MARKS[change["change"]]
        rows.append((mark, kernel["number"], *(kernel[text] for text in texts), *figures, name))
    if changes:
        terminal.say("\nKernels")
        terminal.print_table(rows, "  ")


def _print_totals(summary: Any, were_measured: bool) -> None:
    deltas, unknown = summary["deltas"], summary.get("spills_unknown")
    left = f", {count:,} not compared" if (count := summary.get("not_compared")) else ""
    is_whole = all(summary[side].get("complete", True) for side in ("before", "after"))
    code = f"{deltas['code_bytes']:+,.0f} bytes" if is_whole else "unknown"
    spills = f"{deltas['spill_stores']:+,.0f}" if is_whole and not unknown else "unknown"
    terminal.say(
        f"\n{wording.count(summary['changed'], 'kernel')} changed, {summary['added']:,} added, "
        f"{summary['removed']:,} removed, {summary['unchanged']:,} the same{left}. "
        f"Code {code}; spills {spills}."
    )
    if unknown:
        advice = "The builds did not compile them." if were_measured else "Add --measure-spills."
        terminal.note(f"The spills of {wording.count(unknown, 'kernel')} are not known. {advice}")


def _print_code(change: Any, wide: bool) -> None:
    code, kernel = change["code"], change["after"]
    terminal.say(f"\n{terminal.one_line(kernel_name(kernel['name'], wide))} ({kernel['arch']})")
    moved = [f"{name} {count:+,}" for name, count in code["opcodes"].items()][:_MOST_OPCODES]
    count = _with_delta(code["instructions_before"], code["instructions_after"])
    terminal.say(", ".join([f"{count} instructions", *moved]))
    terminal.say(code["text"] or "The same instructions; scheduling or constants differ.\n", end="")
