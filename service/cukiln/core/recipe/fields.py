"""The field types that recipes and request bodies share."""

import math
import posixpath
import re
import shlex
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    StringConstraints,
)

from cukiln.core.sources import globs
from cukiln.core.toolchains.arch import parse_archs

ARCH_OPTION = re.compile(r"--?(arch|gencode|code|gpu-architecture|gpu-code|generate-code)\b")
_FORWARDING_OPTION = re.compile(r"-X\w+|--\w+-options")
_SEVERAL_OPTIONS = re.compile(rf"(?!({_FORWARDING_OPTION.pattern})=)-[\w+=-]+\s+--?[A-Za-z]")


class _OrOne:
    """Says in the JSON Schema that one item may stand in place of the list."""

    def __get_pydantic_json_schema__(
        self, core_schema: Any, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        # Behind a validator, pydantic bounds a list as if it were text.
        schema = {key.replace("Length", "Items"): v for key, v in handler(core_schema).items()}
        return {"anyOf": [schema, schema["items"]]} if handler.mode == "validation" else schema


OR_ONE = _OrOne()


def listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _canonical_archs(spellings: tuple[str | float, ...]) -> tuple[str, ...]:
    return tuple(str(arch) for arch in parse_archs(spellings))


def _inside_sources(path: str) -> str:
    if posixpath.normpath(path).split("/")[0] in ("", ".."):
        raise ValueError("it must be a relative path inside the sources")
    globs.from_root([path])
    return path


def _as_words(value: object) -> object:
    """Splits one string as a shell would. A list is left alone, since stored recipes hold lists."""
    return shlex.split(value) if isinstance(value, str) and " " in value else listed(value)


def _for_nvcc(options: tuple[str, ...]) -> tuple[str, ...]:
    for before, option in pairwise(("", *options)):
        if _SEVERAL_OPTIONS.match(option) and not _FORWARDING_OPTION.fullmatch(before):
            raise ValueError(f'"{option}" is several options; make each an item of the list')
        if ARCH_OPTION.match(option):
            raise ValueError(f"{option} would override the request's archs; name archs in `archs`")
    return options


def number_as_text(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number; put it in quotes if you mean the word")
    return str(value) if type(value) in (int, float) else value


Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=65536)]
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]
Slug = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
"""A name that is used in URLs: a project's or a package index's."""
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=200)]
SourcePath = Annotated[Text, AfterValidator(_inside_sources)]
Paths = Annotated[tuple[SourcePath, ...], BeforeValidator(listed), OR_ONE]
Words = Annotated[tuple[Text, ...], BeforeValidator(listed), OR_ONE]
NvccOptions = Annotated[
    tuple[Text, ...], BeforeValidator(_as_words), AfterValidator(_for_nvcc), OR_ONE
]
Archs = Annotated[
    tuple[str | float, ...], BeforeValidator(listed), AfterValidator(_canonical_archs), OR_ONE
]
Value = Annotated[Text, BeforeValidator(number_as_text, json_schema_input_type=str | float)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Conditional(Table):
    when: Identifier | None = None
    """A flag. This table is skipped in the variants in which that flag is off."""

    def is_for(self, variant: Mapping[str, bool | str]) -> bool:
        return self.when is None or variant.get(self.when, False) is not False
