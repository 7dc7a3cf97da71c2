"""Reads request bodies within the stated limits, and only after the token was checked."""

import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from cukiln.api.errors import problem_response
from cukiln.core.limits import MAX_JSON_BYTES, MAX_UPLOAD_BYTES, MIB
from cukiln.core.problems import RefusedError, TooLargeError, suggest
from cukiln.core.recipe.validation import cause_of, key_of_fault, keys_beside, main_fault
from cukiln.core.text import BadJsonError, read_json

_Model = TypeVar("_Model", bound=BaseModel)
BINARY_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class LimitBodies:
    """Refuses an oversized body by its header, and a NUL in a URL, which no database takes."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                _check_size(int(Headers(scope=scope).get("content-length", 0)), MAX_UPLOAD_BYTES)
                if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                    raise RefusedError(
                        "bad-request", "The URL contains a NUL character.", "Remove it."
                    )
            except RefusedError as error:
                await problem_response(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    _check_size(int(request.headers.get("content-length", 0)), limit)
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        _check_size(size, limit)
        yield chunk


async def read_bytes(request: Request, limit: int = MAX_JSON_BYTES) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, limit)])


@asynccontextmanager
async def spooled(request: Request) -> AsyncIterator[Path]:
    with tempfile.NamedTemporaryFile(prefix="cukiln-upload-") as file:
        async for chunk in _chunks(request, MAX_UPLOAD_BYTES):
            await run_in_threadpool(file.write, chunk)
        file.flush()
        yield Path(file.name)


async def read_model(request: Request, model: type[_Model]) -> _Model:
    """Reads the body as JSON whatever its Content-Type, since `curl -d` labels it a form."""
    try:
        # Validated as JSON, so that a complaint speaks of JSON's types and not of Python's.
        return model.model_validate_json(json.dumps(read_json(await read_bytes(request))))
    except BadJsonError as error:
        cause = f"The body is not valid JSON: {error}."
        raise RefusedError("bad-request", cause, error.remedy) from error
    except ValidationError as error:
        fault = main_fault(error)
        key = key_of_fault(fault)
        if fault["type"] == "extra_forbidden":
            remedy = suggest(str(fault["loc"][-1]), keys_beside(model, fault["loc"]))
            raise RefusedError("unknown-key", f"The key `{key}` is unknown.", remedy) from error
        cause = cause_of(fault)
        raise RefusedError("bad-request", cause, "/openapi.json describes the body.") from error


def json_body(model: type[BaseModel]) -> dict[str, Any]:
    """Describes a body that the route reads itself, with the schema's parts inlined."""
    schema = model.model_json_schema()
    parts = schema.pop("$defs", {})

    def inline(node: dict[str, Any]) -> Any:
        if "$ref" not in node:
            return node
        part = json.loads(json.dumps(parts[node["$ref"].split("/")[-1]]), object_hook=inline)
        # A field's own description says more than its type's.
        return part | ({"description": node["description"]} if "description" in node else {})

    content = {"application/json": {"schema": json.loads(json.dumps(schema), object_hook=inline)}}
    return {"requestBody": {"required": True, "content": content}}


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            "body-too-large",
            f"The body is larger than the limit of {limit // MIB:,} MiB.",
            "Send sources with POST /api/v1/sources, without what the build never reads.",
        )
