"""The route behind the links that open the dashboard signed in."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field

from cukiln.api.access import TheService, viewer
from cukiln.app.access import sessions
from cukiln.app.documents import Token

router = APIRouter(tags=["tokens"])


class SignInCode(BaseModel):
    code: str = Field(description="Add it to any page's address, as `?code=`.")
    expires_in_seconds: int = Field(description="How long it may wait to be used.")


@router.post("/sign-in-codes", status_code=201)
def create_sign_in_code(
    service: TheService, token: Annotated[Token, Depends(viewer)]
) -> SignInCode:
    """Signs one browser in to the dashboard, once, as this token."""
    code = sessions.issue(service, token, "code")
    return SignInCode(code=code, expires_in_seconds=sessions.LIFETIMES["code"])
