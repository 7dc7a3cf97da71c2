"""Key files: the service's private key, and the public keys that a user trusts."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cukiln.core.digest import digest_of
from cukiln.core.problems import RefusedError, ServiceError
from cukiln.core.text import decode_text
from cukiln.proof.envelope import PrivateKey, PublicKey, public_pem

KEY_FILE = "signing-key.pem"
TRUSTED_FOLDER = "trusted-keys"
_LARGEST_FILE = 1 << 20
_PUBLIC_BLOCK = re.compile(r"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----")


def signing_key(home: Path, named: Path | None) -> PrivateKey:
    """The named key, or else the home's own, which is made on first use."""
    path = named.expanduser() if named else home / KEY_FILE
    try:
        if named is None and not path.exists():
            made = ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
            create_key_file(path, made)
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        if not isinstance(key, PrivateKey) or not isinstance(key.curve, ec.SECP256R1):
            raise ValueError("it is of another kind")
        public = public_pem(key.public_key())
        own = home / TRUSTED_FOLDER / f"{digest_of(public)[:16]}.pem"
        if not own.exists():
            create_key_file(own, public)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm) as error:
        reason = (
            error.strerror if isinstance(error, OSError) else "it is not an unencrypted P-256 key"
        )
        raise ServiceError(
            "bad-signing-key",
            f"The service cannot sign with {path}: {reason}.",
            "CUKILN_SIGNING_KEY must name a key without a password, as made by "
            "`openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256`.",
        ) from error
    return key


def trusted_files(home: Path) -> list[Path]:
    return sorted(path for path in (home / TRUSTED_FOLDER).glob("[!.]*") if path.is_file())


def read_public_keys(path: Path) -> list[PublicKey]:
    try:
        with path.open("rb") as file:
            return parse_public_keys(file.read(_LARGEST_FILE), str(path))
    except OSError as error:
        cause = f"The key {path} cannot be read: {error.strerror}."
        raise RefusedError("bad-key", cause, "Name a file that `cukiln key` wrote.") from error


def parse_public_keys(content: bytes, origin: str) -> list[PublicKey]:
    with suppress(ValueError, UnsupportedAlgorithm):
        blocks = _PUBLIC_BLOCK.findall(decode_text(content))
        loaded = [serialization.load_pem_public_key(block.encode()) for block in blocks]
        if keys := [key for key in loaded if isinstance(key, PublicKey)]:
            return keys
    raise RefusedError(
        "bad-key",
        f"{origin} contains no public ECDSA key in PEM format.",
        "`cukiln key` prints a service's public key.",
    )


def create_key_file(path: Path, content: bytes) -> None:
    """Creates the file atomically, readable only by its owner. In a race, the first writer wins."""
    path.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
