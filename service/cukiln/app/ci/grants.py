"""Gets a project's forge token to the worker that clones its private repository.

Workers have no key, and reach the API only through the database. So the worker posts a public key
that it made for this one fetch, and the API answers with the token encrypted to that key.
"""

import base64
import logging
import time
from threading import Event
from typing import TYPE_CHECKING

from sqlalchemy import delete, insert, select, update

from cukiln.app.ci import projects, vault
from cukiln.app.service import Service
from cukiln.core.problems import CukilnError, ServiceError
from cukiln.core.sources.urls import Url
from cukiln.store.database import Record
from cukiln.store.tables import ci as tables_ci
from cukiln.store.tables.builds import steps
from cukiln.store.tables.ci import clone_grants, project_builds

if TYPE_CHECKING:
    from cryptography.fernet import Fernet
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

ANSWER_TIMEOUT_SECONDS = 300
_POLL_SECONDS = 0.1
log = logging.getLogger(__name__)


def token_for(service: Service, run: int, url: str, cancelled: Event) -> str | None:
    """For a worker. None unless the run fetches the repository of a project that it builds for."""
    wanted_by = select(project_builds.c.project).join(
        steps, steps.c.build == project_builds.c.build
    )
    query = select(tables_ci.projects).where(
        tables_ci.projects.c.name.in_(wanted_by.where(steps.c.run == run)),
        tables_ci.projects.c.forge_token.is_not(None),
    )
    with service.database.read() as connection:
        owners = [row for row in connection.execute(query) if projects.settings_of(row).git == url]
    if not owners or not Url.parse(url).is_http:
        return None
    key, public = _new_key()
    with service.database.write() as connection:
        row = {"public_key": public, "project": owners[0].name, "asked_at": time.time()}
        connection.execute(insert(clone_grants), row)
    try:
        sender, _, sealed = _await_answer(service, public, cancelled).partition(" ")
    finally:
        with service.database.write() as connection:
            connection.execute(delete(clone_grants).filter_by(public_key=public))
    return _cipher(key, sender).decrypt(sealed).decode() if sealed else None


def answer(service: Service) -> None:
    """For the API."""
    with service.database.read() as connection:
        unanswered = select(clone_grants.c.public_key, tables_ci.projects).join(tables_ci.projects)
        asked = connection.execute(unanswered.where(clone_grants.c.answer.is_(None))).all()
    for grant in asked:
        sealed = _sealed_token(service, grant)
        with service.database.write() as connection:
            ours = update(clone_grants).filter_by(public_key=grant.public_key)
            connection.execute(ours, {"answer": sealed})
            is_abandoned = clone_grants.c.asked_at < time.time() - 2 * ANSWER_TIMEOUT_SECONDS
            connection.execute(delete(clone_grants).where(is_abandoned))


def _await_answer(service: Service, public: str, cancelled: Event) -> str:
    deadline = time.monotonic() + ANSWER_TIMEOUT_SECONDS
    while not cancelled.wait(_POLL_SECONDS):
        with service.database.read() as connection:
            grant = connection.execute(select(clone_grants).filter_by(public_key=public)).first()
        if grant is None or grant.answer is not None:
            return str(grant.answer) if grant else ""
        if time.monotonic() > deadline:
            cause = "No API process gave the worker the project's forge token."
            raise ServiceError("no-clone-token", cause, "Start the API, and replay the delivery.")
    return ""


def _sealed_token(service: Service, grant: Record) -> str:
    if not grant.forge_token:
        return ""
    try:
        token = vault.unseal(service.settings, grant.name, "forge_token", grant.forge_token)
        key, public = _new_key()
        return f"{public} {_cipher(key, grant.public_key).encrypt(token.encode()).decode()}"
    except (CukilnError, ValueError) as error:
        log.warning("A worker gets no token for the project %s: %s", grant.name, error)
        return ""


def _new_key() -> tuple["X25519PrivateKey", str]:
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

    key = X25519PrivateKey.generate()
    return key, key.public_key().public_bytes_raw().hex()


def _cipher(own: "X25519PrivateKey", other: str) -> "Fernet":
    from cryptography.fernet import Fernet
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    shared = own.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(other)))
    key = HKDF(SHA256(), 32, None, b"cukiln clone grant").derive(shared)
    return Fernet(base64.urlsafe_b64encode(key))
