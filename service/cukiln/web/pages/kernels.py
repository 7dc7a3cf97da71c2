"""A build's kernels, and one kernel with its history and its listings."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse

from cukiln.api import kernels as api_kernels
from cukiln.api.access import TheBuild, TheService
from cukiln.app.browsing import kernel_history
from cukiln.app.inspections import listings
from cukiln.app.kernels import probes, report
from cukiln.app.kernels.documents import Listing
from cukiln.app.service import Service
from cukiln.core.problems import CukilnError
from cukiln.store.database import Record
from cukiln.web.build_pages import ThePage
from cukiln.web.charts import line_chart
from cukiln.web.signing_in import BUILDERS_FORM

_LINES_A_PAGE = 1500

router = APIRouter(prefix="/builds/{id}")
router.get("/kernels.csv")(api_kernels.get_kernels_csv)


@router.get("/kernels")
def list_kernels(page: ThePage, selection: api_kernels.TheSelection) -> Response:
    if not page.build.status.is_final:
        return page.render("kernels.html", summary=None)
    summary = report.summary(page.service, page.row)
    return page.render(
        "kernels.html",
        summary=summary,
        kernels=report.list_kernels(page.service, page.row, selection, page.paging),
        selection=selection,
        can_measure=summary.spills_unknown and probes.can_measure(page.service, page.row.seq),
        is_complete=report.is_complete(page.service, page.row),
    )


@router.post("/kernels/spills", dependencies=BUILDERS_FORM)
def measure_spills(build: TheBuild, service: TheService) -> Response:
    return measure_and_go(service, [build], f"/builds/{build.id}/kernels?sort=spills&descending=1")


def measure_and_go(service: Service, builds: list[Record], target: str) -> Response:
    """The page posts again while it is pending, which starts nothing twice."""
    if "pending" in [listings.measure_spills(service, build).status for build in builds]:
        return Response(status_code=202)
    return RedirectResponse(target, 303)


@router.get("/kernels/{number}")
def show_kernel(page: ThePage, number: int) -> Response:
    kernel = report.find_kernel(page.service, page.row, number)
    history = kernel_history.history(page.service, page.row, kernel)
    charts = {
        figure: line_chart([getattr(each.kernel, figure) or 0 for each in history])
        for figure in ("registers", "code_bytes")
    }
    return page.render("kernel.html", kernel=kernel, history=history, charts=charts, language=None)


@router.get("/kernels/{number}/{language}")
def show_listing(
    page: ThePage,
    number: int,
    language: listings.Language,
    line: Annotated[int, Query(ge=0)] = 0,
    whole: bool = False,
) -> Response:
    kernel = report.find_kernel(page.service, page.row, number)
    try:
        listing, fault = listings.listing(page.service, page.row, number, language), None
    except CukilnError as error:
        listing, fault = Listing(status="ready"), error
    if whole and listing.text:
        return Response(listing.text, media_type="text/plain; charset=utf-8")
    lines = listing.text.splitlines()
    return page.render(
        "listing.html",
        kernel=kernel,
        language=language,
        text="\n".join(lines[line : line + _LINES_A_PAGE]),
        shown=range(line, min(line + _LINES_A_PAGE, len(lines))),
        length=len(lines),
        step=_LINES_A_PAGE,
        fault=fault,
        is_live=listing.status == "pending",
    )
