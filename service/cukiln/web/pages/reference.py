"""The REST API's reference, made from its OpenAPI document."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response
from markupsafe import Markup, escape

from cukiln.web.rendering import render

router = APIRouter()


@router.get("/docs")
def show_reference(request: Request) -> Response:
    document = request.app.state.describe_api()
    groups: dict[str, list[tuple[str, str, Any]]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            tag = operation.get("tags", ["other"])[0]
            groups.setdefault(tag, []).append((method.upper(), path, operation))
    schemas = document["components"]["schemas"]
    return render(request, "reference.html", groups=groups, schemas=schemas, type_of=_type_of)


def _type_of(schema: Mapping[str, Any]) -> Markup:
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" | ").join(dict.fromkeys(map(_type_of, choices)))
    if "enum" in schema or "const" in schema:
        return escape(" | ".join(map(json.dumps, schema.get("enum") or [schema["const"]])))
    if schema.get("items"):
        return Markup("[{}]").format(_type_of(schema["items"]))
    if isinstance(values := schema.get("additionalProperties"), dict):
        return Markup("{{name: {}}}").format(_type_of(values))
    if fields := schema.get("properties"):
        pairs = (Markup("{}: {}").format(name, _type_of(each)) for name, each in fields.items())
        return Markup("{{{}}}").format(Markup(", ").join(pairs))
    return escape(schema.get("format") or schema.get("type", "any"))
