"""Signing in and out, and the tokens that an admin manages."""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from cukiln.api.access import TheService
from cukiln.api.tokens import TokenRequest
from cukiln.app.access import tokens
from cukiln.core.problems import UnauthorizedError
from cukiln.web.once import ONCE
from cukiln.web.rendering import render
from cukiln.web.signing_in import (
    TheForm,
    admin,
    checked_form,
    cookie_name,
    end_session,
    own_page,
    read_form,
    start_session,
)
from cukiln.web.validation import validated

_SIGN_IN_BYTES = 20_000

router = APIRouter()
public_router = APIRouter()


@public_router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/", used: bool = False) -> Response:
    fault = "That link was already used, or has expired." if used else None
    return render(request, "sign_in.html", next=next, fault=fault)


@public_router.post("/sign-in")
async def sign_in(request: Request, service: TheService) -> Response:
    form = await read_form(request, _SIGN_IN_BYTES)
    target = own_page(form.get("next", ""))
    try:
        token = await run_in_threadpool(tokens.authenticate, service, form.get("token", "").strip())
    except UnauthorizedError as error:
        return render(request, "sign_in.html", 401, next=target, fault=error.cause)
    return await run_in_threadpool(start_session, request, service, token, target)


@router.post("/sign-out", dependencies=[Depends(checked_form)])
def sign_out(request: Request, service: TheService) -> Response:
    end_session(request, service)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(request))
    return response


@router.get("/tokens", dependencies=[Depends(admin)])
def list_tokens(request: Request, service: TheService) -> Response:
    return render(request, "tokens.html", tokens=tokens.list_tokens(service), created=None)


@router.post("/tokens", dependencies=[Depends(admin), ONCE])
def create_token(request: Request, service: TheService, form: TheForm) -> Response:
    given = {name: form[name] for name in TokenRequest.model_fields if form.get(name)}
    asked = validated(TokenRequest, given)
    created = tokens.create_token(service, asked.name, asked.role, asked.expires_in_days)
    return render(request, "tokens.html", tokens=tokens.list_tokens(service), created=created)


@router.post("/tokens/{token_id}/revoke", dependencies=[Depends(admin), Depends(checked_form)])
def revoke_token(service: TheService, token_id: str) -> Response:
    tokens.revoke_token(service, token_id)
    return RedirectResponse("/tokens", 303)
