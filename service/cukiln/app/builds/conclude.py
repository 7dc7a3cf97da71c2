"""Decides how a build ends, and what it has to say."""

from collections.abc import Sequence

from cukiln import catalog
from cukiln.app.builds import driven, must_equal
from cukiln.app.builds.flag_warnings import flag_warnings
from cukiln.app.builds.ledger import Ledger, encode_problems
from cukiln.app.builds.logs import read_log
from cukiln.app.intake.gathering import files_of, gaps_in
from cukiln.app.kernels import gates
from cukiln.app.service import Service
from cukiln.core.actions.action import Result
from cukiln.core.diagnosis.evidence import Amendment, Project
from cukiln.core.diagnosis.failures import FailedStep, diagnose
from cukiln.core.plan.steps import Step
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.core.toolchains.lock import Lock
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record


def record_failures(
    blobs: BlobStore, ledger: Ledger, request: Request, failed: Sequence[Record]
) -> tuple[BuildStatus, list[Amendment]]:
    """Returns the status that these failures give the build, and what might mend them."""
    failures = []
    for row in sorted(failed, key=lambda row: row.name):
        result = Result.model_validate_json(row.result)
        step = Step.model_validate_json(row.spec)
        failures.append(FailedStep(step, result, read_log(blobs, result.log)))
    # While the sources are being fetched, there may be no toolchain yet.
    encoded = blobs.get(request.toolchain) if request.toolchain else None
    project = Project(
        request,
        files_of(blobs, request),
        Lock.model_validate_json(encoded) if encoded else Lock(name=""),
        catalog.toolchains(),
        has_empty_submodule=bool(gaps_in(blobs, request.source).submodules),
    )
    problems, amendments = diagnose(project, failures)
    blames = {failure.result.blame for failure in failures}
    ledger.row.update(errors=encode_problems(problems), refused="request" in blames)
    return BuildStatus.ERROR if blames == {"service"} else BuildStatus.FAILED, amendments


def check(service: Service, ledger: Ledger, request: Request) -> BuildStatus | None:
    """Runs once every step has succeeded. None where a gate has added steps of its own."""
    if not driven.close_drivers(service.blobs, ledger, request):
        return BuildStatus.FAILED
    ledger.warn(flag_warnings(service.blobs, ledger, request))
    if not must_equal.check(service.blobs, ledger, request):
        return BuildStatus.FAILED
    return gates.check(service.blobs, ledger, request)
