"""Authenticates by session cookie, one-time code or bearer token, and guards forms from CSRF."""

import hmac
import re
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import ImmutableMultiDict

from cukiln.api import access
from cukiln.api.access import TheService
from cukiln.api.bodies import read_bytes
from cukiln.app.access import sessions, tokens
from cukiln.app.documents import Token
from cukiln.app.service import Service
from cukiln.core.digest import key_of
from cukiln.core.limits import MIB
from cukiln.core.problems import ForbiddenError, RefusedError, UnauthorizedError

MAX_FORM_BYTES = 8 * MIB
_MOST_FIELDS = 5000
# Browsers read //host and /\host as other sites.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
Form = ImmutableMultiDict[str, str]


class DetourError(Exception):
    """Ends a request with another answer than its page."""

    def __init__(self, response: Response) -> None:
        self.response = response


@dataclass(frozen=True)
class Visitor:
    token: Token
    csrf: str = ""
    """Empty with a bearer token, which no browser sends by itself."""


def own_page(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else "/"


def cookie_name(request: Request) -> str:
    # Browsers share a host's cookies between its ports, and one machine may run several services.
    return f"cukiln-{request.url.port}" if request.url.port else "cukiln"


def start_session(request: Request, service: Service, token: Token, target: str) -> Response:
    end_session(request, service)
    response = RedirectResponse(target, 303)
    response.set_cookie(
        cookie_name(request),
        sessions.issue(service, token, "session"),
        max_age=sessions.LIFETIMES["session"],
        httponly=True,
        samesite="lax",
        secure=(service.settings.public_url or str(request.url)).startswith("https:"),
    )
    return response


def end_session(request: Request, service: Service) -> None:
    sessions.end(service, request.cookies.get(cookie_name(request), ""))


def known_visitor(request: Request, service: TheService) -> Visitor | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    found = None
    if scheme.lower() == "bearer":
        found = Visitor(tokens.authenticate(service, secret.strip()))
    elif (session := request.cookies.get(cookie_name(request))) and (
        token := sessions.token_of(service, session)
    ):
        found = Visitor(token, key_of("csrf", session))
    request.state.visitor = found
    if found:
        access.admit(request, found.token)
    return found


def visitor(
    request: Request, service: TheService, known: Annotated[Visitor | None, Depends(known_visitor)]
) -> Visitor:
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "code"])
    here = quote(request.scope["path"]) + (f"?{query}" if query else "")
    if request.method == "GET" and (code := request.query_params.get("code")):
        token = sessions.redeem(service, code)
        # A new session for the same token would void the forms in the visitor's other tabs.
        if token and not (known and known.token.id == token.id):
            raise DetourError(start_session(request, service, token, here))
        if known:
            raise DetourError(RedirectResponse(here, 303))
        raise DetourError(RedirectResponse(f"/sign-in?{urlencode({'next': here, 'used': 1})}", 303))
    if known:
        return known
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        raise DetourError(RedirectResponse(f"/sign-in?{urlencode({'next': here})}", 303))
    remedy = "Sign in, or send `Authorization: Bearer TOKEN`."
    raise UnauthorizedError("no-token", "You are not signed in.", remedy)


TheVisitor = Annotated[Visitor, Depends(visitor)]


async def builder(who: TheVisitor) -> Token:
    return await access.builder(who.token)


async def admin(who: TheVisitor) -> Token:
    return await access.admin(who.token)


async def read_form(request: Request, limit: int = MAX_FORM_BYTES) -> Form:
    _check_origin(request)
    body = await read_bytes(request, limit)
    if b"%00" in body or b"\0" in body or body.count(b"&") > _MOST_FIELDS:
        cause = f"The form contains a NUL character, or more than {_MOST_FIELDS:,} fields."
        raise RefusedError("bad-form", cause, "Upload such content as a file.")
    try:
        return Form(parse_qsl(body.decode(), keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError as error:
        cause = f"The form contains the byte 0x{error.object[error.start]:02x}, which is not UTF-8."
        raise RefusedError("bad-form", cause, "Upload such content as a file.") from error


def check_csrf(request: Request, who: Visitor, given: str) -> None:
    _check_origin(request)
    if who.csrf and not hmac.compare_digest(who.csrf.encode(), given.encode(errors="replace")):
        cause = "This form was not made for your session."
        raise ForbiddenError("bad-csrf", cause, "Reload the page, and try again.")


async def checked_form(request: Request, who: TheVisitor) -> Form:
    form = await read_form(request)
    check_csrf(request, who, form.get("csrf", ""))
    return form


def _check_origin(request: Request) -> None:
    """Also guards the sign-in form, which has no session to tie a token to."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        cause = "Another site sent this form."
        raise ForbiddenError("cross-site", cause, "Use the dashboard's own page.")


BUILDERS_FORM = (Depends(builder), Depends(checked_form))
Builder = Annotated[Token, Depends(builder)]
TheForm = Annotated[Form, Depends(checked_form)]
