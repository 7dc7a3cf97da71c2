"""Routes for a build's kernels and gates, for where an artifact runs, and for diffs."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response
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

Side = Annotated[
    str, Query(max_length=5000, description="A build to compare, as ID or ID:variant.")
]
_Number = Annotated[int, Path(description="The kernel's `number` in the build's report.")]

router = APIRouter(tags=["kernels"])


async def _selection(
    variant: Annotated[str | None, Query(description="Only this variant's kernels.")] = None,
    arch: Annotated[str | None, Query(description="Only for these archs, as in 80,90a.")] = None,
    search: Annotated[
        str | None,
        Query(max_length=10_000, description="Part of a name, symbol or source, in any case."),
    ] = None,
    spilling: Annotated[bool, Query(description="Only kernels that are known to spill.")] = False,
    sort: Annotated[report.Sort, Query(description="What to order the kernels by.")] = "name",
    descending: Annotated[bool, Query(description="Reverse the order: the largest first.")] = False,
    block_size: Annotated[
        int | None,
        Query(
            ge=1,
            le=LARGEST_BLOCK,
            description="The threads in a block, for the occupancy. Default: the kernel's launch "
            "bounds, or else 256.",
        ),
    ] = None,
    dynamic_shared: Annotated[
        int, Query(ge=0, le=MIB, description="Bytes of dynamic shared memory, for the occupancy.")
    ] = 0,
) -> report.Selection:
    return report.Selection(
        variant, arch, search, spilling, sort, descending, block_size, dynamic_shared
    )


async def _machine(
    gpu: Annotated[str | None, Query(description="The machine's GPU: 9.0, sm_90 or H100.")] = None,
    driver: Annotated[str | None, Query(description="Its driver, such as 535.104.05.")] = None,
    glibc: Annotated[str | None, Query(description="Its glibc, such as 2.28.")] = None,
    libstdcxx: Annotated[
        str | None, Query(description="Its newest GLIBCXX version, such as 3.4.25.")
    ] = None,
) -> Machine:
    return Machine(gpu, driver, glibc, libstdcxx)


def _comparison(service: TheService, before: Side, after: Side) -> Comparison:
    return Comparison(service, before, after)


TheSelection = Annotated[report.Selection, Depends(_selection)]
TheComparison = Annotated[Comparison, Depends(_comparison)]


@router.get("/builds/{id}/kernels")
def list_kernels(
    build: TheBuild, service: TheService, selection: TheSelection, page: ThePaging
) -> Page[Kernel]:
    """A row for each kernel, arch and variant. 409 until the build has ended."""
    return report.list_kernels(service, build, selection, page)


@router.get("/builds/{id}/kernels.csv", response_class=Response)
def get_kernels_csv(build: TheBuild, service: TheService, selection: TheSelection) -> Response:
    """The same rows as CSV, all at once."""
    headers = {
        "Content-Disposition": f'attachment; filename="kernels-{build.id}.csv"',
        "X-Content-Type-Options": "nosniff",
    }
    text = as_csv(report.all_kernels(service, build, selection))
    return Response(text, media_type="text/csv; charset=utf-8", headers=headers)


@router.get("/builds/{id}/kernels/summary")
def get_kernel_summary(build: TheBuild, service: TheService) -> KernelSummary:
    """Counts, and the size of the code for each arch."""
    return report.summary(service, build)


@router.post("/builds/{id}/kernels/spills", dependencies=[Depends(builder)])
async def measure_spills(build: TheBuild, service: TheService, wait: Wait = 0) -> Measurement:
    """Repeats each compile that lacked -Xptxas=-v. Post again while it is pending."""
    return await until_ready(lambda: listings.measure_spills(service, build), wait)


@router.get("/builds/{id}/kernels/{number}")
def get_kernel(build: TheBuild, service: TheService, number: _Number) -> Kernel:
    """One row of the build's kernel report."""
    return report.find_kernel(service, build, number)


@router.get("/builds/{id}/kernels/{number}/{language}")
async def get_listing(
    build: TheBuild,
    service: TheService,
    number: _Number,
    language: Annotated[listings.Language, Path(description="Machine code, or PTX.")],
    wait: Wait = 0,
) -> Listing:
    """The kernel's code as text. Ask again while it is pending."""
    return await until_ready(lambda: listings.listing(service, build, number, language), wait)


@router.get("/builds/{id}/gates")
def get_gates(build: TheBuild, service: TheService) -> GateReport:
    """The status of each of the recipe's gates."""
    return gates.show(service, build)


@router.get("/builds/{id}/gates/findings")
def list_findings(build: TheBuild, service: TheService, page: ThePaging) -> Page[Finding]:
    """Each kernel or artifact that exceeds a gate's limit, including waived ones."""
    return gates.list_findings(service, build, page)


@router.get("/builds/{id}/runs-on/{path:path}")
def get_runs_on(
    build: TheBuild,
    service: TheService,
    path: Annotated[str, Path(description="The artifact's path.")],
    machine: Annotated[Machine, Depends(_machine)],
) -> RunsOn:
    """Which GPUs and drivers run an artifact. Only the given parts of a machine are checked."""
    artifact = views.find_artifact(service, build.seq, path)
    if artifact.size > LARGEST_FILE:
        cause = f"The service does not inspect artifacts larger than {LARGEST_FILE // GIB} GiB."
        raise TooLargeError("artifact-too-large", cause, "Download it, and use `cukiln runs-on`.")
    return blob_runs_on(artifact.sha256, service.blobs.path, machine)


@router.get("/diff")
def get_diff(comparison: TheComparison) -> Diff:
    """What changed in the request and the sources, with counts of kernels and artifacts."""
    return comparison.summary


@router.get("/diff/kernels")
def list_changed_kernels(comparison: TheComparison, page: ThePaging) -> Page[KernelChange]:
    """Each kernel that was added, removed or changed."""
    return page.cut(comparison.kernels)


@router.get("/diff/artifacts")
def list_changed_artifacts(comparison: TheComparison, page: ThePaging) -> Page[FileChange]:
    """Each artifact that was added, removed or changed."""
    return page.cut(comparison.artifacts)


@router.get("/diff/code")
async def get_code_diff(
    service: TheService,
    before: Side,
    before_kernel: Annotated[int, Query(description="The kernel's number in the build `before`.")],
    after: Side,
    after_kernel: Annotated[int, Query(description="The kernel's number in the build `after`.")],
    wait: Wait = 0,
) -> CodeDiff:
    """Takes the numbers of two kernels, as /diff/kernels gives them."""
    old = await run_in_threadpool(views.find_build, service, before.partition(":")[0])
    new = await run_in_threadpool(views.find_build, service, after.partition(":")[0])
    sides = (old, before_kernel), (new, after_kernel)
    return await until_ready(lambda: listings.code_diff(service, *sides), wait)
