"""Routes that start, show, follow and cancel builds, and run their tests again."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import iterate_in_threadpool, run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from sse_starlette import EventSourceResponse

from cukiln.api.access import BaseUrl, Builder, TheBuild, ThePaging, TheService, builder
from cukiln.api.bodies import json_body, read_model
from cukiln.api.watching import TheWatcher
from cukiln.app.browsing import step_search
from cukiln.app.builds import views
from cukiln.app.builds.logs import LogReader
from cukiln.app.documents import Build, Page, ResolvedRequest, Step
from cukiln.app.engine import advance
from cukiln.app.submission import submit
from cukiln.app.submission.retest import run_again
from cukiln.core.request import BuildRequest
from cukiln.core.states import BuildStatus, StepState

LONGEST_WAIT = 86400
Wait = Annotated[
    float,
    Query(ge=0, le=LONGEST_WAIT, description="The most seconds to wait for the build to end."),
]

router = APIRouter(prefix="/builds", tags=["builds"])


@router.post(
    "",
    status_code=202,
    response_model=Build,
    responses={200: {"model": ResolvedRequest, "description": "The answer to a dry run."}},
    openapi_extra=json_body(BuildRequest),
)
async def create_build(
    request: Request,
    service: TheService,
    token: Builder,
    watcher: TheWatcher,
    base_url: BaseUrl,
    wait: Wait = 0,
    idempotency_key: Annotated[
        str | None,
        Header(
            description="Makes a retry safe: the same token, key and body give the same "
            "build. Another body gets 409."
        ),
    ] = None,
) -> Response:
    """Starts a build. With `wait`, it answers once the build has ended or the time is up."""
    asked = await read_model(request, BuildRequest)
    if asked.dry_run:
        resolved = await run_in_threadpool(submit.dry_run, service, asked)
        return JSONResponse(resolved.model_dump(mode="json"))
    build_id = await run_in_threadpool(submit.submit, service, asked, token.id, idempotency_key)
    row = await run_in_threadpool(views.find_build, service, build_id)
    build = await get_build(row, service, watcher, base_url, wait)
    location = {"Location": f"{request.url.path}/{build_id}"}
    return JSONResponse(build.model_dump(mode="json"), 202, location)


@router.get("")
def list_builds(
    service: TheService,
    page: ThePaging,
    base_url: BaseUrl,
    status: Annotated[
        BuildStatus | None, Query(description="Only the builds that have it.")
    ] = None,
) -> Page[Build]:
    """The newest first."""
    return views.list_builds(service, page, base_url, status)


@router.get("/{id}")
async def get_build(
    build: TheBuild, service: TheService, watcher: TheWatcher, base_url: BaseUrl, wait: Wait = 0
) -> Build:
    """Its request, its progress and its problems."""
    if wait:
        await watcher.until_final(build, wait)
    return await run_in_threadpool(views.show_build, service, build.seq, base_url)


@router.post("/{id}/cancel", dependencies=[Depends(builder)])
def cancel_build(build: TheBuild, service: TheService, base_url: BaseUrl) -> Build:
    """A build that has ended stays as it is."""
    advance.cancel(service, build.seq)
    return views.show_build(service, build.seq, base_url)


@router.get("/{id}/steps")
def list_steps(
    build: TheBuild,
    service: TheService,
    page: ThePaging,
    state: Annotated[StepState | None, Query(description="Only the steps that are in it.")] = None,
) -> Page[Step]:
    """Each action of the build, with its full command."""
    return step_search.search(service, build.seq, step_search.Filter(state=state), page)


@router.get("/{id}/log", response_class=StreamingResponse)
def get_log(
    build: TheBuild,
    service: TheService,
    watcher: TheWatcher,
    step: Annotated[str | None, Query(description="A step's name. Default: all steps.")] = None,
    follow: Annotated[bool, Query(description="Keep sending until the build ends.")] = False,
) -> StreamingResponse:
    """The steps' logs as plain text, in the order in which they ended."""
    reader = LogReader(service, build.seq, step)

    async def text() -> AsyncIterator[bytes]:
        async for _ in watcher.changes(build):
            async for piece in iterate_in_threadpool(reader.news()):
                yield piece
            if not follow:
                return

    headers = {"X-Content-Type-Options": "nosniff"}
    return StreamingResponse(text(), media_type="text/plain; charset=utf-8", headers=headers)


@router.get("/{id}/events", response_class=EventSourceResponse)
async def get_events(
    build: TheBuild,
    service: TheService,
    watcher: TheWatcher,
    base_url: BaseUrl,
    last_event_id: Annotated[
        int,
        Header(
            ge=0, lt=2**31, description="The id of the last `step` event seen, to go on after it."
        ),
    ] = 0,
) -> EventSourceResponse:
    """Server-sent events: `step` for each step that ran, and `build` at each change."""

    async def events() -> AsyncIterator[dict[str, str]]:
        settled, shown = last_event_id, None
        async for _ in watcher.changes(build):
            # The build is read first, so that no step is missed when it is final.
            current = await run_in_threadpool(views.show_build, service, build.seq, base_url)
            ran = await run_in_threadpool(views.steps_run_since, service, build.seq, settled)
            for settled, step in ran:
                yield {"event": "step", "id": str(settled), "data": step.model_dump_json()}
            if current != shown:
                shown = current
                yield {"event": "build", "data": current.model_dump_json()}
            if current.status.is_final:
                return

    return EventSourceResponse(events())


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
    return await answer_started(new_id, request, response, service, watcher, base_url, wait)


async def answer_started(
    new_id: str,
    request: Request,
    response: Response,
    service: TheService,
    watcher: TheWatcher,
    base_url: str,
    wait: float,
) -> Build:
    response.headers["Location"] = request.url_for("get_build", id=new_id).path
    row = await run_in_threadpool(views.find_build, service, new_id)
    return await get_build(row, service, watcher, base_url, wait)
