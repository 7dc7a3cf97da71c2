"""Routes that list and serve a build's artifacts."""

import posixpath
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import fastapi
from fastapi import APIRouter, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import Field

from cukiln.api.access import TheBuild, ThePaging, TheService
from cukiln.api.bodies import json_body, read_model
from cukiln.app.builds import views
from cukiln.app.documents import Artifact, Page
from cukiln.app.service import Service
from cukiln.core.problems import NotFoundError
from cukiln.core.recipe.fields import Table
from cukiln.store.blobs import CHUNK_BYTES
from cukiln.store.database import Record

router = APIRouter(prefix="/builds/{id}/artifacts", tags=["artifacts"])
KnownETag = Annotated[str, Header(description="An ETag from an earlier answer. A match gives 304.")]


class Wanted(Table):
    digests: list[str] = Field(description="The SHA-256 of each artifact that is wanted.")


@router.get("")
def list_artifacts(build: TheBuild, service: TheService, page: ThePaging) -> Page[Artifact]:
    return views.list_artifacts(service, build.seq, page)


@router.post("/pack", response_class=StreamingResponse, openapi_extra=json_body(Wanted))
async def pack_artifacts(request: Request, build: TheBuild, service: TheService) -> Response:
    """Many artifacts at once, as a plain tar of files that are named by their SHA-256."""
    wanted = (await read_model(request, Wanted)).digests

    def locate() -> dict[str, Path]:
        if strange := set(wanted) - views.artifact_digests(service, build.seq):
            cause = f"No artifact of this build has the digest {min(strange)[:100]!r}."
            raise NotFoundError("unknown-artifact", cause, "GET its /artifacts for the digests.")
        service.blobs.prefetch(wanted)
        return {digest: service.blobs.path(digest) for digest in wanted}

    return pack_of(await run_in_threadpool(locate))


def pack_of(files: Mapping[str, Path]) -> Response:
    return StreamingResponse(_tar(files), media_type="application/x-tar")


def blob_headers(sha256: str) -> dict[str, str]:
    """For a stored file, whose bytes never change."""
    return {
        "ETag": f'"{sha256}"',
        "Cache-Control": "private, max-age=31536000, immutable",
        "X-Content-Type-Options": "nosniff",
    }


@router.head("/{path:path}", include_in_schema=False)
@router.get("/{path:path}", response_class=FileResponse)
def get_artifact(
    build: TheBuild,
    service: TheService,
    path: Annotated[str, fastapi.Path(description="As the list of artifacts gives it.")],
    if_none_match: KnownETag = "",
) -> Response:
    """The ETag is the SHA-256. Range requests work."""
    return download(service, build, path, posixpath.basename(path), if_none_match)


def download(service: Service, build: Record, path: str, name: str, if_none_match: str) -> Response:
    artifact = views.find_artifact(service, build.seq, path)
    headers = blob_headers(artifact.sha256)
    if headers["ETag"] in if_none_match or if_none_match == "*":
        return Response(status_code=304, headers=headers)
    return FileResponse(
        service.blobs.path(artifact.sha256),
        media_type="application/octet-stream",
        filename=name,
        headers=headers,
    )


def _tar(files: Mapping[str, Path]) -> Iterator[bytes]:
    """In large pieces, as each one costs a hop between threads."""
    buffer = bytearray()
    for name, path in files.items():
        member = tarfile.TarInfo(name)
        member.size = path.stat().st_size
        buffer += member.tobuf(tarfile.GNU_FORMAT)
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                buffer += chunk
                if len(buffer) >= CHUNK_BYTES:
                    yield bytes(buffer)
                    buffer.clear()
        buffer += bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(buffer) + bytes(2 * tarfile.BLOCKSIZE)
