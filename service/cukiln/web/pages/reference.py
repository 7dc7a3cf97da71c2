"""The REST API's reference, made from its OpenAPI document."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from fastapi import APIRouter, Request, Response
from markupsafe import Markup, escape

from cukiln.api.access import BaseUrl
from cukiln.api.roles import ROLE_KEY
from cukiln.web.rendering import render

_Schema = Mapping[str, Any]

router = APIRouter()


@router.get("/docs")
def show_reference(request: Request, base_url: BaseUrl) -> Response:
    document = request.app.state.describe_api()
    groups: dict[str, list[tuple[str, str, str | None, Any]]] = {}
    body_parts: dict[str, _Schema] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = (method.upper(), path, operation.get(ROLE_KEY), operation)
            groups.setdefault(operation.get("tags", ["other"])[0], []).append(route)
            for body in operation.get("requestBody", {}).get("content", {}).values():
                body_parts |= {_anchor(each): each for each in _objects_within(body["schema"])}
    return render(
        request,
        "reference.html",
        first_call=_first_call(base_url),
        groups=groups,
        body_parts=dict(sorted(body_parts.items())),
        schemas=document["components"]["schemas"],
        type_of=_type_of,
    )


def _first_call(base_url: str) -> str:
    files = {"k.cu": "__global__ void k(float* x) { *x *= 2; }"}
    lines = (
        f"curl -sS {shlex.quote(f'{base_url}/api/v1/builds?wait=600')}",
        '-H "Authorization: Bearer $CUKILN_TOKEN"',
        "-d " + shlex.quote(json.dumps({"source": {"files": files}, "archs": ["80"]})),
    )
    return " \\\n  ".join(lines)


def _objects_within(schema: _Schema) -> Iterator[_Schema]:
    """A body's schema has its parts inlined. The page gives each an entry, and links to that."""
    inner = (*schema.get("properties", {}).values(), *_choices(schema), schema.get("items"))
    for each in filter(None, (*inner, _values(schema))):
        if "properties" in each:
            yield each
        yield from _objects_within(each)


def _anchor(part: _Schema) -> str:
    """Apart from the answers' anchors, since both have a Recipe and a Wheel."""
    return f"body-{part['title']}"


def _choices(schema: _Schema) -> list[_Schema]:
    return schema.get("anyOf") or schema.get("oneOf") or []


def _values(schema: _Schema) -> _Schema | None:
    """What a map holds."""
    given = (*schema.get("patternProperties", {}).values(), schema.get("additionalProperties"))
    return next((each for each in given if isinstance(each, dict)), None)


def _type_of(schema: _Schema) -> Markup:
    if "$ref" in schema:
        anchor = schema["$ref"].rpartition("/")[2]
        # OpenAPI spells Page[Build] as Page_Build_.
        name = anchor.rstrip("_").replace("_", " of ")
        return Markup('<a href="#{}">{}</a>').format(anchor, name)
    if "properties" in schema:
        return Markup('<a href="#{}">{}</a>').format(_anchor(schema), schema["title"])
    if choices := _choices(schema):
        return Markup(" | ").join(dict.fromkeys(map(_type_of, choices)))
    if "enum" in schema or "const" in schema:
        return escape(" | ".join(map(json.dumps, schema.get("enum") or [schema["const"]])))
    if items := schema.get("prefixItems") or (schema.get("items") and [schema["items"]]):
        return Markup("[{}]").format(Markup(", ").join(map(_type_of, items)))
    if values := _values(schema):
        return Markup("{{name: {}}}").format(_type_of(values))
    return escape(schema.get("format") or schema.get("type", "any"))
