"""Bearer tokens. Only their hashes are stored."""

import secrets
import time

from sqlalchemy import insert, select, update

from cukiln.app.access import audit
from cukiln.app.documents import NewToken, Token
from cukiln.app.service import Service
from cukiln.core.digest import digest_of
from cukiln.core.limits import DAY_SECONDS
from cukiln.core.problems import NotFoundError, UnauthorizedError
from cukiln.core.states import Role
from cukiln.store.tables.access import tokens


def create_token(service: Service, name: str, role: Role, days: float | None = None) -> NewToken:
    secret = f"ckl_{secrets.token_urlsafe(32)}"
    row = _row(name, role, secret) | {"expires_at": days and time.time() + days * DAY_SECONDS}
    with service.database.write() as connection:
        stored = connection.execute(insert(tokens).returning(tokens), row).one()
    audit.made(f"{role} token {stored.id} ({name})")
    return NewToken.model_validate(stored._asdict() | {"secret": secret})


def ensure_token(service: Service, name: str, secret: str, role: Role) -> None:
    """Accepts a secret from the settings, in place of the one that had this name before."""
    row = _row(name, role, secret) | {"id": f"set-{digest_of(name.encode())[:8]}", "revoked": False}
    with service.database.write("tokens") as connection:
        if connection.scalar(select(tokens.c.id).filter_by(secret_digest=row["secret_digest"])):
            return
        if not connection.execute(update(tokens).filter_by(id=row["id"]), row).rowcount:
            connection.execute(insert(tokens), row)


def authenticate(service: Service, secret: str) -> Token:
    with service.database.read() as connection:
        row = connection.execute(
            select(tokens).filter_by(secret_digest=digest_of_secret(secret))
        ).first()
    if row is None or row.revoked or (row.expires_at and row.expires_at < time.time()):
        fault = "is not known" if row is None else "was revoked" if row.revoked else "has expired"
        raise UnauthorizedError(
            "bad-token", f"This token {fault}.", "An admin makes one with `cukiln token create`."
        )
    token = Token.model_validate(row._asdict())
    audit.asked_by(token)
    return token


def list_tokens(service: Service) -> list[Token]:
    with service.database.read() as connection:
        rows = connection.execute(select(tokens).order_by(tokens.c.created_at))
        return [Token.model_validate(row._asdict()) for row in rows]


def revoke_token(service: Service, token_id: str) -> None:
    with service.database.write() as connection:
        if not connection.execute(
            update(tokens).filter_by(id=token_id), {"revoked": True}
        ).rowcount:
            raise NotFoundError(
                "unknown-token", f"No token has the id {token_id!r}.", "See `cukiln token list`."
            )


def digest_of_secret(secret: str) -> str:
    return digest_of(secret.encode(errors="replace"))


def _row(name: str, role: Role, secret: str) -> dict[str, object]:
    return {
        "id": secrets.token_hex(6),
        "name": name,
        "role": role,
        "secret_digest": digest_of_secret(secret),
        "created_at": time.time(),
    }
