"""Says how two versions of an artifact differ."""

from cukiln.proof.first_difference import is_text, quote_bytes, quote_text


def explain(original: bytes, rebuilt: bytes) -> list[str]:
    quote = quote_text if is_text(original) and is_text(rebuilt) else quote_bytes
    return [quote(original, rebuilt)]
