"""Puts the pages together as an application with its own sign-in, errors and headers."""

from contextlib import suppress
from http import HTTPStatus

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cukiln.api.bodies import LimitBodies
from cukiln.api.errors import error_headers
from cukiln.core.problems import CukilnError, RefusedError
from cukiln.core.recipe.validation import reason_of
from cukiln.web.pages import (
    account,
    artifacts,
    builds,
    checks,
    compare,
    fleet,
    indexes,
    kernels,
    new_build,
    profiles,
    projects,
    reference,
    steps,
    timings,
)
from cukiln.web.rendering import STATIC, STATIC_URL, render
from cukiln.web.signing_in import DetourError, known_visitor, visitor

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def create_dashboard(api: FastAPI) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.service, app.state.watcher = api.state.service, api.state.watcher
    app.state.describe_api = api.openapi
    app.add_middleware(LimitBodies)
    _install_errors(app)

    pages = APIRouter(dependencies=[Depends(visitor)])
    of_builds = (new_build, builds, steps, artifacts, kernels, checks, timings, profiles, compare)
    for module in (*of_builds, fleet, indexes, projects, account):
        pages.include_router(module.router)
    app.include_router(pages)
    for public in (account.public_router, reference.router):
        app.include_router(public, dependencies=[Depends(known_visitor)])
    app.mount(STATIC_URL, StaticFiles(directory=STATIC))
    return _WithHeaders(app)


class _WithHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_static = scope["path"].startswith(f"{STATIC_URL}/")

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                keeping = "public, max-age=31536000, immutable" if is_static else "no-store"
                headers.setdefault("Cache-Control", keeping)
            await send(message)

        await self._app(scope, receive, with_headers)


def _error_page(request: Request, error: CukilnError, status: int | None = None) -> Response:
    code = HTTPStatus(status or error.http_status)
    response = render(request, "error.html", code, error=error, status=code)
    response.headers.update(error_headers(error, code))
    return response


def _install_errors(app: FastAPI) -> None:
    @app.exception_handler(DetourError)
    async def detour(_request: Request, error: DetourError) -> Response:
        return error.response

    @app.exception_handler(CukilnError)
    async def ours(request: Request, error: CukilnError) -> Response:
        return _error_page(request, error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        cause = f"`{fault['loc'][1]}` in the address is not valid: {reason_of(fault)}."
        return _error_page(request, RefusedError("bad-request", cause, "Correct or remove it."))

    @app.exception_handler(HTTPException)
    def unrouted(request: Request, error: HTTPException) -> Response:
        # No route has looked who is asking, and the page would offer them to sign in.
        with suppress(CukilnError):
            known_visitor(request, app.state.service)
        cause = f"No page answers {request.method} {request.scope['path'][:300]}."
        problem = RefusedError("bad-route", cause, "The API's routes start with `/api/v1`.")
        return _error_page(request, problem, error.status_code)

    @app.exception_handler(Exception)
    async def unexpected(request: Request, _error: Exception) -> Response:
        return _error_page(request, CukilnError("internal", "The service failed.", "See its log."))
