"""What a wheel's file name says."""

import re

_NAME = re.compile(r"(?P<project>(.*/)?[^/-]+)-[^/]+(?P<tags>(-[^/-]+){2})-[^/-]+\.whl")


def is_wheel(path: str) -> bool:
    return path.endswith(".whl")


def without_version(path: str) -> str:
    """What a wheel has in common with the same wheel of another commit. Other paths stay."""
    found = _NAME.fullmatch(path)
    return f"{found['project']}{found['tags']}.whl" if found else path
