"""Routes with which an admin manages tokens."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from cukiln.api.access import ThePaging, TheService, admin
from cukiln.api.bodies import json_body, read_model
from cukiln.app.access import tokens
from cukiln.app.documents import NewToken, Page, Token
from cukiln.core.recipe.fields import Table, Text
from cukiln.core.states import Role

router = APIRouter(prefix="/tokens", tags=["tokens"], dependencies=[Depends(admin)])


class TokenRequest(Table):
    name: Text = Field(min_length=1, max_length=200)
    """Who or what it is for. The audit trail shows it."""
    role: Role = Role.BUILDER
    """What it may do. Each role includes those before it. Default: builder."""
    expires_in_days: float | None = Field(default=None, gt=0, le=36500)
    """How long it works. Default: until it is revoked."""


@router.get("")
def list_tokens(service: TheService, page: ThePaging) -> Page[Token]:
    """The oldest first, including revoked and expired ones."""
    return page.cut(tokens.list_tokens(service))


@router.post("", status_code=201, openapi_extra=json_body(TokenRequest))
async def create_token(request: Request, service: TheService) -> NewToken:
    """Its secret is shown only in this answer."""
    asked = await read_model(request, TokenRequest)
    return await run_in_threadpool(
        tokens.create_token, service, asked.name, asked.role, asked.expires_in_days
    )


@router.delete("/{id}", status_code=204)
def revoke_token(
    service: TheService, token_id: Annotated[str, Path(alias="id", description="The token's id.")]
) -> None:
    """It stops working with the next request, and stays in the list."""
    tokens.revoke_token(service, token_id)
