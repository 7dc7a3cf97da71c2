"""The recipe: how a project builds. This is the schema of cukiln.toml."""

import posixpath
import re
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
)

from cukiln.core import globs
from cukiln.core.arch import parse_archs


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _canonical_archs(spellings: tuple[str | float, ...]) -> tuple[str, ...]:
    return tuple(str(arch) for arch in parse_archs(spellings))


def _inside_sources(path: str) -> str:
    if posixpath.normpath(path).split("/")[0] in ("", ".."):
        raise ValueError("it must be a relative path inside the sources")
    globs.from_root([path])
    return path


def _switch(value: object) -> object:
    return {"on": True, "off": False}.get(value.lower(), value) if isinstance(value, str) else value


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
Paths = Annotated[tuple[SourcePath, ...], BeforeValidator(_listed)]
Words = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
NvccOptions = Annotated[Words, AfterValidator(_without_archs)]
Archs = Annotated[
    tuple[str | float, ...], BeforeValidator(_listed), AfterValidator(_canonical_archs)
]
Value = Annotated[Text, BeforeValidator(_number_as_text, json_schema_input_type=str | float)]
Output = Literal["cubin", "ptx", "fatbin", "object", "archive", "shared", "cubin-archive"]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Flag(Table):
    help: Text = ""
    default: Annotated[StrictBool | Value, BeforeValidator(_switch)] = False
    define: Identifier | None = None
    """The macro. With neither `define` nor `env`, it is the flag's own name."""
    env: Identifier | None = None
    """A variable for generators: 1 for on, unset for off, or else the value."""


class Generator(Table):
    run: Annotated[tuple[Text, ...], Field(min_length=1)]
    """The program and its arguments; no shell reads them."""
    inputs: Paths = ()
    """All that the generator sees."""
    outputs: Annotated[Paths, Field(min_length=1)]
    """Files and folders that it writes. They replace those in the sources."""
    artifacts: Paths = ()
    """Files and folders among the outputs to publish too."""
    env: dict[Identifier, Value] = {}


class FileRule(Table):
    match: Annotated[Paths, Field(min_length=1)]
    """Patterns for a source's path or file name."""
    optional: bool = False
    """It may match nothing."""
    archs: Archs = ()
    """Build these sources for no other arch."""
    nvcc: NvccOptions = ()
    """More options for these sources."""
    without_flags: Words = ()
    """Flags whose macros these sources do not get."""


class Kernels(Table):
    sources: Annotated[Paths, Field(min_length=1)]
    exclude: Paths = ()
    include: Words = ()
    nvcc: NvccOptions = ()
    link: Words = ()
    """Options for linking the shared library."""
    outputs: Annotated[tuple[Output, ...], BeforeValidator(_listed), Field(min_length=1)] = (
        "cubin",
    )
    archs: Archs = ()
    """Build these sources for no other arch."""
    rdc: bool = False
    """Relocatable device code, device-linked into the archive and the shared library."""
    symbols: Literal["arch", "xxd"] = "arch"
    """A cubin-archive's names: PATH_ARCH, or as `xxd -i cubin/FILE.cu.cubin` gives them."""
    files: tuple[FileRule, ...] = ()


class Recipe(Table):
    description: Text = ""
    toolchain: Value | None = None
    packages: Words = ()
    """conda-forge packages to add to the toolchain."""
    archs: Archs = ()
    """Used when the request names none."""
    flags: dict[Identifier, Flag] = {}
    generate: dict[Name, Generator] = {}
    """Run in order; each may take the outputs of earlier ones as inputs."""
    kernels: dict[Name, Kernels] = {}


LOOSE_KERNELS = Recipe(
    kernels={"kernels": Kernels(sources=("**/*.cu",), include=(".",), nvcc=("-Xptxas=-v",))}
)
"""For sources that have no recipe."""
