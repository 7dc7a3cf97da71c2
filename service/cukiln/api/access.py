"""What routes depend on: the service, the caller's token and role, the build and the page."""

import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from cukiln.api.errors import BasicUnauthorizedError
from cukiln.app.access import tokens
from cukiln.app.builds import views
from cukiln.app.documents import Token
from cukiln.app.paging import DEFAULT_ITEMS, MOST_ITEMS, Paging
from cukiln.app.service import Service
from cukiln.core.problems import ForbiddenError, UnauthorizedError
from cukiln.core.states import Role
from cukiln.store.database import Record


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def viewer(request: Request, service: TheService, bearer: _Bearer) -> Token:
    if bearer is None:
        raise UnauthorizedError(
            "no-token",
            "The request has no token.",
            "Send `Authorization: Bearer TOKEN`; for the CLI, set CUKILN_TOKEN.",
        )
    return admit(request, tokens.authenticate(service, bearer.credentials))


def installer(request: Request, service: TheService) -> None:
    """Takes a token as HTTP Basic's password, with any user name, or as the API does."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            secret = base64.b64decode(secret).decode().partition(":")[2]
    remedy = "Give a token as the password, as in https://cukiln:TOKEN@HOST/indexes/NAME/simple/."
    if not secret:
        raise BasicUnauthorizedError("no-token", "The request has no token.", remedy)
    try:
        admit(request, tokens.authenticate(service, secret))
    except UnauthorizedError as error:
        raise BasicUnauthorizedError(error.code, error.cause, error.remedy) from error


def admit(request: Request, token: Token) -> Token:
    """Counts the request against the token's rate."""
    request.state.rates.admit(token.id)
    return token


GUARDS: dict[object, Role] = dict.fromkeys((viewer, installer), Role.VIEWER)
"""The dependencies that check a token, each with the lowest role that it admits."""


def _needs(role: Role) -> Callable[[Token], Awaitable[Token]]:
    async def check(token: Annotated[Token, Depends(viewer)]) -> Token:
        if not token.role.includes(role):
            raise ForbiddenError(
                "role-too-low",
                f"This needs the role {role}, but the token has the role {token.role}.",
                f"An admin can create such a token with `cukiln token create NAME --role {role}`.",
            )
        return token

    GUARDS[check] = role
    return check


builder = _needs(Role.BUILDER)
admin = _needs(Role.ADMIN)


_BuildId = Annotated[
    str, Path(alias="id", description="The build's id, or a unique prefix of 3 or more characters.")
]


def _build(service: TheService, build_id: _BuildId) -> Record:
    return views.find_build(service, build_id)


async def _paging(
    cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    limit: Annotated[
        int, Query(ge=1, le=MOST_ITEMS, description="The most items in the page.")
    ] = DEFAULT_ITEMS,
) -> Paging:
    return Paging(cursor, limit)


async def _base_url(request: Request, service: TheService) -> str:
    return (service.settings.public_url or str(request.base_url)).rstrip("/")


Builder = Annotated[Token, Depends(builder)]
TheBuild = Annotated[Record, Depends(_build)]
ThePaging = Annotated[Paging, Depends(_paging)]
BaseUrl = Annotated[str, Depends(_base_url)]
