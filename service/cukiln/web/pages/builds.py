"""The list of builds, a build's overview and checks, and what can be done to it."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from cukiln import catalog
from cukiln.api.access import TheBuild, TheService
from cukiln.app.browsing import (
    artifact_search,
    build_search,
    grid,
    source_lines,
    timeline,
)
from cukiln.app.builds.projects import project_history
from cukiln.app.engine import advance
from cukiln.app.paging import Paging
from cukiln.app.stages import gates
from cukiln.app.submission import submit
from cukiln.app.verification import verifying
from cukiln.core.request import Request as StoredRequest
from cukiln.core.states import BuildStatus
from cukiln.core.toolchains.arch import arch_named
from cukiln.web.build_pages import ThePage, Words
from cukiln.web.once import ONCE
from cukiln.web.rendering import render
from cukiln.web.signing_in import BUILDERS_FORM, Builder

_BUILDS_A_PAGE = 25

router = APIRouter()


@router.get("/")
@router.get("/builds")
def list_builds(
    request: Request,
    service: TheService,
    q: Words = "",
    status: BuildStatus | Literal[""] = "",
    arch: Words = "",
    project: Words = "",
    cursor: str | None = None,
) -> Response:
    wanted = build_search.Filter(q, status or None, arch, project)
    page = build_search.search(service, wanted, Paging(cursor, _BUILDS_A_PAGE))
    archs = {name for each in page.items for name in each.build.archs}
    archs |= {str(kind) for arch in catalog.archs() for kind in (arch, arch.ptx)}
    return render(
        request,
        "builds.html",
        page=page,
        statuses=list(BuildStatus),
        archs=sorted(archs, key=lambda name: (arch_named(name).virtual, arch_named(name))),
        project=project,
        is_filtered=wanted != build_search.Filter(),
    )


@router.get("/builds/{id}")
def overview(page: ThePage) -> Response:
    service, row, build, request = page.service, page.row, page.build, page.request
    if build.combinations:
        return page.render("matrix.html")
    squares = grid.squares(service, row)
    errors = [problem for problem in build.problems if problem.severity == "error"]
    checks = verifying.list_verifications(service, row, Paging(limit=1)).items
    is_verifying = bool(checks) and checks[0].outcome is None
    earlier = project_history(service, row, 2)[:-1]
    return page.render(
        "overview.html",
        squares=squares,
        archs=sorted({*build.archs, *(arch for _, arch in squares)}, key=arch_named),
        errors=errors,
        source=source_lines.lines_at(service, row.seq, errors[0]) if errors else None,
        flags=build_search.flags_of(request),
        request=request,
        previous=earlier[0].id if earlier else None,
        artifacts=artifact_search.totals(service, row.seq),
        gates=gates.show(service, row),
        timeline=timeline.timeline(service, row),
        verification=checks[0] if checks else None,
        is_live=is_verifying or not build.status.is_final,
    )


@router.post("/builds/{id}/cancel", dependencies=BUILDERS_FORM)
def cancel(build: TheBuild, service: TheService) -> Response:
    advance.cancel(service, build.seq)
    return RedirectResponse(f"/builds/{build.id}", 303)


@router.post("/builds/{id}/rebuild", dependencies=[*BUILDERS_FORM, ONCE])
def rebuild(build: TheBuild, service: TheService, token: Builder) -> Response:
    request = StoredRequest.model_validate_json(build.request)
    again = submit.submit_resolved(service, request, token.id)
    return RedirectResponse(f"/builds/{again}", 303)
