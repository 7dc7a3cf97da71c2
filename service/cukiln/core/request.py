"""A build request: as it is asked, and as it is stored once every default is filled in."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints, model_validator

from cukiln.core.digest import DIGEST_PATTERN
from cukiln.core.flags.variants import FlagValue
from cukiln.core.problems import Problem
from cukiln.core.recipe.build_systems import Targets, Variable
from cukiln.core.recipe.fields import Archs, Paths, SourcePath, Table, Text, Value, Words
from cukiln.core.recipe.flags import Setting
from cukiln.core.recipe.schema import Recipe
from cukiln.core.recipe.wheel import ConfigSettings, Python, Pythons, Torches
from cukiln.core.sandbox_versions import FIRST, VERSIONS, SandboxVersion, Traits
from cukiln.core.sources.build_files import BuildSystem
from cukiln.core.toolchains.arch import Arch, parse_archs

_Scalar = StrictBool | int | float | str
Choice = Literal[
    "packages",
    "toolchain",
    "build-system",
    "generator",
    "linkage",
    "paths",
    "arch-spelling",
    "empty-folders",
    "programs-folder",
    "keep",
    "requirements",
    "torchs-toolchain",
]
IndexName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class GitSource(Table):
    url: Text
    ref: Text | None = Field(default=None, max_length=1000)
    """A branch, tag, commit or full ref. Default: the repository's HEAD."""
    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    """The commit to build, wherever `ref` has moved since."""
    submodules: bool = True
    lfs: bool = True


class AskedSource(Table):
    files: dict[str, str] | None = None
    """Each file's text, by its path."""
    digest: str | None = Field(default=None, pattern=DIGEST_PATTERN)
    """As POST /sources answered."""
    git: GitSource | None = None
    name: Text | None = Field(default=None, max_length=200)
    """A label for lists of builds."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.files, self.digest, self.git)) != 1:
            raise ValueError("give exactly one of files, digest and git")
        return self


class AskedWheel(Table):
    """Each of these overrules the recipe's [wheel], which is not needed."""

    python: Pythons = ()
    torch: Torches = ()
    config_settings: ConfigSettings = {}
    usual_python: Python | None = None
    """For when neither the request nor the recipe names one. Default: 3.12."""
    cuda: str | None = Field(default=None, pattern=r"^\d{2}\.\d$")
    """The CUDA that the toolchain is to suit, unless one is named or torch decides."""


class BuildRequest(Table):
    source: AskedSource | None = None
    """May be left out for a bundled recipe that has its own sample."""
    recipe: Text | dict[str, Any] | None = None
    """A bundled recipe's name, the path of one in the sources, or the recipe itself."""
    recipe_text: str | None = None
    """A recipe as TOML, in place of `recipe`."""
    lock_text: str | None = None
    """The cukiln.lock that goes with `recipe_text`."""
    archs: Archs = ()
    toolchain: Value | None = None
    """Several, between commas, make a matrix."""
    wheel: AskedWheel | None = None
    """Build the project's Python wheel."""
    publish: IndexName | None = None
    """The package index that gets the wheels, if the build succeeds."""
    flags: dict[str, _Scalar | list[_Scalar]] | list[str] = {}
    """Several values for a flag make a matrix."""
    only: Paths = ()
    build_system: BuildSystem | None = None
    """Where the project has several, or the guess is wrong."""
    folder: SourcePath | None = None
    """Where the project is in the sources."""
    variables: dict[Variable, Setting] = {}
    """Variables of the project's build system. They overrule the recipe's."""
    targets: Targets = ()
    """Targets of the project's build system, in place of the recipe's."""
    packages: Words = ()
    """conda-forge packages, in addition to the recipe's."""
    force_archs: bool = False
    """Every nvcc call of the project's build gets `archs` in place of its own."""
    with_libraries: bool = False
    """Publish the toolchain's libraries, such as cuBLAS, beside the files that need them."""
    baseline: Text | None = None
    no_cache: bool = False
    draft: bool = False
    """A compile whose front end saw nothing new may take an earlier one's result."""
    tune: bool = False
    """Rank the variants by their benchmarks, and drop those that fail to build or fail a test."""
    dry_run: bool = False

    @model_validator(mode="after")
    def _has_one_recipe(self) -> Self:
        if self.recipe is not None and self.recipe_text is not None:
            raise ValueError("give recipe or recipe_text, not both")
        return self


class Fetch(GitSource):
    """The work of one fetch step."""

    what: Literal["git", "history", "file", "archive"]
    sha256: str = ""
    untrusted: bool = False


class Pending(BaseModel):
    """What a request still waits for, and how it was asked, to be resolved again afterwards."""

    asked: BuildRequest
    fetches: dict[str, Fetch]
    """By step name."""
    reviewed: Recipe | None = None
    """A trusted recipe, whose downloads and toolchain an untrusted one may keep."""


class Combination(BaseModel):
    """One build of a matrix."""

    model_config = ConfigDict(frozen=True)

    toolchain: str | None = None
    python: str | None = None
    torch: str | None = None

    @property
    def label(self) -> str:
        """Also a folder's name."""
        parts = (
            self.toolchain and re.sub(r"[^\w.+-]", "_", self.toolchain)[:150],
            self.python and f"py{self.python}",
            self.torch and f"torch{self.torch}",
        )
        return "-".join(filter(None, parts))


class Matrix(BaseModel):
    """Each of its builds is resolved from the same request and the same fetched sources."""

    asked: BuildRequest
    combinations: tuple[Combination, ...]
    reviewed: Recipe | None = None


class AddedPackage(BaseModel):
    """A package that cukiln added because the project needs it."""

    model_config = ConfigDict(frozen=True)

    package: str
    name: str
    """The header, library, program or module that it was added for."""
    shown_in: str | None = None
    """A file of the sources that has that name in it."""
    is_guess: bool = False
    """The sources mention it, but no step has failed for lack of it."""


class Request(BaseModel):
    """With the blobs that it names, this alone suffices to rebuild."""

    model_config = ConfigDict(frozen=True)

    format: int = 1
    source_name: str
    source: str
    """The tree's digest."""
    recipe_name: str | None
    recipe: Recipe
    archs: tuple[str, ...]
    toolchain_name: str
    toolchain: str
    """The lock's digest."""
    sandbox: SandboxVersion = FIRST
    """The version of the sandbox."""
    unsolved_packages: tuple[str, ...] = ()
    """The `solve` step's arguments, until it is done: see `catalog.find_toolchain`."""
    variants: dict[str, dict[str, FlagValue]]
    only: tuple[str, ...] = ()
    baseline: str | None = None
    no_cache: bool = False
    draft: bool = False
    git: GitSource | None = None
    """Where the sources came from, with the commit once it is fetched."""
    untrusted: bool = False
    """A stranger's code: it reads the shared cache, but never writes it and shares no run."""
    linker_sees_toolchain: bool = False
    """For the links of a project's own build. Builds of release 0.1.0 were made without."""
    other_build_systems: tuple[str, ...] = ()
    """Where the build system was guessed, those that the project has too."""
    open_choices: tuple[Choice, ...] = ()
    """What the request and the recipe left unspecified. cukiln may change it after a failure."""
    added_packages: tuple[AddedPackage, ...] = ()
    adds_guesses: bool = True
    """False once adding a guessed package has failed. No more guesses are added then."""
    warnings: tuple[Problem, ...] = ()
    pending: Pending | None = None
    """While it is set, the fields that depend on the sources may be blank."""
    python: str = ""
    """A wheel's: the digest of its pinned `PythonEnvironment`, which the solved lock holds too."""
    torch: str | None = None
    """The version in that environment, or empty if it has none."""
    backend: str = ""
    """A wheel's: the project's PEP 517 backend."""
    publish: IndexName | None = None
    matrix: Matrix | None = None
    """If it is set, this build only starts others and waits for them."""
    follows: str | None = None
    """The id of a build that makes the same CUDA compiles, whose end this one waits for."""
    tune: bool = False
    timed_variant: str | None = None
    """If it is set, no other variant's benchmarks run."""
    baseline_variant: str | None = None
    """The baseline's variant for the benchmarks, in place of the one with the same name."""

    @property
    def toolchain_follows_torch(self) -> bool:
        return not {"toolchain", "torchs-toolchain"}.isdisjoint(self.open_choices)

    @property
    def traits(self) -> Traits:
        return VERSIONS[self.sandbox]

    @cached_property
    def parsed_archs(self) -> tuple[Arch, ...]:
        return parse_archs(self.archs)
