"""Browser sessions, one-time sign-in codes, and the forms that were sent.

A session or a code is valid only while its token is.
"""

import secrets
import time
from typing import Literal

from sqlalchemy import Connection, delete, insert, or_, select

from cukiln.app.access.tokens import digest_of_secret
from cukiln.app.documents import Token
from cukiln.app.service import Service
from cukiln.core.limits import DAY_SECONDS
from cukiln.store.tables.access import sessions, tokens

Kind = Literal["session", "code"]
LIFETIMES: dict[Kind, int] = {"session": 30 * DAY_SECONDS, "code": 3600}


def issue(service: Service, token: Token, kind: Kind) -> str:
    """Returns the secret, of which only the hash is stored."""
    secret, now = secrets.token_urlsafe(16), time.time()
    with service.database.write() as connection:
        connection.execute(delete(sessions).where(sessions.c.expires_at < now))
        row = {
            "secret_digest": digest_of_secret(secret),
            "kind": kind,
            "token_digest": connection.scalar(
                select(tokens.c.secret_digest).filter_by(id=token.id)
            ),
            "expires_at": now + LIFETIMES[kind],
        }
        connection.execute(insert(sessions), row)
    return secret


def token_of(service: Service, session: str) -> Token | None:
    with service.database.read() as connection:
        return _token(connection, session, "session")


def redeem(service: Service, code: str) -> Token | None:
    with service.database.write("sign-in") as connection:
        token = _token(connection, code, "code")
        connection.execute(
            delete(sessions).filter_by(secret_digest=digest_of_secret(code), kind="code")
        )
    return token


def end(service: Service, session: str) -> None:
    with service.database.write() as connection:
        connection.execute(delete(sessions).filter_by(secret_digest=digest_of_secret(session)))


def claim_form(service: Service, key: str) -> bool:
    """False if the form with this key has been acted on already."""
    digest, expiry = digest_of_secret(key), time.time() + LIFETIMES["session"]
    with service.database.write(f"form {key}") as connection:
        if connection.scalar(select(sessions.c.kind).filter_by(secret_digest=digest)):
            return False
        row = {"secret_digest": digest, "kind": "form", "token_digest": "", "expires_at": expiry}
        connection.execute(insert(sessions), row)
    return True


def _token(connection: Connection, secret: str, kind: Kind) -> Token | None:
    now = time.time()
    row = connection.execute(
        select(tokens)
        .join(sessions, sessions.c.token_digest == tokens.c.secret_digest)
        .where(sessions.c.secret_digest == digest_of_secret(secret), sessions.c.kind == kind)
        .where(sessions.c.expires_at > now, ~tokens.c.revoked)
        .where(or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > now))
    ).first()
    return Token.model_validate(row._asdict()) if row else None
