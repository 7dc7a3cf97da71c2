"""Every error leaves the API as an RFC 9457 problem document with a cause and a remedy."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DataError
from starlette.exceptions import HTTPException

from cukiln.app.documents import ProblemDocument
from cukiln.core.problems import CukilnError, RefusedError, TooManyError, UnauthorizedError
from cukiln.core.recipe.validation import cause_of
from cukiln.store.outage import disk_full, is_disk_full

MEDIA_TYPE = "application/problem+json"
RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "A problem, with its cause and remedy.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}},
    }
    for status in ("4XX", "5XX")
}


class BasicUnauthorizedError(UnauthorizedError):
    """For clients that can send only HTTP Basic, as pip."""


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """FastAPI registers only the models of application/json answers, so ours is added here."""
        document = super().openapi()
        schema = ProblemDocument.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= schema.pop("$defs", {}) | {"ProblemDocument": schema}
        return document


def problem_response(error: CukilnError, status: int | None = None) -> Response:
    status = status or error.http_status
    document = ProblemDocument.model_validate(error.document(status))
    return Response(document.model_dump_json(), status, error_headers(error, status), MEDIA_TYPE)


def error_headers(error: CukilnError, status: int) -> dict[str, str]:
    if isinstance(error, TooManyError):
        return {"Retry-After": str(error.retry_after)}
    if isinstance(error, BasicUnauthorizedError):
        return {"WWW-Authenticate": 'Basic realm="cukiln"'}
    return {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}


def install(app: FastAPI) -> None:
    @app.exception_handler(CukilnError)
    async def ours(_request: Request, error: CukilnError) -> Response:
        return problem_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_request: Request, error: RequestValidationError) -> Response:
        cause = cause_of(error.errors()[0])
        return problem_response(RefusedError("bad-request", cause, "See /openapi.json."))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        cause = f"{request.method} {request.url.path[:300]}: {error.detail}."
        problem = RefusedError("bad-route", cause, "/openapi.json lists the routes.")
        response = problem_response(problem, error.status_code)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(DataError)
    async def out_of_range(_request: Request, _error: Exception) -> Response:
        cause = "A value in the request is out of the database's range."
        return problem_response(RefusedError("bad-request", cause, "See /openapi.json."))

    @app.exception_handler(Exception)
    async def unexpected(_request: Request, error: Exception) -> Response:
        if isinstance(error, OSError) and is_disk_full(error):
            return problem_response(disk_full("the API's home"))
        return problem_response(CukilnError("internal", "The service failed.", "See its log."))
