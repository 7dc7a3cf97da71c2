"""What a wheel's file name says."""

import re

_NAME = re.compile(r"(?P<project>(.*/)?[^/-]+)-[^/]+(?P<tags>(-[^/-]+){2})-[^/-]+\.whl")
_FLAVOUR = re.compile(r"\+(?:.*\.)?(cu\d{3}(?:torch\d+\.\d+)?(?:\.[a-z0-9.]+)?)$")


def is_wheel(path: str) -> bool:
    return path.endswith(".whl")


def flavour_of(version: str) -> str:
    """The end of the local version, which cukiln has added: cu128torch2.9, say."""
    found = _FLAVOUR.search(version)
    return found[1] if found else ""


def without_version(path: str) -> str:
    """What a wheel has in common with the same wheel of another commit. Other paths stay."""
    found = _NAME.fullmatch(path)
    return f"{found['project']}{found['tags']}.whl" if found else path
