"""DSSE envelopes around in-toto statements, signed with ECDSA P-256, which cosign reads."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cukiln.core.digest import canonical_json
from cukiln.proof.layout import ATTESTATION, RejectedError

PAYLOAD_TYPE = "application/vnd.in-toto+json"

PrivateKey = ec.EllipticCurvePrivateKey
PublicKey = ec.EllipticCurvePublicKey


class UnknownSignerError(RejectedError):
    """None of the trusted keys made the signature."""


class Opened(NamedTuple):
    statement: dict[str, Any]
    key_id: str


def key_id(key: PublicKey) -> str:
    """The key's SSH fingerprint. Go's DSSE library ignores a signature with any other id."""
    line = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return "SHA256:" + b64encode(sha256(b64decode(line.split()[1])).digest()).decode().rstrip("=")


def public_pem(key: PublicKey) -> bytes:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def seal(statement: dict[str, Any], key: PrivateKey) -> bytes:
    payload = canonical_json(statement)
    signature = key.sign(_signed_bytes(payload), ec.ECDSA(hashes.SHA256()))
    return _encode(payload, key_id(key.public_key()), signature)


def unseal(envelope: bytes, trusted: Iterable[PublicKey]) -> Opened:
    """Nothing in the statement is read before its signature has been checked."""
    try:
        document = json.loads(envelope)
        (signed,) = document["signatures"]
        payload, signature = b64decode(document["payload"]), b64decode(signed["sig"])
        signer = str(signed["keyid"])
        # JSON and base64 can spell one value in several ways, and a change would hide there.
        if _encode(payload, signer, signature) != envelope:
            raise ValueError("it is not spelt as the service spells it")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise RejectedError("bad-signature", f"{ATTESTATION} is damaged.") from error
    key = next((key for key in trusted if key_id(key) == signer), None)
    if key is None:
        raise UnknownSignerError(
            "unknown-signer",
            f"The bundle names the signing key {signer[:100]!r}, which is not one that you trust.",
            "If you trust its service, get the key with `cukiln key` there and pass --key FILE.",
        )
    try:
        key.verify(signature, _signed_bytes(payload), ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        cause = f"{ATTESTATION} is not what the key {signer} signed."
        raise RejectedError("bad-signature", cause) from None
    return Opened(json.loads(payload), signer)


def _signed_bytes(payload: bytes) -> bytes:
    kind = PAYLOAD_TYPE.encode()
    return b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload)


def _encode(payload: bytes, signer: str, signature: bytes) -> bytes:
    envelope = {
        "payloadType": PAYLOAD_TYPE,
        "payload": b64encode(payload).decode(),
        "signatures": [{"keyid": signer, "sig": b64encode(signature).decode()}],
    }
    return canonical_json(envelope) + b"\n"
