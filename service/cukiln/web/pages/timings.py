"""A build's benchmarks, and one kernel's time through its project's builds."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from cukiln.api.access import TheBuild, TheService
from cukiln.app.submission.retest import time_again
from cukiln.app.timings import stored
from cukiln.app.timings.documents import AskedBenchmarks
from cukiln.web.build_pages import ThePage, Words
from cukiln.web.charts import box_plots, line_chart
from cukiln.web.once import ONCE
from cukiln.web.signing_in import BUILDERS_FORM, Builder, TheForm
from cukiln.web.validation import validated

LEAST_SPAN = 0.1
"""Of a chart of times, so that noise does not look like a change."""

router = APIRouter(prefix="/builds/{id}")


@router.get("/benchmarks")
def show_benchmarks(page: ThePage, q: Words = "") -> Response:
    return page.render(
        "benchmarks.html",
        report=stored.show(page.service, page.row),
        timings=stored.list_timings(page.service, page.row, page.paging, q),
        baseline=page.request.baseline,
        box_plots=box_plots,
    )


@router.post("/benchmarks", dependencies=[*BUILDERS_FORM, ONCE])
def run_benchmarks(build: TheBuild, service: TheService, token: Builder, form: TheForm) -> Response:
    asked = validated(AskedBenchmarks, {"against": form.get("against", "").strip() or None})
    return RedirectResponse(
        f"/builds/{time_again(service, build, asked, token.id)}/benchmarks", 303
    )


@router.get("/benchmarks/{number}")
def show_timing(page: ThePage, number: int) -> Response:
    history = stored.history(page.service, page.row, number)
    return page.render(
        "timing.html",
        timing=stored.find_timing(page.service, page.row, number),
        history=history,
        chart=line_chart([each.timing.nanoseconds for each in history], LEAST_SPAN),
        box_plots=box_plots,
    )
