"""The projects whose pushes and pull requests build, and what each delivery led to."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.responses import RedirectResponse

from cukiln.api.access import BaseUrl, TheService
from cukiln.app.ci import deliveries, projects, removal
from cukiln.app.paging import MOST_ITEMS, Paging
from cukiln.app.service import Service
from cukiln.core.ci.events import Forge
from cukiln.core.ci.project import NewProject, ProjectChange
from cukiln.core.problems import RefusedError
from cukiln.web.rendering import link, render
from cukiln.web.signing_in import Form, TheForm, admin, checked_form
from cukiln.web.validation import validated

_DELIVERIES_A_PAGE = 25
_OPTIONAL = ("recipe", "toolchain", "api_url", "publish")
_LISTS = ("branches", "tags", "pull_requests", "paths", "archs", "flags")
_BLANK = dict.fromkeys(("branches", "tags", "pull_requests"), "*")

router = APIRouter(prefix="/projects", dependencies=[Depends(admin)])


@router.get("")
def list_projects(request: Request, service: TheService, base_url: BaseUrl) -> Response:
    return _list(request, service, base_url, _BLANK, None)


@router.post("")
def add_project(
    request: Request, service: TheService, base_url: BaseUrl, form: TheForm
) -> Response:
    try:
        asked = validated(NewProject, _settings(form) | {"name": form.get("name", "").strip()})
        projects.add_project(service, asked, base_url)
    except RefusedError as error:
        return _list(request, service, base_url, dict(form), error)
    return RedirectResponse(link(f"/projects/{asked.name}"), 303)


@router.get("/{name}")
def show_project(
    request: Request, service: TheService, base_url: BaseUrl, name: str, cursor: str | None = None
) -> Response:
    project = projects.show_project(service, name, base_url)
    values = project.model_dump() | {key: " ".join(getattr(project, key)) for key in _LISTS}
    return render(
        request,
        "project.html",
        project=project,
        values=values,
        forges=list(Forge),
        deliveries=deliveries.list_deliveries(service, name, Paging(cursor, _DELIVERIES_A_PAGE)),
    )


@router.post("/{name}")
def change_project(service: TheService, base_url: BaseUrl, name: str, form: TheForm) -> Response:
    projects.change_project(service, name, validated(ProjectChange, _settings(form)), base_url)
    return RedirectResponse(link(f"/projects/{name}"), 303)


@router.post("/{name}/remove", dependencies=[Depends(checked_form)])
def remove_project(service: TheService, name: str) -> Response:
    removal.remove_project(service, name)
    return RedirectResponse("/projects", 303)


@router.post("/{name}/deliveries/{number}/replay", dependencies=[Depends(checked_form)])
def replay_delivery(
    service: TheService, base_url: BaseUrl, name: str, number: Annotated[int, Path(ge=1, lt=2**31)]
) -> Response:
    deliveries.replay(service, name, number, base_url)
    return RedirectResponse(link(f"/projects/{name}"), 303)


def _settings(form: Form) -> dict[str, Any]:
    """A secret that is left blank stays as it is."""
    return {
        **{name: form.get(name, "").strip() for name in ("git", "forge")},
        **{name: form.get(name, "").strip() or None for name in _OPTIONAL},
        **{name: form.get(name, "").split() for name in _LISTS},
        **{name: name in form for name in ("forks", "public_badge")},
        **{name: form[name] for name in ("secret", "forge_token") if form.get(name)},
    }


def _list(
    request: Request,
    service: Service,
    base_url: str,
    values: dict[str, str],
    fault: RefusedError | None,
) -> Response:
    return render(
        request,
        "projects.html",
        fault.http_status if fault else 200,
        projects=projects.list_projects(service, Paging(limit=MOST_ITEMS), base_url).items,
        values=values,
        forges=list(Forge),
        fault=fault,
    )
