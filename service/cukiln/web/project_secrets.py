"""Carries a project's secrets from one request to the next, sealed so that only we can read them.

One that was typed into a refused form comes back in a hidden field, and so need not be typed again.
One that was made for the admin goes in a cookie, so that the project's page can be reloaded, and
show the forge's first delivery, while the admin gives it to the forge.
"""

import secrets
from contextlib import suppress

from fastapi import Request, Response

from cukiln.app.ci import projects, vault
from cukiln.app.service import Service
from cukiln.core.problems import ServiceError
from cukiln.web.signing_in import Form, cookie_name

SHOWN_MINUTES = 15
_FIELDS = ("secret", "forge_token")
_HOLDER = "/browser"
"""Not a valid project name, so a project's stored secret can never be unsealed here."""


def typed(service: Service, form: Form) -> dict[str, str]:
    """Those that were typed now, or before a refusal and are not ticked to go."""
    held = {key: form.get(f"held.{key}") for key in _FIELDS if f"drop.{key}" not in form}
    given = {key: form.get(key) or _opened(service, key, held.get(key)) for key in _FIELDS}
    return {key: text for key, text in given.items() if text}


def held(service: Service, form: Form) -> dict[str, str]:
    return {key: _sealed(service, key, text) for key, text in typed(service, form).items()}


def new_secret() -> str:
    return secrets.token_hex(24)


def show_for_a_while(
    request: Request, response: Response, service: Service, name: str, secret: str
) -> None:
    response.set_cookie(
        _cookie(request),
        _sealed(service, "made", secret),
        max_age=60 * SHOWN_MINUTES,
        path=f"/projects/{name}",
        httponly=True,
        samesite="strict",
    )


def shown(request: Request, service: Service, name: str) -> str | None:
    """The secret that was just made in this browser, if it is still the project's."""
    secret = _opened(service, "made", request.cookies.get(_cookie(request)))
    return secret if secret and projects.has_secret(service, name, secret) else None


def _cookie(request: Request) -> str:
    return f"{cookie_name(request)}-secret"


def _sealed(service: Service, key: str, text: str) -> str:
    return vault.seal(service.settings, _HOLDER, key, text)


def _opened(service: Service, key: str, sealed: str | None) -> str | None:
    with suppress(ServiceError):
        return sealed and vault.unseal(service.settings, _HOLDER, key, sealed)
    return None
