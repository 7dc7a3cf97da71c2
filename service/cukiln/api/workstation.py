"""Routes from which a user's own machine opens a step's sandbox, or serves an editor.

They only describe and send files. None of them runs anything on a worker.
"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from cukiln.api.access import TheBuild, TheService
from cukiln.api.artifacts import Wanted, pack_of
from cukiln.api.bodies import json_body, read_model
from cukiln.app.service import Service
from cukiln.app.workstation import compile_commands, sandboxes
from cukiln.core.problems import NotFoundError
from cukiln.protocol.workstation import ARTIFACTS, CompileCommands, StepSandbox
from cukiln.store.blobs import BlobLostError

router = APIRouter(prefix="/builds/{id}", tags=["workstation"])


@router.get("/sandbox")
def get_sandbox(
    build: TheBuild,
    service: TheService,
    step: Annotated[
        str | None, Query(description="A step's name. Default: the first that failed.")
    ] = None,
    fresh: Annotated[
        bool, Query(description="Show the files as the step started, not as it ended.")
    ] = False,
    artifacts: Annotated[
        bool, Query(description=f"Add the build's artifacts, in {ARTIFACTS}.")
    ] = False,
) -> StepSandbox:
    """All that `cukiln shell` needs to open a step's sandbox."""
    return sandboxes.describe(service, build, step, fresh=fresh, artifacts=artifacts)


@router.post("/sandbox/pack", response_class=StreamingResponse, openapi_extra=json_body(Wanted))
async def pack_sandbox(
    request: Request, service: TheService, described: Annotated[StepSandbox, Depends(get_sandbox)]
) -> Response:
    """That sandbox's files or packages, as a plain tar of files that are named by their SHA-256.

    One that the service does not have is left out.
    """
    return await _pack(request, service, described)


@router.get("/compile-commands")
def get_compile_commands(
    build: TheBuild,
    service: TheService,
    variant: Annotated[
        str | None, Query(description="A variant's name. Default: the first.")
    ] = None,
    arch: Annotated[
        str | None, Query(description="Such as 90a: the device's view, and not the host's.")
    ] = None,
) -> CompileCommands:
    """A clang command for each source that the build compiled."""
    return compile_commands.describe(service, build, variant, arch)


@router.post(
    "/compile-commands/pack", response_class=StreamingResponse, openapi_extra=json_body(Wanted)
)
async def pack_compile_commands(
    request: Request,
    service: TheService,
    described: Annotated[CompileCommands, Depends(get_compile_commands)],
) -> Response:
    """The files or packages of those commands, as /sandbox/pack sends a sandbox's."""
    return await _pack(request, service, described)


async def _pack(
    request: Request, service: Service, described: StepSandbox | CompileCommands
) -> Response:
    wanted = (await read_model(request, Wanted)).digests

    def locate() -> dict[str, Path]:
        if strange := set(wanted) - described.blobs - described.archives:
            cause = f"None of those files has the digest {min(strange)[:100]!r}."
            raise NotFoundError("unknown-file", cause, "GET the route above this for the digests.")
        service.blobs.prefetch(wanted)
        found = {}
        for digest in wanted:
            with suppress(BlobLostError):
                found[digest] = service.blobs.path(digest)
        return found

    return pack_of(await run_in_threadpool(locate))
