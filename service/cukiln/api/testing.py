"""The route that runs a finished build's tests."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from cukiln.api.access import BaseUrl, Builder, TheBuild, TheService
from cukiln.api.builds import Wait, get_build
from cukiln.api.watching import TheWatcher
from cukiln.app.builds import views
from cukiln.app.documents import Build
from cukiln.app.submission.retest import run_again

router = APIRouter(prefix="/builds", tags=["builds"])


@router.post("/{id}/tests", status_code=202)
async def run_tests(
    build: TheBuild,
    request: Request,
    response: Response,
    service: TheService,
    token: Builder,
    watcher: TheWatcher,
    base_url: BaseUrl,
    wait: Wait = 0,
) -> Build:
    """Starts a new build that compiles nothing, and runs the tests that have not passed."""
    new_id = await run_in_threadpool(run_again, service, build, token.id)
    response.headers["Location"] = request.url_for("get_build", id=new_id).path
    row = await run_in_threadpool(views.find_build, service, new_id)
    return await get_build(row, service, watcher, base_url, wait)
