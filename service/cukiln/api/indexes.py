"""Routes that list the package indexes, and those of PEP 503 and 691 that pip and uv read."""

import json
from collections.abc import Mapping
from contextlib import suppress
from html import escape
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.responses import FileResponse
from packaging.utils import canonicalize_name

from cukiln.api.access import BaseUrl, ThePaging, TheService, installer
from cukiln.api.artifacts import blob_headers
from cukiln.app.documents import Page
from cukiln.app.indexes import listing
from cukiln.app.indexes.documents import PackageIndex, PublishedWheel

_JSON, _HTML = "application/vnd.pypi.simple.v1+json", "application/vnd.pypi.simple.v1+html"
_META = {"api-version": "1.1"}
_METADATA = ".metadata"
_Index = Annotated[str, Path(description="The package index's name.")]
_Project = Annotated[str, Path(description="The Python package's name.")]

router = APIRouter(prefix="/indexes", tags=["indexes"])


@router.get("")
def list_indexes(service: TheService, page: ThePaging, base_url: BaseUrl) -> Page[PackageIndex]:
    """Each index to which a build has published a wheel."""
    return page.cut(listing.list_indexes(service, base_url))


@router.get("/{index}/wheels")
def list_wheels(service: TheService, index: _Index, page: ThePaging) -> Page[PublishedWheel]:
    """In the order of their file names."""
    return listing.list_wheels(service, index, page)


async def _flavour(request: Request) -> str | None:
    return request.path_params.get("flavour")


Flavour = Annotated[str | None, Depends(_flavour)]
_simple = APIRouter(tags=["indexes"], dependencies=[Depends(installer)])


@_simple.get("/simple/", response_class=Response)
def simple_index(
    request: Request, service: TheService, index: _Index, flavour: Flavour
) -> Response:
    """The index's projects. Below /indexes/{index}/FLAVOUR, only that flavour's wheels show.

    This route and those below it also take the token as HTTP Basic's password, as pip sends it.
    """
    names = listing.projects_of(service, index, flavour)
    links = {name: {"href": f"{name}/"} for name in names}
    return _page(request, {"projects": [{"name": name} for name in names]}, links)


@_simple.get("/simple/{project}/", response_class=Response)
def simple_project(
    request: Request, service: TheService, index: _Index, flavour: Flavour, project: _Project
) -> Response:
    """A package's wheels, as HTML (PEP 503) or, by `Accept`, as JSON (PEP 691)."""
    name = canonicalize_name(project)
    wheels = listing.wheels_of(service, index, flavour, name)
    versions = list(dict.fromkeys(each.version for each in wheels))
    document = {"name": name, "versions": versions, "files": list(map(_file, wheels))}
    return _page(request, document, {each.file: _link(each) for each in wheels})


@_simple.head("/simple/{project}/{file}", include_in_schema=False)
@_simple.get("/simple/{project}/{file}", response_class=FileResponse)
def simple_file(
    service: TheService,
    index: _Index,
    flavour: Flavour,
    project: _Project,
    file: Annotated[str, Path(description="The wheel's file name.")],
) -> Response:
    """A wheel, or with .metadata after its name, its METADATA."""
    name = file.removesuffix(_METADATA)
    [found] = listing.wheels_of(service, index, flavour, canonicalize_name(project), name)
    digest = found.sha256 if name == file else found.metadata_sha256
    path = service.blobs.path(digest)
    return FileResponse(path, media_type="application/octet-stream", headers=blob_headers(digest))


simple_router = APIRouter()
simple_router.include_router(_simple, prefix="/indexes/{index}")
simple_router.include_router(_simple, prefix="/indexes/{index}/{flavour}", include_in_schema=False)


def _file(wheel: PublishedWheel) -> dict[str, Any]:
    return {
        "filename": wheel.file,
        "url": quote(wheel.file),
        "hashes": {"sha256": wheel.sha256},
        "core-metadata": {"sha256": wheel.metadata_sha256},
        "size": wheel.size,
        "upload-time": f"{wheel.published_at:%Y-%m-%dT%H:%M:%S.%fZ}",
    } | ({"requires-python": wheel.requires_python} if wheel.requires_python else {})


def _link(wheel: PublishedWheel) -> dict[str, str]:
    return {
        "href": f"{quote(wheel.file)}#sha256={wheel.sha256}",
        "data-core-metadata": f"sha256={wheel.metadata_sha256}",
    } | ({"data-requires-python": wheel.requires_python} if wheel.requires_python else {})


def _page(
    request: Request, document: Mapping[str, Any], links: Mapping[str, Mapping[str, str]]
) -> Response:
    kind = _negotiated(request.headers.get("Accept", ""))
    headers = {"Vary": "Accept", "Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
    if kind == _JSON:
        return Response(json.dumps({"meta": _META, **document}), headers=headers, media_type=kind)
    lines = ["<!DOCTYPE html>", "<html><head><title>Links</title>"]
    lines.append(f'<meta name="pypi:repository-version" content="{_META["api-version"]}">')
    lines.append("</head><body>")
    for text, attributes in links.items():
        written = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items())
        lines.append(f"<a {written}>{escape(text)}</a><br>")
    return Response("\n".join([*lines, "</body></html>\n"]), headers=headers, media_type=kind)


def _negotiated(accept: str) -> str:
    weights = {"text/html": 0.001}
    for item in accept.replace(".latest+", ".v1+").split(","):
        kind, _, weight = item.replace(" ", "").partition(";q=")
        if kind in (_JSON, _HTML, "text/html"):
            with suppress(ValueError):
                weights[kind] = float(weight or 1)
    return max(weights, key=lambda kind: (weights[kind], kind == _JSON))
