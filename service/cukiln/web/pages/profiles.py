"""Where a build's time went, and nvcc's time trace of one unit."""

from fastapi import APIRouter, Response

from cukiln.api import profiles as api_profiles
from cukiln.app.paging import Paging
from cukiln.app.profiles import headers, report, time_traces
from cukiln.core import wording
from cukiln.web.build_pages import ThePage

_HEADERS_SHOWN = 10

router = APIRouter(prefix="/builds/{id}/profile")
router.get("/trace")(api_profiles.get_trace)
router.get("/time-trace/file")(api_profiles.get_time_trace_file)


@router.get("")
def show_profile(page: ThePage) -> Response:
    return page.render(
        "profile.html",
        profile=report.show(page.service, page.row),
        headers=headers.header_costs(page.service, page.row, Paging(limit=_HEADERS_SHOWN)),
        nothing_ran=wording.NOTHING_RAN,
        is_live=False,
    )


@router.get("/units")
def list_units(page: ThePage) -> Response:
    units = report.list_units(page.service, page.row, page.paging)
    return page.render("profile_units.html", units=units, is_live=False)


@router.get("/headers")
def list_headers(page: ThePage) -> Response:
    costs = headers.header_costs(page.service, page.row, page.paging)
    return page.render("profile_headers.html", headers=costs, is_live=False)


@router.get("/time-trace")
def show_time_trace(page: ThePage, unit: str) -> Response:
    trace = time_traces.time_trace(page.service, page.row, unit)
    return page.render("time_trace.html", trace=trace, is_live=trace.status == "pending")
