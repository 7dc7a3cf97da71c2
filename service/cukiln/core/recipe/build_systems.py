"""A recipe's tables for the build that a project already has: [make], [cmake] and the others."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from cukiln.core.recipe.fields import (
    OR_ONE,
    Identifier,
    Paths,
    SourcePath,
    Table,
    Text,
    Value,
    Words,
    listed,
)
from cukiln.core.recipe.flags import Setting
from cukiln.core.toolchains.arch_spelling import check_spelling


def _is_target(name: str) -> str:
    if re.match(r"-(?!//)|$", name):
        raise ValueError("a target must be a name; options go in `options`")
    return name


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, dict) else value


Variable = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]*(:[A-Z]+)?$", max_length=200)]
Targets = Annotated[
    tuple[Annotated[Text, AfterValidator(_is_target)], ...], BeforeValidator(listed), OR_ONE
]


class Destination(Table):
    variable: Variable | None = None
    """A make variable, a CMake cache variable, a Meson option or a Bazel --define."""
    env: Identifier | None = None
    """An environment variable."""

    @model_validator(mode="after")
    def _has_a_name(self) -> "Destination":
        if not self.variable and not self.env:
            raise ValueError("give `variable` or `env`")
        return self


class ArchList(Destination):
    spelling: Annotated[Text, AfterValidator(check_spelling)] = "number"
    """number, dotted, sm, gencode, cmake or torch, or a pattern such as "sm{arch}"."""
    separator: Text | None = None
    """By default a semicolon for cmake and torch, and else a space."""


class Driver(Table):
    folder: SourcePath = "."
    """Where the project is in the sources."""
    variables: dict[Variable, Setting] = {}
    """Make variables, CMake cache variables, Meson options or Bazel --defines. A command or a wheel
    gets them as environment variables, and a wheel's CMake or Meson gets them too."""
    env: dict[Identifier, Value] = {}
    """Environment variables for the build."""
    archs: Annotated[tuple[ArchList, ...], BeforeValidator(_one_or_more), OR_ONE] = ()
    """The variables that the project reads its archs from. They get the requested archs."""
    force_archs: bool = False
    """Every nvcc call gets the requested archs in place of its own."""
    defines: Destination | None = None
    """The variable that gets the flags' -D options. By default nvcc gets them directly."""
    artifacts: Paths = ()
    """What to publish; by default, the binaries that the build made."""
    empty_folders: Paths = ()
    """Folders that the project writes to but does not make. git keeps no empty folder."""
    jobs: Annotated[int, Field(ge=1, le=256)] | None = None
    """How many commands run in parallel; by default, enough to keep every worker busy."""


class Make(Driver):
    file: Text | None = None
    """The Makefile, from `folder`."""
    targets: Targets = ()
    """The targets to make, in order. Adjacent targets that name files are made together."""
    options: Words = ()
    """More options for make."""


class CMake(Driver):
    targets: Targets = ()
    """The targets to build. Default: all."""
    build_type: Text = "Release"
    """The value of CMAKE_BUILD_TYPE."""
    config: SourcePath | None = None
    """A file in the build folder, such as config.cmake, that sets the flags' variables."""
    options: Words = ()
    """More options for configuring."""
    generator: Literal["ninja", "make"] = "ninja"
    """The tool that CMake generates a build for."""


class Meson(Driver):
    targets: Targets = ()
    """The targets to build, in order; `install` installs. Default: all."""
    build_type: Text = "release"
    """Meson's `buildtype`."""
    options: Words = ()
    """More options for `meson setup`."""


class Bazel(Driver):
    targets: Targets = ("//...",)
    """The targets or patterns for `bazel build`."""
    configs: dict[Identifier, Text] = {}
    """By flag, the --config that it turns on. `{value}` stands for the flag's value."""
    options: Words = ()
    """More options for `bazel build`."""
    own_repositories: Words = ()
    """Of rules_cc and rules_java, those that the workspace provides, so they get no stand-in."""


class Command(Driver):
    run: Annotated[tuple[Text, ...], Field(min_length=1)]
    """The program and its arguments; no shell reads them."""
