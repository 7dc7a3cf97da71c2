"""The form that starts a build. Each change posts it back, so its rules live in one place."""

import posixpath
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, RedirectResponse

from cukiln import catalog
from cukiln.api import catalog as api_catalog
from cukiln.api.access import BaseUrl, TheService
from cukiln.api.bodies import spooled
from cukiln.api.errors import problem_response
from cukiln.app.intake import sources
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.problems import RefusedError
from cukiln.core.sources.tree import Entry, Tree
from cukiln.web.build_form import DEFAULT_FILE, ORIGINS, BuildForm
from cukiln.web.build_pages import Words
from cukiln.web.build_preview import BuildPreview
from cukiln.web.commands import cli_command, curl_command
from cukiln.web.rendering import render
from cukiln.web.signing_in import Builder, Form, TheForm, TheVisitor, builder, check_csrf

_FIRST_SAMPLE = "attention"

router = APIRouter(prefix="/new", dependencies=[Depends(builder)])


@router.get("")
def show_form(request: Request, service: TheService, base_url: BaseUrl) -> Response:
    """The address may fill in any field."""
    filled = BuildForm(Form([("sample", _FIRST_SAMPLE), *request.query_params.multi_items()]))
    return _form(request, filled, BuildPreview(service, filled), base_url)


@router.post("/preview")
def preview(request: Request, service: TheService, form: TheForm, base_url: BaseUrl) -> Response:
    filled = BuildForm(form)
    return _form(request, filled, BuildPreview(service, filled), base_url)


@router.post("")
def start_build(
    request: Request, service: TheService, token: Builder, form: TheForm, base_url: BaseUrl
) -> Response:
    filled = BuildForm(form)
    preview = BuildPreview(service, filled)
    if not (preview.asked and preview.resolved):
        return _form(request, filled, preview, base_url, 422)
    # As an idempotency key, so that a form that is sent twice leads to its one build.
    key = filled.text("once") and filled.text("once") + preview.asked.model_dump_json()
    build_id = submit.submit(service, preview.asked, token.id, key or None)
    return RedirectResponse(f"/builds/{build_id}", 303)


@router.post("/upload")
async def upload(
    request: Request,
    service: TheService,
    who: TheVisitor,
    name: Words,
    x_csrf_token: Annotated[str, Header()] = "",
) -> Response:
    """The body is an archive, or one .cu file."""
    check_csrf(request, who, x_csrf_token)
    try:
        async with spooled(request) as file:
            return JSONResponse({"digest": await run_in_threadpool(_store, service, name, file)})
    except RefusedError as error:
        return problem_response(error)


def _store(service: Service, name: str, file: Path) -> str:
    if not name.endswith(".cu"):
        return sources.store_archive(service.blobs, file).digest
    with file.open("rb") as stream:
        tree = Tree({posixpath.basename(name): Entry("file", *service.blobs.put_stream(stream))})
    tree.check()
    return service.blobs.put_tree(tree)


def _form(
    request: Request, filled: BuildForm, preview: BuildPreview, base_url: str, status: int = 200
) -> Response:
    commands = {}
    if preview.asked:
        commands = {
            "CLI": cli_command(preview.asked),
            "curl": curl_command(preview.asked, base_url),
        }
    return render(
        request,
        "new_build.html",
        status,
        filled=filled,
        preview=preview,
        commands=commands,
        origins=ORIGINS,
        default_file=DEFAULT_FILE,
        recipes=api_catalog.list_recipes(Paging()).items,
        toolchains=catalog.toolchains().values(),
    )
