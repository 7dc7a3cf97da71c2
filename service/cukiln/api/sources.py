"""Routes that take sources in."""

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool

from cukiln.api.access import TheService, builder
from cukiln.api.bodies import BINARY_BODY, read_bytes, spooled
from cukiln.app.documents import StoredSource
from cukiln.app.intake import sources

router = APIRouter(prefix="/sources", tags=["sources"], dependencies=[Depends(builder)])


@router.post("", openapi_extra=BINARY_BODY)
async def upload_archive(request: Request, service: TheService) -> StoredSource:
    """The body is a tar (plain, gz, bz2 or xz) or a zip."""
    async with spooled(request) as archive:
        return await run_in_threadpool(sources.store_archive, service.blobs, archive)


@router.post("/trees", openapi_extra=BINARY_BODY)
async def upload_tree(request: Request, service: TheService) -> StoredSource:
    """The body is `{"format": 1, "entries": {PATH: [KIND, SHA256, SIZE]}}`."""
    return await run_in_threadpool(sources.store_tree, service.blobs, await read_bytes(request))


@router.post("/blobs", status_code=204, openapi_extra=BINARY_BODY)
async def upload_blobs(request: Request, service: TheService) -> None:
    """The body is a plain tar of files, each named by its SHA-256."""
    async with spooled(request) as pack:
        await run_in_threadpool(sources.store_blobs, service.blobs, pack)
