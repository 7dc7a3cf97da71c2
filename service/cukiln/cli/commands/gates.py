"""`cukiln gates`."""

import typer

from cukiln.cli import options, terminal
from cukiln.cli.kernel_tables import figure
from cukiln.cli.summary import warn_of_draft
from cukiln.client import Document, connect
from cukiln.client.calls import build_path

app = typer.Typer()


@app.command()
def gates(build_id: options.BuildId, as_json: options.Json = False) -> None:
    """Show the results of a build's gates.

    Gates are limits in the recipe, such as on spills or registers, that fail a build which exceeds
    them. Waived findings are listed too. Exits with 1 if a gate failed.
    """
    path = f"{build_path(build_id)}/gates"
    with connect(terminal.note) as client:
        warn_of_draft(client.build(build_id))
        report = client.request("GET", path)
        findings = [each.raw for each in client.pages(Document, f"{path}/findings")]
    if as_json:
        terminal.print_json({**report, "findings": findings})
    elif report["status"] == "not-run":
        terminal.say("No gate has run: the recipe has none, or the build did not get that far.")
    else:
        terminal.say(f"Baseline: {report['baseline'] or 'none'}\n")
        counts = ("limit", "checked", "not_checked", "findings", "waived")
        rows = [
            (gate["gate"], gate["status"], *(figure(gate[name]) for name in counts))
            for gate in report["gates"]
        ]
        headings = (name.upper().replace("_", " ") for name in ("gate", "status", *counts))
        terminal.print_table([tuple(headings), *rows])
        terminal.say()
        for each in findings:
            reason = f" Waived: {each['reason']}" if each["reason"] else ""
            line = f"{each['outcome']} {each['gate']}: {each['message']}{reason}"
            terminal.say(terminal.one_line(line))
        for problem in report["problems"]:
            if "\n" not in problem["message"]:
                terminal.complain(problem["severity"], problem["message"], problem["remedy"])
    if report["status"] == "failed":
        raise typer.Exit(1)
