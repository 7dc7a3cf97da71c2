"""Fills in the templates. Every value is escaped unless it is already markup."""

import secrets
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from cukiln import __version__
from cukiln.core import wording
from cukiln.core.digest import digest_of
from cukiln.core.states import Role
from cukiln.web.filters import FILTERS

STATIC = Path(__file__).with_name("static")
_CONTENT = b"".join(file.read_bytes() for file in sorted(STATIC.iterdir()))
STATIC_URL = f"/static/{digest_of(_CONTENT)[:12]}"
"""It changes with the files, so that browsers may keep them for good."""


def link(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return quote(path) + (f"?{urlencode(given, doseq=True)}" if given else "")


_templates = Environment(
    loader=PackageLoader("cukiln.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update({each.__name__: each for each in FILTERS})
_templates.filters.update(counted=wording.count, shell=shlex.join)
_templates.globals.update(link=link, static=STATIC_URL, version=__version__)


def render(
    request: Request, template: str, http_status: int = 200, /, **values: Any
) -> HTMLResponse:
    def here(**changes: object) -> str:
        """This page with other parameters, from the start of its list unless a cursor is given."""
        return link(request.scope["path"], **{**request.query_params, "cursor": None, **changes})

    who = getattr(request.state, "visitor", None)
    page = _templates.get_template(template).render(
        values,
        here=here,
        once=secrets.token_hex(8),
        path=request.scope["path"],
        query=request.query_params,
        theme=request.cookies.get("cukiln-theme"),
        visitor=who,
        may_build=bool(who and who.token.role.includes(Role.BUILDER)),
        is_admin=bool(who and who.token.role.includes(Role.ADMIN)),
    )
    return HTMLResponse(page.encode(errors="replace"), http_status)
