"""The recipe: how a project builds. This is the schema of cukiln.toml."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from cukiln.core.recipe.build_systems import Bazel, CMake, Command, Make, Meson
from cukiln.core.recipe.fields import (
    OR_ONE,
    Archs,
    Conditional,
    Identifier,
    Name,
    NvccOptions,
    Paths,
    Table,
    Text,
    Value,
    Words,
    listed,
)
from cukiln.core.recipe.flags import Flags
from cukiln.core.recipe.gates import Gates
from cukiln.core.recipe.must_equal import MustEqual
from cukiln.core.recipe.paths import PathMap
from cukiln.core.recipe.sources import Download, GitOptions, PinnedFile
from cukiln.core.recipe.tests import Benchmark, Test
from cukiln.core.recipe.wheel import Wheel
from cukiln.core.sandbox_versions import SandboxVersion

Output = Literal[
    "cubin",
    "ptx",
    "fatbin",
    "object",
    "archive",
    "shared",
    "cubin-archive",
    "ptx-header",
    "program",
]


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
    """Flags whose macros and environment variables these sources do not get."""


class Kernels(Conditional):
    sources: Annotated[Paths, Field(min_length=1)]
    exclude: Paths = ()
    include: Words = ()
    nvcc: NvccOptions = ()
    link: Words = ()
    """Options for linking the shared library or the program."""
    outputs: Annotated[tuple[Output, ...], BeforeValidator(listed), Field(min_length=1), OR_ONE] = (
        "cubin",
    )
    archs: Archs = ()
    """Build these sources for no other arch."""
    rdc: bool = False
    """Relocatable device code, device-linked into the libraries and the program."""
    symbols: Literal["arch", "xxd"] = "arch"
    """A cubin-archive's names: PATH_ARCH, or as `xxd -i cubin/FILE.cu.cubin` gives them."""
    files: tuple[FileRule, ...] = ()


class Recipe(Table):
    description: Text = ""
    toolchain: Value | None = None
    sandbox: SandboxVersion | None = None
    """The version of the sandbox. Default: the newest."""
    packages: Words = ()
    """conda-forge packages to add to the toolchain."""
    paths: PathMap = {}
    """Paths and program names that the project insists on, and what each is to be."""
    keep: Paths = ()
    """Files of the sources to take as they are, though a rule of the project makes them."""
    archs: Archs = ()
    """Used when the request names none."""
    flags: Flags = {}
    source: PinnedFile | None = None
    """A tar or zip to build when the request names no source."""
    downloads: dict[Name, Download] = {}
    """Placed among the sources before anything runs."""
    git: GitOptions = GitOptions()
    generate: dict[Name, Generator] = {}
    """Run in order; each may take the outputs of earlier ones as inputs."""
    kernels: dict[Name, Kernels] = {}
    with_libraries: bool = False
    """Publish the toolchain's libraries, such as cuBLAS, beside the files that need them."""
    must_equal: tuple[MustEqual, ...] = ()
    gates: Gates | None = None
    tests: dict[Name, Test] = {}
    benchmarks: dict[Name, Benchmark] = {}
    make: Make | None = None
    cmake: CMake | None = None
    bazel: Bazel | None = None
    meson: Meson | None = None
    command: Command | None = None
    wheel: Wheel | None = None
    """Beside another build, it is read only when a wheel is asked for."""

    @property
    def conditions(self) -> set[str]:
        """The flags that some table's `when` names."""
        tables = (*self.kernels.values(), *self.tests.values(), *self.benchmarks.values())
        return {table.when for table in tables if table.when}

    @property
    def runs_outputs(self) -> bool:
        return bool(self.tests or self.benchmarks)


def loose_kernels(sources: str, include: tuple[str, ...]) -> dict[str, Kernels]:
    """For sources that have no recipe."""
    return {"kernels": Kernels(sources=(sources,), include=include, nvcc=("-Xptxas=-v",))}
