"""Encrypts projects' secrets under a key that only the API reads.

cryptography is imported late, so that a service without projects never loads it.
"""

import base64
import hashlib
import secrets
from typing import TYPE_CHECKING

from cukiln.core.problems import ServiceError
from cukiln.settings import Settings

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_FILE = "secrets.key"
_LEAST_KEY_BYTES = 32
_NONCE_BYTES = 12


def seal(settings: Settings, project: str, field: str, text: str) -> str:
    """The project and field are authenticated too, so a copy in another row fails to decrypt."""
    nonce = secrets.token_bytes(_NONCE_BYTES)
    sealed = _cipher(settings).encrypt(nonce, text.encode(), f"{project}/{field}".encode())
    return base64.b64encode(nonce + sealed).decode()


def unseal(settings: Settings, project: str, field: str, stored: str) -> str:
    from cryptography.exceptions import InvalidTag

    try:
        raw, place = base64.b64decode(stored), f"{project}/{field}".encode()
        return _cipher(settings).decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], place).decode()
    except (InvalidTag, ValueError):
        raise ServiceError(
            "bad-secrets-key",
            f"The secrets of the project {project} were stored under another key.",
            "Give every API process the same CUKILN_SECRETS_KEY, or set the secrets again with "
            "`cukiln project set`.",
        ) from None


def _cipher(settings: Settings) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    from cukiln.proof.keys import create_key_file

    named = settings.secrets_key
    path = named.expanduser() if named else settings.home / KEY_FILE
    try:
        if named is None and not path.exists():
            create_key_file(path, secrets.token_hex(_LEAST_KEY_BYTES).encode())
        material = path.read_bytes().strip()
        fault = "" if len(material) >= _LEAST_KEY_BYTES else "it is too short"
    except OSError as error:
        fault = str(error.strerror)
    if fault:
        raise ServiceError(
            "bad-secrets-key",
            f"The service cannot encrypt with its secrets key: {fault}.",
            "CUKILN_SECRETS_KEY must name a file as made by `openssl rand -hex 32`.",
        )
    return AESGCM(hashlib.sha256(material).digest())
