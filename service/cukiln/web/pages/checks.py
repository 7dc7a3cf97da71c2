"""A build's tests, gates and proof."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from cukiln.api.access import TheBuild, TheService
from cukiln.app.browsing import outcomes
from cukiln.app.stages import gates
from cukiln.app.submission.retest import run_again
from cukiln.app.verification import placement, verifying
from cukiln.web.build_pages import ThePage, Words
from cukiln.web.once import ONCE
from cukiln.web.signing_in import BUILDERS_FORM, Builder

router = APIRouter(prefix="/builds/{id}")


@router.get("/tests")
def show_tests(page: ThePage, q: Words = "", outcome: Words = "") -> Response:
    tests = outcomes.tests_of(page.service, page.row.seq)
    return page.render(
        "tests.html",
        tests=tests,
        cases=page.paging.cut(outcomes.cases_of(tests, q, outcome)),
    )


@router.post("/tests", dependencies=[*BUILDERS_FORM, ONCE])
def run_tests(build: TheBuild, service: TheService, token: Builder) -> Response:
    return RedirectResponse(f"/builds/{run_again(service, build, token.id)}/tests", 303)


@router.get("/gates")
def show_gates(page: ThePage) -> Response:
    findings = gates.list_findings(page.service, page.row, page.paging)
    return page.render("gates.html", gates=gates.show(page.service, page.row), findings=findings)


@router.get("/proof")
def show_proof(page: ThePage) -> Response:
    checks = verifying.list_verifications(page.service, page.row, page.paging)
    with page.service.database.read() as connection:
        place = placement.place_of(connection, page.row.seq)
    is_verifying = any(check.outcome is None for check in checks.items)
    return page.render(
        "proof.html",
        request=page.request,
        place=place,
        checks=checks,
        is_live=is_verifying or not page.build.status.is_final,
    )


@router.post("/verify", dependencies=[*BUILDERS_FORM, ONCE])
def verify(build: TheBuild, service: TheService, token: Builder) -> Response:
    verifying.start(service, build, token.id)
    return RedirectResponse(f"/builds/{build.id}/proof", 303)
