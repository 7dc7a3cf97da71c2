"""`cukiln verify BUNDLE`: which keys are trusted, the offline check, and the rebuild."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

from cukiln.cli import summary, terminal, verdicts
from cukiln.cli.following import follow
from cukiln.cli.problem_printer import ProblemPrinter
from cukiln.client import RefusedError, connect
from cukiln.client.discovery import remote_url
from cukiln.client.transport import UnreachableError
from cukiln.client.verifying import signing_key, start_rebuild
from cukiln.core import wording
from cukiln.core.problems import UNSTABLE_BYTES
from cukiln.core.sources.tree import Entry
from cukiln.folders import home_folder
from cukiln.proof import keys, layout
from cukiln.proof.checking import Bundle, check_bundle
from cukiln.proof.comparing import Side, compare
from cukiln.proof.envelope import UnknownSignerError
from cukiln.proof.outcomes import Outcome


def verify_bundle(
    path: Path, key_files: Sequence[Path], *, rebuild: bool, source: Path | None, as_json: bool
) -> int:
    """Returns the exit status."""
    try:
        file = path.open("rb")
    except OSError as error:
        cause = f"{path} cannot be read: {error.strerror}."
        raise RefusedError("no-bundle", cause, "Give a bundle file or a build id.") from error
    with file:
        try:
            bundle = _check(file, key_files)
        except layout.RejectedError as error:
            cause = f"{path} is rejected. {error.cause}"
            raise layout.RejectedError(error.code, cause, error.remedy) from error
        count = len(bundle.under(layout.ARTIFACTS))
        report: dict[str, Any] = {
            "build": bundle.build_id,
            "key_id": bundle.key_id,
            "artifacts": count,
            "has_sources": bool(bundle.under(layout.SOURCES)),
            "request": bundle.request,
        }
        (terminal.note if as_json else terminal.say)(
            f"{path} is intact: {wording.count(count, 'artifact')} of build {bundle.build_id}, "
            f"signed by the trusted key {bundle.key_id}."
        )
        status = _rebuild(bundle, source, report, as_json) if rebuild else 0
    if as_json:
        terminal.print_json(report)
    return status


def _check(file: IO[bytes], key_files: Sequence[Path]) -> Bundle:
    paths = key_files or keys.trusted_files(home_folder())
    try:
        return check_bundle(file, [key for path in paths for key in keys.read_public_keys(path)])
    except UnknownSignerError as unknown:
        if key_files or not remote_url():
            raise
        # The user sends that service a token and sources, and so trusts it already.
        with connect() as client:
            terminal.note(f"No --key was given; trying the key of {client.url}.")
            try:
                served = keys.parse_public_keys(signing_key(client), client.url)
            except UnreachableError as error:
                terminal.warn(error.cause)
                raise unknown from error
        return check_bundle(file, served)


def _rebuild(bundle: Bundle, source: Path | None, report: dict[str, Any], as_json: bool) -> int:
    original = Side(bundle.under(layout.ARTIFACTS), lambda p: bundle.read(layout.ARTIFACTS + p))
    differences, outcome = [], Outcome.COULD_NOT_BUILD
    with connect(terminal.note) as client:
        build = follow(client, start_rebuild(client, bundle, source), None, as_json)
        if build.status == "succeeded":
            made = {a.path: Entry("file", a.sha256, a.size) for a in client.artifacts(build.id)}
            differences = compare(original, Side(made, lambda p: client.read_artifact(build.id, p)))
            outcome = Outcome.DIFFERS if differences else Outcome.REPRODUCED
            # Warn only if the bytes differ: release 0.1.0 gave the same image another digest.
            if (
                differences
                and (here := build.toolchain)
                and here.digest != bundle.request["toolchain"]
            ):
                terminal.warn(f"This service's {here.name} may differ from the original's.")
            for problem in build.problems:
                if problem.code == UNSTABLE_BYTES:
                    terminal.complain(problem.severity, problem.message, problem.remedy)
        else:
            ProblemPrinter().print_new(build)
    differing = len(differences)
    report |= {
        "rebuild": build.id,
        "outcome": outcome,
        "differing": differing,
        "differences": [asdict(each) for each in differences],
    }
    said = verdicts.sentence(outcome, bundle.build_id, build.id, report["artifacts"], differing)
    if not as_json:
        verdicts.print_differences(differences, differing)
    (terminal.note if as_json else terminal.say)(said)
    return 1 if differences else summary.exit_status(build)
