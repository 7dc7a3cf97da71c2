"""Routes that say where a build's time went."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse

from cukiln.api.access import TheBuild, ThePaging, TheService
from cukiln.api.inspecting import Wait, until_ready
from cukiln.app.documents import Page
from cukiln.app.profiles import headers, report, time_traces
from cukiln.app.profiles.documents import HeaderCosts, Profile, ProfileUnit, TimeTrace
from cukiln.core.problems import ConflictError

UnitName = Annotated[str, Query(description="A compile's step, or its source.")]

router = APIRouter(prefix="/builds/{id}/profile", tags=["profiles"])


@router.get("")
def get_profile(build: TheBuild, service: TheService) -> Profile:
    """Where the build's time went. Of a running build, it covers the finished steps."""
    return report.show(service, build)


@router.get("/units")
def list_profile_units(build: TheBuild, service: TheService, page: ThePaging) -> Page[ProfileUnit]:
    """The slowest first."""
    return report.list_units(service, build, page)


@router.get("/headers")
def list_header_costs(build: TheBuild, service: TheService, page: ThePaging) -> HeaderCosts:
    """What would compile again if a header changed."""
    return headers.header_costs(service, build, page)


@router.get("/trace")
def get_trace(build: TheBuild, service: TheService) -> Response:
    """The build's units in Chrome's trace format, which Perfetto opens."""
    saved_as = {"Content-Disposition": f'attachment; filename="{build.id}.trace.json"'}
    return Response(report.trace(service, build), media_type="application/json", headers=saved_as)


@router.get("/time-trace")
async def get_time_trace(
    build: TheBuild, service: TheService, unit: UnitName, wait: Wait = 0
) -> TimeTrace:
    """Has a worker repeat one compile with nvcc's time trace. Ask again while it is pending."""
    return await until_ready(lambda: time_traces.time_trace(service, build, unit), wait)


@router.get("/time-trace/file", response_class=FileResponse)
def get_time_trace_file(build: TheBuild, service: TheService, unit: UnitName) -> Response:
    """That trace as nvcc wrote it, once it is ready."""
    step, file = time_traces.trace_file(service, build, unit)
    if file is None:
        raise ConflictError("trace-pending", f"{step} is still being traced.", "Ask again later.")
    name = f"{build.id}.time-trace.json"
    return FileResponse(service.blobs.path(file.content), filename=name)
