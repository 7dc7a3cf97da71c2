"""The projects whose pushes and pull requests build, and what each delivery led to."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.responses import RedirectResponse

from cukiln.api.access import BaseUrl, TheService
from cukiln.app.ci import deliveries, projects, removal
from cukiln.app.paging import MOST_ITEMS, Paging
from cukiln.app.service import Service
from cukiln.core.ci.events import Forge
from cukiln.core.ci.project import NewProject, ProjectChange, ProjectSettings
from cukiln.core.problems import RefusedError
from cukiln.web import project_secrets
from cukiln.web.once import ONCE
from cukiln.web.project_form import LABELS, ProjectForm, settings_from, texts_of
from cukiln.web.rendering import link, render
from cukiln.web.signing_in import Form, TheForm, admin, checked_form
from cukiln.web.validation import validated

_DELIVERIES_A_PAGE = 25
_BLANK = texts_of(ProjectSettings(git="", forge=Forge.GITHUB))
_NOT_SENT = Form()

router = APIRouter(prefix="/projects", dependencies=[Depends(admin)])


@router.get("")
def list_projects(request: Request, service: TheService, base_url: BaseUrl) -> Response:
    return _list(request, service, base_url)


@router.post("")
def add_project(
    request: Request, service: TheService, base_url: BaseUrl, form: TheForm
) -> Response:
    name, secrets = form.get("name", "").strip(), project_secrets.typed(service, form)
    made = {} if "secret" in secrets else {"secret": project_secrets.new_secret()}
    fields = {**settings_from(ProjectForm(form).typed), **secrets, **made, "name": name}
    try:
        projects.add_project(service, validated(NewProject, fields, LABELS), base_url)
    except RefusedError as error:
        return _list(request, service, base_url, form, error)
    return _to_project(request, service, name, made.get("secret"))


@router.get("/{name}")
def show_project(
    request: Request, service: TheService, base_url: BaseUrl, name: str, cursor: str | None = None
) -> Response:
    return _project(request, service, base_url, name, cursor=cursor)


@router.post("/{name}")
def change_project(
    request: Request, service: TheService, base_url: BaseUrl, name: str, form: TheForm
) -> Response:
    sent, stored = ProjectForm(form), texts_of(projects.show_project(service, name, base_url))
    secrets = project_secrets.typed(service, form)
    is_renewed = "drop.secret" in form and "secret" not in secrets
    made = {"secret": project_secrets.new_secret()} if is_renewed else {}
    removed = {"forge_token": None} if "drop.forge_token" in form else {}
    fields = {**settings_from(sent.edits(stored)), **removed, **secrets, **made}
    try:
        sent.check_unchanged(stored)
        projects.change_project(service, name, validated(ProjectChange, fields, LABELS), base_url)
    except RefusedError as error:
        return _project(request, service, base_url, name, form, error)
    if made:
        return _to_project(request, service, name, made["secret"])
    return RedirectResponse(f"{link(f'/projects/{name}', saved=1)}#settings", 303)


@router.post("/{name}/remove", dependencies=[Depends(checked_form)])
def remove_project(service: TheService, name: str) -> Response:
    removal.remove_project(service, name)
    return RedirectResponse("/projects", 303)


@router.post("/{name}/deliveries/{number}/replay", dependencies=[ONCE])
def replay_delivery(
    service: TheService, base_url: BaseUrl, name: str, number: Annotated[int, Path(ge=1, lt=2**31)]
) -> Response:
    deliveries.replay(service, name, number, base_url)
    return RedirectResponse(link(f"/projects/{name}"), 303)


def _to_project(request: Request, service: Service, name: str, made: str | None) -> Response:
    # With no fragment of its own, a redirect keeps that of the form.
    response = RedirectResponse(f"{link(f'/projects/{name}')}#top", 303)
    if made:
        project_secrets.show_for_a_while(request, response, service, name, made)
    return response


def _list(
    request: Request,
    service: Service,
    base_url: str,
    form: Form = _NOT_SENT,
    fault: RefusedError | None = None,
) -> Response:
    return render(
        request,
        "projects.html",
        fault.http_status if fault else 200,
        projects=projects.list_projects(service, Paging(limit=MOST_ITEMS), base_url).items,
        values=ProjectForm(form).typed | {"name": form.get("name", "")} if fault else _BLANK,
        **_for_fields(service, form, fault),
    )


def _project(
    request: Request,
    service: Service,
    base_url: str,
    name: str,
    form: Form = _NOT_SENT,
    fault: RefusedError | None = None,
    cursor: str | None = None,
) -> Response:
    project = projects.show_project(service, name, base_url)
    stored = texts_of(project)
    return render(
        request,
        "project.html",
        fault.http_status if fault else 200,
        project=project,
        made_secret=project_secrets.shown(request, service, name),
        shown_minutes=project_secrets.SHOWN_MINUTES,
        deliveries=deliveries.list_deliveries(service, name, Paging(cursor, _DELIVERIES_A_PAGE)),
        stored=stored,
        values=stored | (ProjectForm(form).edits(stored) if fault else {}),
        **_for_fields(service, form, fault),
    )


def _for_fields(service: Service, form: Form, fault: RefusedError | None) -> dict[str, Any]:
    return {
        "labels": LABELS,
        "forges": list(Forge),
        "fault": fault,
        "held": project_secrets.held(service, form),
        "ticked": set(form),
    }
