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
    """Patterns for the source files that the generator can read. It sees no others."""
    outputs: Annotated[Paths, Field(min_length=1)]
    """Files and folders that it writes. They replace those in the sources."""
    artifacts: Paths = ()
    """Files and folders among the outputs to publish too."""
    env: dict[Identifier, Value] = {}
    """Environment variables for it."""


class FileRule(Table):
    match: Annotated[Paths, Field(min_length=1)]
    """Patterns for a source's path or file name."""
    optional: bool = False
    """It is not an error if `match` matches no source."""
    archs: Archs = ()
    """Build these sources for no other arch."""
    nvcc: NvccOptions = ()
    """More options for these sources."""
    without_flags: Words = ()
    """Flags whose macros and environment variables these sources do not get."""


class Kernels(Conditional):
    sources: Annotated[Paths, Field(min_length=1)]
    """Patterns for the files to compile: .cu, and C or C++ for objects and libraries."""
    exclude: Paths = ()
    """Patterns for the paths or file names of sources to leave out."""
    include: Words = ()
    """Include folders."""
    nvcc: NvccOptions = ()
    """Options for nvcc. Archs go in `archs`."""
    link: Words = ()
    """Options for linking the shared library or the program."""
    outputs: Annotated[tuple[Output, ...], BeforeValidator(listed), Field(min_length=1), OR_ONE] = (
        "cubin",
    )
    """What to make of the sources."""
    archs: Archs = ()
    """Build these sources for no other arch."""
    rdc: bool = False
    """Relocatable device code, device-linked into the libraries and the program."""
    symbols: Literal["arch", "xxd"] = "arch"
    """A cubin-archive's names: PATH_ARCH, or as `xxd -i cubin/FILE.cu.cubin` gives them."""
    files: tuple[FileRule, ...] = ()
    """Rules for some of the sources."""


class Recipe(Table):
    description: Text = ""
    """What it builds, for lists of recipes."""
    toolchain: Value | None = None
    """The toolchain to use when the request names none, such as "cuda-13.0"."""
    sandbox: SandboxVersion | None = None
    """The version of the sandbox. Default: the newest."""
    packages: Words = ()
    """conda-forge packages to add to the toolchain."""
    paths: PathMap = {}
    """Paths and program names that the project hard-codes, and what each is mapped to."""
    keep: Paths = ()
    """Source files to use as they are, even though a rule of the project would regenerate them."""
    archs: Archs = ()
    """The archs to build for when the request names none."""
    flags: Flags = {}
    """The flags that a request may set, by name. With none, any flag is a plain define."""
    source: PinnedFile | None = None
    """A tar or zip to build when the request names no source."""
    downloads: dict[Name, Download] = {}
    """Files to fetch, by name. They are placed among the sources before anything runs."""
    git: GitOptions = GitOptions()
    """How a git source is fetched."""
    generate: dict[Name, Generator] = {}
    """Programs that make sources, by name. They run in order, and each may take the outputs of
    earlier ones as inputs."""
    kernels: dict[Name, Kernels] = {}
    """Groups of sources that cukiln compiles itself, by name."""
    with_libraries: bool = False
    """Publish the toolchain's libraries, such as cuBLAS, beside the files that need them."""
    must_equal: tuple[MustEqual, ...] = ()
    """Artifacts that must equal a file of the sources."""
    gates: Gates | None = None
    """Limits for the kernels and artifacts, fixed or against a baseline."""
    tests: dict[Name, Test] = {}
    """The tests to run on each variant, by name."""
    benchmarks: dict[Name, Benchmark] = {}
    """The benchmarks to time for each variant, by name."""
    make: Make | None = None
    """Runs the project's own Makefile."""
    cmake: CMake | None = None
    """Runs the project's own CMake build."""
    bazel: Bazel | None = None
    """Runs the project's own Bazel build."""
    meson: Meson | None = None
    """Runs the project's own Meson build."""
    command: Command | None = None
    """Runs any other command that builds the project."""
    wheel: Wheel | None = None
    """Builds a Python wheel. Beside another build, it is read only when a wheel is asked for."""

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
