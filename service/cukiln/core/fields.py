"""The field types that recipes and request bodies share."""

import posixpath
import re
import shlex
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
)

from cukiln.core import globs
from cukiln.core.arch import parse_archs

_PASSES_ON = re.compile(r"-X\w+|--\w+-options")
_SEVERAL = re.compile(rf"(?!-D\w+=|({_PASSES_ON.pattern})=)-\S+\s+-")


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
    """Options are often written as on a command line, where nvcc wants them one by one."""
    if isinstance(value, str):
        return shlex.split(value)
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        return listed(value)
    words: list[str] = []
    for item in value:
        is_passed_on = words and _PASSES_ON.fullmatch(words[-1])
        words += shlex.split(item) if _SEVERAL.match(item) and not is_passed_on else [item]
    return words


def _without_archs(options: tuple[str, ...]) -> tuple[str, ...]:
    for option in options:
        if re.match(r"--?(arch|gencode|code|gpu-architecture|gpu-code|generate-code)\b", option):
            raise ValueError(f"{option} would overrule the request; name archs in `archs`")
    return options


def _number_as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=65536)]
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=200)]
SourcePath = Annotated[Text, AfterValidator(_inside_sources)]
Paths = Annotated[tuple[SourcePath, ...], BeforeValidator(listed)]
Words = Annotated[tuple[Text, ...], BeforeValidator(listed)]
NvccOptions = Annotated[
    tuple[Text, ...], BeforeValidator(_as_words), AfterValidator(_without_archs)
]
Archs = Annotated[
    tuple[str | float, ...], BeforeValidator(listed), AfterValidator(_canonical_archs)
]
Value = Annotated[Text, BeforeValidator(_number_as_text, json_schema_input_type=str | float)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
