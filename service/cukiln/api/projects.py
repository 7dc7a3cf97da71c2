"""Routes for projects, their webhooks, their badges and their latest good builds."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from cukiln.api import errors
from cukiln.api.access import BaseUrl, ThePaging, TheService, admin, builder
from cukiln.api.bodies import BINARY_BODY, json_body, read_bytes, read_model
from cukiln.app.builds import views
from cukiln.app.ci import branches, deliveries, projects, removal
from cukiln.app.ci.documents import Delivery, Project
from cukiln.app.documents import Build, Page
from cukiln.core.ci.badge import badge
from cukiln.core.ci.project import NewProject, ProjectChange
from cukiln.core.limits import MIB
from cukiln.core.states import BuildStatus

MAX_HOOK_BYTES = 25 * MIB
_ADMINS = [Depends(admin)]
_FRESH = {"Cache-Control": "no-cache, max-age=0"}
_Name = Annotated[str, Path(description="The project's name.")]
_Branch = Annotated[str | None, Query(description="Default: the repository's default branch.")]
_Number = Annotated[int, Path(alias="id", ge=1, lt=2**31, description="The delivery's `id`.")]
_Below = Annotated[str, Path(description="What follows `/builds/{id}/`, such as `bundle`.")]

router = APIRouter(prefix="/projects", tags=["projects"])
public_router = APIRouter(tags=["projects"], responses=errors.RESPONSES)


class _Badge(Response):
    media_type = "image/svg+xml"

    @classmethod
    def of(cls, status: BuildStatus | None) -> Response:
        return cls(badge(status), headers=_FRESH)


@router.get("")
def list_projects(service: TheService, page: ThePaging, base_url: BaseUrl) -> Page[Project]:
    """In the order of their names."""
    return projects.list_projects(service, page, base_url)


@router.post("", status_code=201, dependencies=_ADMINS, openapi_extra=json_body(NewProject))
async def add_project(request: Request, service: TheService, base_url: BaseUrl) -> Project:
    """Then give the forge its `hook_url` and the secret."""
    asked = await read_model(request, NewProject)
    return await run_in_threadpool(projects.add_project, service, asked, base_url)


@router.get("/{name}")
def get_project(name: _Name, service: TheService, base_url: BaseUrl) -> Project:
    """Its settings and troubles, without its secrets."""
    return projects.show_project(service, name, base_url)


@router.patch("/{name}", dependencies=_ADMINS, openapi_extra=json_body(ProjectChange))
async def change_project(
    name: _Name, request: Request, service: TheService, base_url: BaseUrl
) -> Project:
    """Changes only the keys that are given."""
    asked = await read_model(request, ProjectChange)
    return await run_in_threadpool(projects.change_project, service, name, asked, base_url)


@router.delete("/{name}", status_code=204, dependencies=_ADMINS)
def remove_project(name: _Name, service: TheService) -> None:
    """Its builds are kept. Running ones are cancelled, and their commit statuses are updated."""
    removal.remove_project(service, name)


@router.get("/{name}/builds")
def list_project_builds(
    name: _Name, service: TheService, page: ThePaging, base_url: BaseUrl
) -> Page[Build]:
    """The builds that its deliveries started, the newest first."""
    return branches.list_builds(service, name, page, base_url)


@router.get("/{name}/deliveries")
def list_deliveries(name: _Name, service: TheService, page: ThePaging) -> Page[Delivery]:
    """The newest first."""
    return deliveries.list_deliveries(service, name, page)


@router.post("/{name}/deliveries/{id}/replay", status_code=201, dependencies=[Depends(builder)])
def replay_delivery(
    name: _Name,
    number: _Number,
    service: TheService,
    base_url: BaseUrl,
) -> Delivery:
    """Handles the delivery again with the current settings, and returns the new delivery."""
    return deliveries.replay(service, name, number, base_url)


@router.get("/{name}/latest")
def get_latest_build(
    name: _Name, service: TheService, base_url: BaseUrl, branch: _Branch = None
) -> Build:
    """The branch's latest build that succeeded."""
    return views.show_build(service, branches.latest_good(service, name, branch).seq, base_url)


@router.get("/{name}/latest/{path:path}", status_code=307, response_class=RedirectResponse)
def follow_latest_build(
    name: _Name, path: _Below, request: Request, service: TheService, branch: _Branch = None
) -> Response:
    """Redirects to that path of the latest good build, such as `bundle` or `artifacts/PATH`."""
    build = branches.latest_good(service, name, branch)
    query = request.url.remove_query_params("branch").query
    # Relative, so that a client keeps its token and a proxy its prefix.
    target = f"{'../' * (3 + path.count('/'))}builds/{build.id}/{quote(path)}"
    return RedirectResponse(f"{target}?{query}" if query else target, headers=_FRESH)


@router.get("/{name}/badge.svg", response_class=_Badge)
def get_badge(name: _Name, service: TheService, branch: _Branch = None) -> Response:
    """Shows the branch's latest push that passed, failed or hit an error."""
    return _Badge.of(branches.badge_status(service, name, branch, is_public=False))


@public_router.get("/badges/{name}.svg", response_class=_Badge)
def get_public_badge(name: _Name, service: TheService, branch: _Branch = None) -> Response:
    """Needs no token, and exists only where the project has `public_badge`."""
    return _Badge.of(branches.badge_status(service, name, branch, is_public=True))


@public_router.post(
    "/hooks/{project}",
    status_code=202,
    responses={200: {"model": Delivery, "description": "It started no build."}},
    openapi_extra=BINARY_BODY,
)
async def receive_hook(
    project: _Name, request: Request, response: Response, service: TheService, base_url: BaseUrl
) -> Delivery:
    """Receives a forge's webhook. The project's secret authenticates it, not a token."""
    body = await read_bytes(request, MAX_HOOK_BYTES)
    delivery = await run_in_threadpool(
        deliveries.receive, service, project, request.headers, body, base_url
    )
    response.status_code = 202 if delivery.outcome == "built" else 200
    return delivery
