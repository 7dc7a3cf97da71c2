"""The package indexes that this machine is set up for."""

import configparser
import os
import re
from contextlib import suppress
from pathlib import Path

from cukiln.core.text import decode_text
from cukiln.core.wheels.pinning import Cuda, cuda_tag
from cukiln.network.quoting import without_credentials
from cukiln.settings import Settings

INDEX_REMEDY = "Check the network, or set CUKILN_PYTHON_INDEX to an index that can be reached."
_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
# Only releases: a vendor's own build, such as 2.8.0a0+nv, is on no index.
_LIMIT = r"(?:[<>]=?|[=!~]=) *\d+(?:\.\d+)+"
_TORCH_CONSTRAINT = re.compile(rf"^(torch *{_LIMIT}(?:\.\*)?(?: *, *{_LIMIT})*) *\r?(?:#|$)", re.M)
_PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")


def default_index(settings: Settings) -> str | None:
    """None leaves it to uv, and to uv's own configuration."""
    if own := settings.python_index.get_secret_value():
        return own
    return next(filter(None, map(os.environ.get, _VARIABLES)), None) or _pip_setting("index-url")


def torch_index(settings: Settings, cuda: Cuda | None) -> str | None:
    """None where torch comes from the default index."""
    pattern = settings.torch_index.get_secret_value()
    if "{cuda}" not in pattern:
        return pattern or None
    return pattern.replace("{cuda}", cuda_tag(cuda)) if cuda else None


def index_settings(settings: Settings) -> list[str]:
    """Those that decide what a requirement resolves to. A new password changes none."""
    urls = (default_index(settings) or "", settings.torch_index.get_secret_value())
    return [*map(without_credentials, urls), *pips_limits_on_torch()]


def pips_limits_on_torch() -> list[str]:
    """From pip's constraint files: a wheel for any other torch could not be installed here."""
    found = []
    for file in (os.environ.get("PIP_CONSTRAINT") or _pip_setting("constraint") or "").split():
        with suppress(OSError):
            found += _TORCH_CONSTRAINT.findall(decode_text(Path(file).expanduser().read_bytes()))
    return found


def _pip_setting(name: str) -> str | None:
    files = filter(None, (*_PIP_FILES, os.environ.get("PIP_CONFIG_FILE")))
    config = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        config.read(Path(file).expanduser() for file in files)
    spellings = (name, name.replace("-", "_"))
    keys = ((section, key) for section in ("install", "global") for key in spellings)
    return next((config.get(*key) for key in keys if config.has_option(*key)), None)
