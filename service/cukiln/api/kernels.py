"""Routes for a build's kernels and gates, for where an artifact runs, and for diffs."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.concurrency import run_in_threadpool

from cukiln.api.access import TheBuild, ThePaging, TheService, builder
from cukiln.api.inspecting import Wait, until_ready
from cukiln.app.builds import views
from cukiln.app.documents import Page
from cukiln.app.inspections import listings
from cukiln.app.kernels import report
from cukiln.app.kernels.diff import Comparison
from cukiln.app.kernels.documents import (
    CodeDiff,
    Diff,
    FileChange,
    GateReport,
    KernelSummary,
    Listing,
    Measurement,
)
from cukiln.app.kernels.readings import LARGEST_FILE
from cukiln.app.stages import gates
from cukiln.binaries.occupancy import LARGEST_BLOCK
from cukiln.binaries.runs_on import Machine, RunsOn, blob_runs_on
from cukiln.core.kernels.compare import KernelChange
from cukiln.core.kernels.gates import Finding
from cukiln.core.kernels.rows import Kernel, as_csv
from cukiln.core.limits import GIB, MIB
from cukiln.core.problems import TooLargeError

Side = Annotated[str, Query(max_length=5000, description="ID, or ID:variant.")]

router = APIRouter(tags=["kernels"])


async def _selection(
    variant: str | None = None,
    arch: str | None = None,
    search: Annotated[str | None, Query(max_length=10_000)] = None,
    spilling: bool = False,
    sort: report.Sort = "name",
    descending: bool = False,
    block_size: Annotated[int | None, Query(ge=1, le=LARGEST_BLOCK)] = None,
    dynamic_shared: Annotated[int, Query(ge=0, le=MIB)] = 0,
) -> report.Selection:
    return report.Selection(
        variant, arch, search, spilling, sort, descending, block_size, dynamic_shared
    )


def _comparison(service: TheService, before: Side, after: Side) -> Comparison:
    return Comparison(service, before, after)


TheSelection = Annotated[report.Selection, Depends(_selection)]
TheComparison = Annotated[Comparison, Depends(_comparison)]


@router.get("/builds/{id}/kernels")
def list_kernels(
    build: TheBuild, service: TheService, selection: TheSelection, page: ThePaging
) -> Page[Kernel]:
    """409 until the build has ended."""
    return report.list_kernels(service, build, selection, page)


@router.get("/builds/{id}/kernels.csv", response_class=Response)
def get_kernels_csv(build: TheBuild, service: TheService, selection: TheSelection) -> Response:
    headers = {
        "Content-Disposition": f'attachment; filename="kernels-{build.id}.csv"',
        "X-Content-Type-Options": "nosniff",
    }
    text = as_csv(report.all_kernels(service, build, selection))
    return Response(text, media_type="text/csv; charset=utf-8", headers=headers)


@router.get("/builds/{id}/kernels/summary")
def get_kernel_summary(build: TheBuild, service: TheService) -> KernelSummary:
    return report.summary(service, build)


@router.post("/builds/{id}/kernels/spills", dependencies=[Depends(builder)])
async def measure_spills(build: TheBuild, service: TheService, wait: Wait = 0) -> Measurement:
    """Repeats each compile that lacked -Xptxas=-v. Post again while it is pending."""
    return await until_ready(lambda: listings.measure_spills(service, build), wait)


@router.get("/builds/{id}/kernels/{number}")
def get_kernel(build: TheBuild, service: TheService, number: int) -> Kernel:
    return report.find_kernel(service, build, number)


@router.get("/builds/{id}/kernels/{number}/{language}")
async def get_listing(
    build: TheBuild, service: TheService, number: int, language: listings.Language, wait: Wait = 0
) -> Listing:
    return await until_ready(lambda: listings.listing(service, build, number, language), wait)


@router.get("/builds/{id}/gates")
def get_gates(build: TheBuild, service: TheService) -> GateReport:
    return gates.show(service, build)


@router.get("/builds/{id}/gates/findings")
def list_findings(build: TheBuild, service: TheService, page: ThePaging) -> Page[Finding]:
    return gates.list_findings(service, build, page)


@router.get("/builds/{id}/runs-on/{path:path}")
def get_runs_on(
    build: TheBuild, service: TheService, path: str, machine: Annotated[Machine, Depends()]
) -> RunsOn:
    artifact = views.find_artifact(service, build.seq, path)
    if artifact.size > LARGEST_FILE:
        cause = f"The service reads no artifact above {LARGEST_FILE // GIB} GiB."
        raise TooLargeError("artifact-too-large", cause, "Download it, and use `cukiln runs-on`.")
    return blob_runs_on(artifact.sha256, service.blobs.path, machine)


@router.get("/diff")
def get_diff(comparison: TheComparison) -> Diff:
    return comparison.summary


@router.get("/diff/kernels")
def list_changed_kernels(comparison: TheComparison, page: ThePaging) -> Page[KernelChange]:
    return page.cut(comparison.kernels)


@router.get("/diff/artifacts")
def list_changed_artifacts(comparison: TheComparison, page: ThePaging) -> Page[FileChange]:
    return page.cut(comparison.artifacts)


@router.get("/diff/code")
async def get_code_diff(
    service: TheService,
    before: Side,
    before_kernel: int,
    after: Side,
    after_kernel: int,
    wait: Wait = 0,
) -> CodeDiff:
    """Takes the numbers of two kernels, as /diff/kernels gives them."""
    old = await run_in_threadpool(views.find_build, service, before.partition(":")[0])
    new = await run_in_threadpool(views.find_build, service, after.partition(":")[0])
    sides = (old, before_kernel), (new, after_kernel)
    return await until_ready(lambda: listings.code_diff(service, *sides), wait)
