"""What a wheel's file name says."""

import re

from cukiln.core.digest import key_of

_NAME = re.compile(r"(?P<project>(.*/)?[^/-]+)-[^/]+(?P<tags>(-[^/-]+){2})-[^/-]+\.whl")
_PLAIN_VARIANT = re.compile(r"[a-z0-9]+([_+][a-z0-9]+)*")
_PADDED = re.compile(r"0\d+")
_FLAVOUR = re.compile(r"\+(?:.*\.)?(cu\d{3}(?:torch\d+\.\d+)?(?:\.[a-z0-9.]+)?)$")


def is_wheel(path: str) -> bool:
    return path.endswith(".whl")


def variant_in_version(variant: str) -> list[str]:
    """A version has only words and numbers. A digest stands for what they lose, such as a sign."""
    if variant == "default":
        return []
    words = re.findall(r"[a-z0-9]+", variant)
    is_whole = _PLAIN_VARIANT.fullmatch(variant) and not any(map(_PADDED.fullmatch, words))
    return words if is_whole else [*words, f"v{key_of(variant)[:6]}"]


def flavour_of(version: str) -> str:
    """The end of the local version, which cukiln has added: cu128torch2.9, say."""
    found = _FLAVOUR.search(version)
    return found[1] if found else ""


def without_version(path: str) -> str:
    """What a wheel has in common with the same wheel of another commit. Other paths stay."""
    found = _NAME.fullmatch(path)
    return f"{found['project']}{found['tags']}.whl" if found else path
