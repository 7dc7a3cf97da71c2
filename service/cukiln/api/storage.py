"""Routes for pins, collection and the store check."""

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool

from cukiln.api.access import TheBuild, ThePaging, TheService, admin, builder
from cukiln.api.bodies import json_body, read_model
from cukiln.app.documents import Page
from cukiln.app.retention import pins
from cukiln.app.retention.check import check_store
from cukiln.app.retention.collect import collect
from cukiln.app.retention.documents import (
    Collection,
    CollectionRequest,
    Pin,
    PinRequest,
    StoreCheck,
)

router = APIRouter(tags=["storage"])


@router.get("/pins")
def list_pins(service: TheService, page: ThePaging) -> Page[Pin]:
    """The builds that collection keeps, the newest first."""
    return pins.list_pins(service, page)


@router.put(
    "/builds/{id}/pin", dependencies=[Depends(builder)], openapi_extra=json_body(PinRequest)
)
async def pin_build(request: Request, build: TheBuild, service: TheService) -> Pin:
    """Keeps the build, and all that it needs to be rebuilt, whatever its age."""
    asked = await read_model(request, PinRequest) if _has_body(request) else PinRequest()
    return await run_in_threadpool(pins.pin, service, build, asked.note)


@router.delete("/builds/{id}/pin", status_code=204, dependencies=[Depends(builder)])
def unpin_build(build: TheBuild, service: TheService) -> None:
    """Lets collection remove the build again."""
    pins.unpin(service, build)


@router.post("/store/gc", dependencies=[Depends(admin)], openapi_extra=json_body(CollectionRequest))
async def collect_garbage(request: Request, service: TheService) -> Collection:
    """Removes builds past the age or size limit, and unused files. Answers when it is done."""
    asked = CollectionRequest()
    if _has_body(request):
        asked = await read_model(request, CollectionRequest)
    return await run_in_threadpool(collect, service, asked)


@router.post("/store/check", dependencies=[Depends(admin)])
def check_the_store(service: TheService) -> StoreCheck:
    """Reads every blob, removes the damaged ones, and names the builds that lack something."""
    return check_store(service)


def _has_body(request: Request) -> bool:
    headers = request.headers
    return "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
