"""`cukiln verify`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from cukiln.cli import options, summary, terminal, verdicts
from cukiln.cli.following import follow
from cukiln.client import RefusedError, connect
from cukiln.client.verifying import read_verification, start_verification
from cukiln.proof.outcomes import Outcome

app = typer.Typer()


@app.command()
def verify(
    target: Annotated[
        str, typer.Argument(metavar="ID|BUNDLE", help="A build's id, or a bundle's file.")
    ],
    key: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Accept only bundles signed with this public key. Repeatable. Default: the "
            "keys trusted in CUKILN_HOME, then the key of the service at CUKILN_URL.",
        ),
    ] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Also build the bundle again, and compare.")
    ] = False,
    source: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The sources for --rebuild, if the bundle has none."),
    ] = None,
    detach: Annotated[
        bool,
        typer.Option(
            "--detach",
            help="Start the rebuild of ID and do not wait. `cukiln show ID` reports the result.",
        ),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Check that a build reproduces, or that a bundle is intact.

    Given a build's id, it rebuilds without the cache and compares every artifact. Given a bundle
    from `cukiln get --bundle`, it checks the hashes and the signature.
    """
    is_id = re.fullmatch(r"[a-z0-9]+", target) and not Path(target).is_file()
    if is_id and (key or source):
        cause = f"--key and --source work only with a bundle, and there is no file {target}."
        raise RefusedError("bad-option", cause, "Leave them out to verify a build by its id.")
    if is_id:
        raise typer.Exit(_verify_build(target, detach, as_json))
    if detach or (source and not rebuild):
        cause = "--detach needs a build id." if detach else "--source needs --rebuild."
        raise RefusedError("bad-option", cause, "Leave it out.")
    # Imported late: it loads cryptography.
    from cukiln.cli.bundle_check import verify_bundle

    raise typer.Exit(
        verify_bundle(Path(target), key or [], rebuild=rebuild, source=source, as_json=as_json)
    )


def _verify_build(build_id: str, detach: bool, as_json: bool) -> int:
    with connect(terminal.note) as client:
        build = client.build(build_id)
        if not build.is_final and not detach:
            follow(client, build, None, as_json)
        report = start_verification(client, build.id)
        summary.warn_of_draft(build)
        terminal.note(f"Verifying build {report.build} by rebuilding it as {report.rebuild}.")
        if detach:
            if as_json:
                terminal.print_json(report.raw)
            return 0
        rebuild = follow(client, client.build(report.rebuild), None, as_json)
        report = read_verification(client, report)
    tell = terminal.note if as_json else terminal.say
    if as_json:
        terminal.print_json(report.raw)
    else:
        verdicts.print_differences(report.differences, report.differing)
    for problem in report.problems:
        if problem.code != "not-reproducible":
            terminal.complain(problem.severity, problem.message, problem.remedy)
    if report.outcome != Outcome.COULD_NOT_BUILD:
        tell(verdicts.where_rebuilt(report))
    counts = (report.artifacts, report.differing)
    tell(verdicts.sentence(report.outcome, report.build, report.rebuild, *counts))
    return 1 if report.outcome == Outcome.DIFFERS else summary.exit_status(rebuild)
