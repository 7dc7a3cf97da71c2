"""The package indexes, each with its newest wheels and the commands that install them."""

import shlex
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response

from cukiln.api.access import BaseUrl, TheService
from cukiln.app.indexes import listing
from cukiln.app.indexes.documents import PackageIndex, PublishedWheel
from cukiln.web.rendering import render

_WHEELS_SHOWN = 50

router = APIRouter()


@router.get("/indexes")
def list_indexes(request: Request, service: TheService, base_url: BaseUrl) -> Response:
    indexes = listing.list_indexes(service, base_url)
    wheels = {
        each.name: listing.newest_wheels(service, each.name, _WHEELS_SHOWN) for each in indexes
    }
    return render(request, "indexes.html", indexes=indexes, wheels=wheels, pip_command=_pip_command)


def _pip_command(index: PackageIndex, wheel: PublishedWheel) -> str:
    url = urlsplit(index.url)
    address = f'{url.scheme}://cukiln:"$CUKILN_TOKEN"@{shlex.quote(url.netloc + url.path)}'
    requirement = shlex.quote(f"{wheel.project}=={wheel.version}")
    return f"pip install --extra-index-url {address} {requirement}"
