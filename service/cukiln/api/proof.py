"""Routes that verify a build, and serve its provenance, its SBOM and its bundle."""

import re
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from cukiln.api.access import BaseUrl, Builder, TheBuild, ThePaging, TheService
from cukiln.api.bodies import json_body, read_model
from cukiln.api.builds import Wait
from cukiln.api.errors import problem_response
from cukiln.api.watching import TheWatcher
from cukiln.app.builds import views
from cukiln.app.documents import Build, Page
from cukiln.app.verification import provenance, rebuilds, verifying
from cukiln.app.verification.bundles import BundleStream
from cukiln.app.verification.documents import Verification
from cukiln.app.verification.rebuilds import RebuildRequest
from cukiln.core.problems import ConflictError, RefusedError

_ONE_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})", re.ASCII)

router = APIRouter(tags=["proof"])
public_router = APIRouter(tags=["proof"])


@public_router.get("/signing-key.pem", response_class=Response)
def get_signing_key(service: TheService) -> Response:
    """The public key that checks this service's attestations. It needs no token."""
    return Response(provenance.public_key(service), media_type="application/x-pem-file")


@router.post("/builds/{id}/verifications", status_code=202)
async def verify_build(
    request: Request,
    response: Response,
    build: TheBuild,
    service: TheService,
    token: Builder,
    watcher: TheWatcher,
    wait: Wait = 0,
) -> Verification:
    """Rebuilds with no cache and compares, or joins the verification that is under way."""
    started = await run_in_threadpool(verifying.start, service, build, token.id)
    response.headers["Location"] = f"{request.url.path}/{started.rebuild}"
    return await get_verification(build, started.rebuild, service, watcher, wait)


@router.get("/builds/{id}/verifications")
def list_verifications(build: TheBuild, service: TheService, page: ThePaging) -> Page[Verification]:
    """The newest first."""
    return verifying.list_verifications(service, build, page)


@router.get("/builds/{id}/verifications/{rebuild}")
async def get_verification(
    build: TheBuild,
    rebuild: Annotated[str, Path(description="The verification's `rebuild`.")],
    service: TheService,
    watcher: TheWatcher,
    wait: Wait = 0,
) -> Verification:
    """Its `outcome` is null until the rebuild has ended."""
    found = await run_in_threadpool(verifying.find, service, build, rebuild)
    if found.outcome or not wait:
        return found
    await watcher.until_final(await run_in_threadpool(views.find_build, service, rebuild), wait)
    return await run_in_threadpool(verifying.find, service, build, rebuild)


@router.post("/rebuilds", status_code=202, openapi_extra=json_body(RebuildRequest))
async def create_rebuild(
    request: Request, service: TheService, token: Builder, base_url: BaseUrl
) -> Build:
    """Builds a bundle's resolved request, with no cache. Upload its sources first."""
    asked = await read_model(request, RebuildRequest)

    def submit() -> Build:
        build = views.find_build(service, rebuilds.submit(service, asked, token.id))
        return views.show_build(service, build.seq, base_url)

    return await run_in_threadpool(submit)


@router.get("/builds/{id}/provenance", response_class=Response)
def get_provenance(build: TheBuild, service: TheService) -> Response:
    """An in-toto statement of SLSA provenance v1, in a DSSE envelope."""
    if envelope := provenance.proof_of(service, build).envelope:
        return Response(envelope, media_type="application/vnd.dsse.envelope.v1+json")
    raise ConflictError(
        "never-signed",
        f"Build {build.id} is untrusted, so it is never signed.",
        "Build the same sources in an ordinary request.",
    )


@router.get("/builds/{id}/sbom", response_class=Response)
def get_sbom(build: TheBuild, service: TheService) -> Response:
    """The build's toolchain, in CycloneDX 1.6."""
    sbom = provenance.proof_of(service, build).sbom
    return Response(sbom, media_type="application/vnd.cyclonedx+json")


@router.head("/builds/{id}/bundle", include_in_schema=False)
@router.get("/builds/{id}/bundle", response_class=StreamingResponse)
def get_bundle(
    request: Request,
    build: TheBuild,
    service: TheService,
    sources: Annotated[bool, Query(description="Add the build's sources.")] = False,
    links: Annotated[
        bool, Query(description="Pack artifacts that are links as links, and not as copies.")
    ] = False,
    byte_range: Annotated[
        str, Header(alias="range", description="One range to send, such as `bytes=1000-`.")
    ] = "",
    if_range: Annotated[
        str, Header(description="An ETag. If it is not the bundle's, all of it is sent.")
    ] = "",
    if_none_match: Annotated[
        str, Header(description="An ETag. If it is the bundle's, the answer is 304.")
    ] = "",
) -> Response:
    """A tar of the artifacts and their proof, always the same bytes. Range requests work."""
    bundle = BundleStream(service, build, sources, links)
    headers = {"ETag": bundle.etag, "Accept-Ranges": "bytes", "Cache-Control": "private, no-cache"}
    if bundle.etag in if_none_match or if_none_match == "*":
        return Response(status_code=304, headers=headers)
    part = _asked_range(byte_range, bundle.size) if if_range in ("", bundle.etag) else None
    if part is not None and not part:
        cause = f"The range lies outside the bundle's {bundle.size:,} bytes."
        refusal = problem_response(
            RefusedError("bad-range", cause, "Ask for a range inside it."), 416
        )
        refusal.headers["Content-Range"] = f"bytes */{bundle.size}"
        return refusal
    wanted = part or range(bundle.size)
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{bundle.size}"
    headers |= {
        "Content-Length": str(len(wanted)),
        "Content-Disposition": f'attachment; filename="{bundle.name}"',
    }
    body = bundle.read(wanted) if request.method == "GET" else iter(())
    return StreamingResponse(body, 206 if part else 200, headers, "application/x-tar")


def _asked_range(header: str, size: int) -> range | None:
    """None for a header to ignore, as HTTP allows: absent, malformed, or of several ranges."""
    found = _ONE_RANGE.fullmatch(header.strip())
    if found is None or not any(found.groups()):
        return None
    first, last = found.groups()
    if not first:
        return range(max(0, size - int(last)), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)
