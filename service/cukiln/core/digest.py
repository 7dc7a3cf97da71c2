"""Names for content: SHA-256 in lower-case hex, and the one JSON spelling that is hashed."""

import hashlib
import json
import re

DIGEST_PATTERN = r"^[0-9a-f]{64}$"


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_digest(text: str) -> bool:
    return re.fullmatch(DIGEST_PATTERN, text) is not None


def canonical_json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def key_of(*fields: object) -> str:
    """A cache key. JSON delimits the fields, so ("-DA", "B") never equals ("-DAB",)."""
    return digest_of(canonical_json(fields))
