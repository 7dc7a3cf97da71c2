"""A recipe's [wheel] table."""

import re
from typing import Annotated

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictBool

from cukiln.core.recipe.build_systems import Driver
from cukiln.core.recipe.fields import OR_ONE, Text, Words, listed

OLDEST_PYTHON = 9
"""The minor version. auditwheel has dropped those before it."""
_PYTHON = re.compile(r"(?:cp|py(?:thon)?)?3\.?([1-9]\d?)(?:\.\d+)?", re.ASCII)
_TORCH = re.compile(r"\d{1,3}\.\d{1,3}(\.\d{1,3}[\w.]{0,40})?(\+[\w.]{1,40})?", re.ASCII)


def _split(value: object) -> object:
    items = listed(value)
    if not isinstance(items, list | tuple):
        return items
    if any(isinstance(item, float) for item in items):
        raise ValueError('put each version in quotes, as in "3.10": as a number that would be 3.1')
    parts = (item.replace(",", " ").split() if isinstance(item, str) else [item] for item in items)
    return [part for each in parts for part in each]


def _python(spelling: str) -> str:
    found = _PYTHON.fullmatch(spelling)
    if not found or int(found[1]) < OLDEST_PYTHON:
        raise ValueError(
            f"{spelling[:40]!r} is not a Python that cukiln builds for; name CPython "
            f"3.{OLDEST_PYTHON} or later (not free-threaded), as in 3.12"
        )
    return f"3.{found[1]}"


def _torch(spelling: str) -> str:
    if not _TORCH.fullmatch(spelling):
        raise ValueError(
            f"{spelling[:40]!r} is not a version of torch; write 2.9, 2.9.1 or 2.9+cu128"
        )
    return spelling


def checked_requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise ValueError(f"{text[:200]!r} is not a valid PEP 508 requirement") from error
    if requirement.url:
        raise ValueError(
            f"{requirement.name} is given as a URL, but requirements must come from a package index"
        )
    return str(requirement)


def _each_once(items: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))


Python = Annotated[str, AfterValidator(_python)]
Pythons = Annotated[tuple[Python, ...], BeforeValidator(_split), AfterValidator(_each_once), OR_ONE]
Torches = Annotated[
    tuple[Annotated[str, AfterValidator(_torch)], ...],
    BeforeValidator(_split),
    AfterValidator(_each_once),
    OR_ONE,
]
Requirements = Annotated[
    tuple[Annotated[Text, AfterValidator(checked_requirement)], ...],
    BeforeValidator(listed),
    OR_ONE,
]
ConfigSettings = dict[Text, Text | tuple[Text, ...]]


class Wheel(Driver):
    model_config = ConfigDict(populate_by_name=True)

    python: Pythons = ()
    """The Pythons to build for, such as "3.12". Several make a matrix."""
    torch: Torches = ()
    """Such as "2.9" or "2.9.1+cu128"; by default, the index's newest. Several make a matrix."""
    requires: Requirements = ()
    """More build requirements, beside those of pyproject.toml."""
    config_settings: ConfigSettings = Field(default={}, alias="config-settings")
    """For the build backend, as pip's --config-settings gives them."""
    pretend_gpu: StrictBool | None = None
    """torch tells setup.py of GPUs with the requested archs. By default, if setup.py asks it."""
    check: StrictBool = True
    """Install and import the wheel in a clean sandbox."""
    imports: Words | None = None
    """The modules to import there. By default, the wheel's top-level ones and its extensions."""
    test_requires: Requirements = ()
    """Installed beside the wheel for its [tests], such as pytest."""
