"""Two builds or variants side by side, down to one kernel's instructions."""

from itertools import groupby, zip_longest
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from cukiln.api.access import TheService
from cukiln.app.browsing import build_search
from cukiln.app.builds import views
from cukiln.app.inspections import listings
from cukiln.app.kernels import report
from cukiln.app.kernels.diff import Comparison
from cukiln.app.paging import Paging
from cukiln.core.problems import RefusedError
from cukiln.web.build_pages import ROWS, Words
from cukiln.web.pages.kernels import measure_and_go
from cukiln.web.rendering import link, render
from cukiln.web.signing_in import BUILDERS_FORM

_OFFERED_BUILDS = 30
_MOST_ROWS = 3000

router = APIRouter(prefix="/compare")


class Row(NamedTuple):
    kind: str
    before: str | None
    after: str | None


@router.get("")
def compare(
    request: Request,
    service: TheService,
    before: Words = "",
    after: Words = "",
    q: Words = "",
    cursor: str | None = None,
) -> Response:
    wanted = build_search.Filter(q, has_kernel_report=True)
    found = build_search.search(service, wanted, Paging(limit=_OFFERED_BUILDS))
    offered = [each.build for each in found.items]
    sides = {"before": before, "after": after, "offered": offered, "has_older": bool(found.next)}
    if not (before and after):
        return render(request, "compare.html", 200, diff=None, fault=None, **sides)
    try:
        comparison = Comparison(service, before, after)
    except RefusedError as error:
        return render(request, "compare.html", error.http_status, diff=None, fault=error, **sides)
    return render(
        request,
        "compare.html",
        200,
        diff=comparison.summary,
        fault=None,
        can_measure=comparison.can_measure_spills,
        kernels=Paging(cursor, ROWS).cut(comparison.kernels),
        artifacts=comparison.artifacts[:ROWS],
        **sides,
    )


@router.post("/spills", dependencies=BUILDERS_FORM)
def measure_spills(service: TheService, before: Words, after: Words) -> Response:
    builds = [views.find_build(service, side.partition(":")[0]) for side in (before, after)]
    return measure_and_go(service, builds, link("/compare", before=before, after=after))


@router.get("/code")
def compare_code(
    request: Request,
    service: TheService,
    before: Words,
    before_kernel: int,
    after: Words,
    after_kernel: int,
) -> Response:
    old = views.find_build(service, before), before_kernel
    new = views.find_build(service, after), after_kernel
    diff = listings.code_diff(service, old, new)
    rows = side_by_side(diff.text)
    return render(
        request,
        "compare_code.html",
        sides=[(side[0].id, report.find_kernel(service, *side)) for side in (old, new)],
        diff=diff,
        rows=rows[:_MOST_ROWS],
        left_out=max(len(rows) - _MOST_ROWS, 0),
    )


def side_by_side(unified: str) -> list[Row]:
    rows = []
    # The first two lines name the sides.
    for is_change, group in groupby(unified.splitlines()[2:], lambda line: line[:1] in ("+", "-")):
        lines = list(group)
        if is_change:
            old, new = ([line[1:] for line in lines if line[0] == sign] for sign in "-+")
            rows += [Row("changed", *pair) for pair in zip_longest(old, new)]
        else:
            rows += [
                Row("gap", line, None) if line.startswith("@@") else Row("same", line[1:], line[1:])
                for line in lines
            ]
    return rows
