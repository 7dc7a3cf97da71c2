"""Routes that run a build's benchmarks again, and show what they measured."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from cukiln.api.access import BaseUrl, Builder, TheBuild, ThePaging, TheService
from cukiln.api.bodies import json_body, read_model
from cukiln.api.builds import Wait, answer_started
from cukiln.api.watching import TheWatcher
from cukiln.app.documents import Build, Page
from cukiln.app.submission.retest import time_again
from cukiln.app.timings import stored
from cukiln.app.timings.documents import AskedBenchmarks, BenchmarkReport, PastTiming, Timing

router = APIRouter(prefix="/builds/{id}", tags=["benchmarks"])


@router.post("/benchmarks", status_code=202, openapi_extra=json_body(AskedBenchmarks))
async def run_benchmarks(
    build: TheBuild,
    request: Request,
    response: Response,
    service: TheService,
    token: Builder,
    watcher: TheWatcher,
    base_url: BaseUrl,
    wait: Wait = 0,
) -> Build:
    """Starts a new build that compiles nothing, and measures anew."""
    asked = await read_model(request, AskedBenchmarks)
    new_id = await run_in_threadpool(time_again, service, build, asked, token.id)
    return await answer_started(new_id, request, response, service, watcher, base_url, wait)


@router.get("/benchmarks")
def get_benchmarks(build: TheBuild, service: TheService) -> BenchmarkReport:
    """Empty until the build has ended."""
    return stored.show(service, build)


@router.get("/timings")
def list_timings(
    build: TheBuild,
    service: TheService,
    page: ThePaging,
    search: Annotated[
        str,
        Query(
            max_length=10_000,
            description="Words that must all be in the benchmark, variant or name.",
        ),
    ] = "",
) -> Page[Timing]:
    """The slower first. A ranking is by kernel, with the fastest variant first."""
    return stored.list_timings(service, build, page, search)


@router.get("/timings/{number}/history")
def list_past_timings(
    build: TheBuild,
    service: TheService,
    number: Annotated[int, Path(description="The timing's `number`.")],
    page: ThePaging,
) -> Page[PastTiming]:
    """That kernel in the project's good builds up to this one, the oldest first."""
    return page.cut(stored.history(service, build, number))
