"""A build request: as it is asked, and as it is stored once every default is filled in."""

import re
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from cukiln.core.digest import DIGEST_PATTERN
from cukiln.core.flags.variants import FlagValue
from cukiln.core.problems import Problem
from cukiln.core.recipe.build_systems import Targets, Variable
from cukiln.core.recipe.fields import Archs, Paths, Slug, SourcePath, Table, Text, Value, Words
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


class GitSource(Table):
    url: Text
    """The repository. The service's allow-list must admit it."""
    ref: Text | None = Field(default=None, max_length=1000)
    """A branch, tag, commit or full ref. Default: the repository's HEAD."""
    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    """The commit to build, wherever `ref` has moved since."""
    submodules: bool = True
    """Fetch its submodules too."""
    lfs: bool = True
    """Fetch its Git LFS files too."""


class AskedSource(Table):
    files: dict[str, str] | None = None
    """Each file's text, by its path."""
    digest: str | None = Field(default=None, pattern=DIGEST_PATTERN)
    """The digest that POST /sources answered."""
    git: GitSource | None = None
    """A git repository to fetch."""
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
    """The Pythons to build for, such as "3.12". Several make a matrix."""
    torch: Torches = ()
    """The torches to build with, such as "2.9" or "2.9.1+cu128". Several make a matrix."""
    config_settings: ConfigSettings = {}
    """Settings for the build backend, as pip's --config-settings gives them."""
    usual_python: Python | None = None
    """For when neither the request nor the recipe names one. Default: 3.12."""
    cuda: str | None = Field(default=None, pattern=r"^\d{2}\.\d$")
    """The CUDA that the toolchain is to suit, unless one is named or torch decides."""


class BuildRequest(Table):
    source: AskedSource | None = None
    """What to build: exactly one of `files`, `digest` and `git`. It may be left out if the recipe
    has sources of its own."""
    recipe: Text | dict[str, Any] | None = None
    """A bundled recipe's name, the path of one in the sources, or the recipe itself."""
    recipe_text: str | None = None
    """A recipe as TOML, in place of `recipe`."""
    lock_text: str | None = None
    """The cukiln.lock that goes with `recipe_text`."""
    archs: Archs = ()
    """The GPU archs to build for, such as "80", "sm_90a" or "8.0+PTX". Default: the recipe's."""
    toolchain: Value | None = None
    """Such as "cuda-13.0". Several, between commas, make a matrix. Default: the recipe's, or else
    one that has the archs."""
    wheel: AskedWheel | None = None
    """Build the project's Python wheel."""
    publish: Slug | None = None
    """The package index that gets the wheels, if the build succeeds."""
    flags: dict[str, _Scalar | list[_Scalar]] | list[str] = {}
    """Each flag's value by its name, or a list of NAME=VALUE. Several values for a flag make a
    variant for each."""
    only: Paths = ()
    """Patterns for paths or file names. Of the recipe's [kernels], only these are built."""
    build_system: BuildSystem | None = None
    """The project's own build system, where it has several or the guess is wrong."""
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
    """The id of the build that the gates and benchmarks compare with."""
    no_cache: bool = False
    """Compile everything anew, and take no result from a cache."""
    draft: bool = False
    """A compile may reuse an earlier result if the compiler's front end found the same code."""
    tune: bool = False
    """Rank the variants by their benchmarks, and drop those that fail to build or fail a test."""
    dry_run: bool = False
    """Build nothing, and answer with the resolved request."""

    @model_validator(mode="after")
    def _has_one_recipe(self) -> Self:
        if self.recipe is not None and self.recipe_text is not None:
            raise ValueError("give recipe or recipe_text, not both")
        return self


class Fetch(GitSource):
    """The work of one fetch step."""

    what: Literal["git", "history", "file", "archive"]
    """A git commit's files, its history, one file, or an archive to unpack."""
    sha256: str = ""
    """The hash that a file or an archive must have."""
    untrusted: bool = False
    """It is for an untrusted build, and so is fetched without credentials."""


class Pending(BaseModel):
    """What a request still waits for, and how it was asked, to be resolved again afterwards."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    asked: BuildRequest
    """The request as it was sent."""
    fetches: dict[str, Fetch]
    """What is still to be fetched, by the name of its step."""
    reviewed: Recipe | None = None
    """A trusted recipe, whose downloads and toolchain an untrusted one may keep."""


class Combination(BaseModel):
    """One build of a matrix."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    toolchain: str | None = None
    """Its toolchain, if one was named."""
    python: str | None = None
    """Its Python, for a wheel."""
    torch: str | None = None
    """Its torch, for a wheel."""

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

    model_config = ConfigDict(use_attribute_docstrings=True)

    asked: BuildRequest
    """The request as it was sent, with a git source at its fetched commit."""
    combinations: tuple[Combination, ...]
    """One for each of its builds."""
    reviewed: Recipe | None = None
    """A trusted recipe, whose downloads and toolchain an untrusted one may keep."""


class AddedPackage(BaseModel):
    """A package that cukiln added because the project needs it."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    package: str
    """The conda-forge package."""
    name: str
    """The header, library, program or module that it was added for."""
    shown_in: str | None = None
    """A file of the sources that has that name in it."""
    is_guess: bool = False
    """The sources mention it, but no step has failed for lack of it."""


class Request(BaseModel):
    """With the blobs that it names, this alone suffices to rebuild."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    format: int = 1
    """The version of this document's form."""
    source_name: str
    """A label for lists of builds."""
    source: str
    """The digest of the sources' tree."""
    recipe_name: str | None
    """A bundled recipe's name, or the path of one in the sources."""
    recipe: Recipe
    """The recipe, with what cukiln guessed written into it."""
    archs: tuple[str, ...]
    """The archs to build for, such as `sm_80` or `compute_90`."""
    toolchain_name: str
    """The toolchain's name, such as `cuda-13.0`."""
    toolchain: str
    """The digest of the toolchain's lock."""
    sandbox: SandboxVersion = FIRST
    """The version of the sandbox."""
    unsolved_packages: tuple[str, ...] = ()
    """The arguments of the `solve` step, which adds packages, until it is done."""
    variants: dict[str, dict[str, FlagValue]]
    """Each variant's flags, by its name."""
    only: tuple[str, ...] = ()
    """The patterns that choose among the recipe's sources. Empty for all."""
    baseline: str | None = None
    """The id of the build that the gates and benchmarks compare with."""
    no_cache: bool = False
    """Everything is compiled anew."""
    draft: bool = False
    """A compile may reuse an earlier result if the compiler's front end found the same code."""
    git: GitSource | None = None
    """Where the sources came from, with the commit once it is fetched."""
    untrusted: bool = False
    """Such as a fork's code. It reads the shared cache, but never writes it and shares no run."""
    linker_sees_toolchain: bool = False
    """A link of a project's own build finds what a shared library needs among the toolchain's
    libraries. False in builds of release 0.1.0."""
    other_build_systems: tuple[str, ...] = ()
    """Where the build system was guessed, those that the project has too."""
    open_choices: tuple[Choice, ...] = ()
    """What the request and the recipe left unspecified. cukiln may change it after a failure."""
    added_packages: tuple[AddedPackage, ...] = ()
    """The packages that cukiln added to the toolchain."""
    adds_guesses: bool = True
    """False once adding a guessed package has failed. No more guesses are added then."""
    warnings: tuple[Problem, ...] = ()
    """What was found while the request was resolved."""
    pending: Pending | None = None
    """What it still waits for. While it is set, fields that depend on the sources may be blank."""
    python: str = ""
    """A wheel's: the digest of its pinned `PythonEnvironment`, which the solved lock holds too."""
    torch: str | None = None
    """The version in that environment, or empty if it has none."""
    backend: str = ""
    """For a wheel, the project's PEP 517 backend."""
    publish: Slug | None = None
    """The package index that gets the wheels, if the build succeeds."""
    matrix: Matrix | None = None
    """If it is set, this build only starts others and waits for them."""
    follows: str | None = None
    """The id of a build that makes the same CUDA compiles, whose end this one waits for."""
    tune: bool = False
    """The variants are ranked by their benchmarks."""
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
