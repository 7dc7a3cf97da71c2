"""The admin token with which the clients of this home sign in."""

import os
import secrets
from pathlib import Path

from cukiln.app.access.tokens import authenticate, ensure_token
from cukiln.app.service import Service
from cukiln.client.local.files import TOKEN, open_private
from cukiln.core.problems import UnauthorizedError
from cukiln.core.states import Role


def local_token(service: Service, home: Path) -> str:
    """Kept across restarts, so that a script which has read it goes on working, unless revoked."""
    with open_private(home / TOKEN, "a+b") as file:
        os.fchmod(file.fileno(), 0o600)
        file.seek(0)
        secret = file.read().decode(errors="replace").strip()
        try:
            authenticate(service, secret)
        except UnauthorizedError:
            secret = f"ckl_{secrets.token_urlsafe(32)}"
            ensure_token(service, "local", secret, Role.ADMIN)
            file.truncate(0)
            file.write(secret.encode())
    return secret
