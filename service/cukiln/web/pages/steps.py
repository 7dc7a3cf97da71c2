"""A build's steps and their logs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from cukiln.api import builds as api_builds
from cukiln.app.browsing import step_logs, step_search
from cukiln.app.builds import views
from cukiln.app.paging import Paging
from cukiln.core.actions.policy import POLICIES
from cukiln.core.states import StepState
from cukiln.web.build_pages import ThePage, Words

_TAILS_A_PAGE = 15

router = APIRouter(prefix="/builds/{id}")
router.get("/log.txt")(api_builds.get_log)


@router.get("/steps")
def list_steps(
    page: ThePage,
    q: Words = "",
    state: StepState | Literal[""] = "",
    variant: Words = "",
    arch: Words = "",
) -> Response:
    wanted = step_search.Filter(q, state or None, variant, arch)
    steps = step_search.search(page.service, page.row.seq, wanted, page.paging)
    return page.render("steps.html", steps=steps, states=list(StepState))


@router.get("/step")
def show_step(
    page: ThePage, name: str, at: Annotated[int | None, Query(ge=0)] = None, q: Words = ""
) -> Response:
    row = views.find_step(page.service, page.row.seq, name)
    log = step_logs.StepLog(page.service.blobs, row)
    step = views.step_document(row)
    return page.render(
        "step.html",
        step=step,
        has_sandbox=POLICIES[step.kind].is_sandboxed,
        window=log.window(at),
        window_bytes=step_logs.WINDOW_BYTES,
        is_lost=log.is_lost,
        words=q,
    )


@router.get("/log")
def show_log(page: ThePage, q: Words = "") -> Response:
    if q.strip():
        hits = step_logs.search(page.service, page.row.seq, q)
        is_cut = len(hits) == step_logs.MOST_HITS
        return page.render("log_search.html", hits=hits, words=q, is_cut=is_cut, is_live=False)
    paging = Paging(page.paging.cursor, _TAILS_A_PAGE)
    tails, cursor = step_logs.tails(page.service, page.row.seq, paging)
    return page.render("log.html", tails=tails, cursor=cursor)
