"""Decides how a build ends, and what it has to say."""

from collections.abc import Sequence

from cukiln.app.builds import driven, must_equal
from cukiln.app.builds.flag_warnings import flag_warnings
from cukiln.app.builds.ledger import Ledger, encode_problems
from cukiln.app.builds.logs import read_log
from cukiln.app.kernels import gates
from cukiln.app.service import Service
from cukiln.core.action import Result
from cukiln.core.diagnostics import describe_failures
from cukiln.core.plan.steps import Step
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record


def record_failures(blobs: BlobStore, ledger: Ledger, failed: Sequence[Record]) -> BuildStatus:
    """Returns the status that these failures give the build."""
    failures = [
        (Step.model_validate_json(row.spec), Result.model_validate_json(row.result))
        for row in sorted(failed, key=lambda row: row.name)
    ]
    problems = describe_failures(
        (step, result, read_log(blobs, result.log).decode(errors="replace"))
        for step, result in failures
    )
    blames = {result.blame for _, result in failures}
    ledger.row.update(errors=encode_problems(problems), refused="request" in blames)
    return BuildStatus.ERROR if blames == {"service"} else BuildStatus.FAILED


def check(service: Service, ledger: Ledger, request: Request) -> BuildStatus | None:
    """Runs once every step has succeeded. None where a gate has added steps of its own."""
    if not driven.close_drivers(service.blobs, ledger, request):
        return BuildStatus.FAILED
    ledger.warn(flag_warnings(service.blobs, ledger, request))
    if not must_equal.check(service.blobs, ledger, request):
        return BuildStatus.FAILED
    return gates.check(service.blobs, ledger, request)
