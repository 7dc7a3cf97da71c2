"""A recipe's [tests.*] and [benchmarks.*] tables."""

from typing import ClassVar, Literal, Self

from pydantic import Field, StrictBool, model_validator

from cukiln.core.recipe.fields import (
    Archs,
    Conditional,
    Identifier,
    NvccOptions,
    Paths,
    SourcePath,
    Value,
    Words,
)

_FOR_PROGRAMS = ("args", "include", "nvcc", "link", "libraries", "archs", "bare")


class Test(Conditional):
    noun: ClassVar[str] = "test"

    sources: Paths = ()
    """Compiled into one program, which is linked with the variant's libraries."""
    args: Words = ()
    """The program's arguments."""
    include: Words = ()
    """Include folders, beside those of the [kernels] tables."""
    nvcc: NvccOptions | None = None
    """Options for nvcc. By default, those of the first [kernels] table."""
    link: Words = ()
    """More options for linking, such as -lgtest."""
    libraries: Paths | None = None
    """The artifacts to link. By default the archives, else shared libraries, else objects."""
    archs: Archs = ()
    """Build the program for no other arch."""
    bare: StrictBool | None = None
    """Run the program with only its libraries, and no toolchain. The default for a GPU test."""
    run: Words = ()
    """In place of `sources`: a command and its arguments; no shell reads them."""
    folder: SourcePath | None = None
    """Where it runs. By default, where the build system ran, or the root of the sources."""
    inputs: Paths | None = None
    """The sources that it sees as it runs; by default, all."""
    env: dict[Identifier, Value] = {}
    """Environment variables for its run."""
    report: Paths = ()
    """The JUnit files that it must write, from `folder`."""
    attach: Paths = ()
    """More files that it writes, to publish with the report."""
    timeout: float = Field(default=600, gt=0, allow_inf_nan=False)
    """How many seconds it may run."""
    gpu: StrictBool = False
    """It needs a GPU, so only a worker with one that suits the build runs it."""
    required: StrictBool = False
    """Fail the build if no worker can run it."""
    sanitizer: Literal["memcheck", "racecheck", "initcheck", "synccheck"] | None = None
    """The compute-sanitizer tool to run it under."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.sources) == bool(self.run):
            raise ValueError("give exactly one of `sources` and `run`")
        for key in _FOR_PROGRAMS if self.run else ():
            if getattr(self, key) != Test.model_fields[key].default:
                raise ValueError(f"`{key}` goes with `sources`, not with `run`")
        if self.sanitizer and not self.gpu:
            raise ValueError("`sanitizer` needs `gpu = true`")
        if self.sanitizer and self.bare:
            raise ValueError("`sanitizer` needs the toolchain, so leave out `bare`")
        return self

    @property
    def is_bare(self) -> bool:
        if self.bare is not None:
            return self.bare
        return self.gpu and bool(self.sources) and not self.sanitizer


class Benchmark(Test):
    noun: ClassVar[str] = "benchmark"

    report: Paths = ()
    """Google Benchmark's or NVBench's JSON, from `folder`. Its times replace those of launches."""
    gpu: StrictBool = True
    """It needs a GPU. Only one with a `report` can do without."""
    sanitizer: None = None
    """Not allowed here: only a test runs under a sanitizer."""
    kernels: Words = ()
    """Patterns for the kernels, or the report's cases, that count. By default, all."""
    seconds: float = Field(default=8, gt=0, allow_inf_nan=False)
    """The time limit for a comparison that has no verdict yet. Each side runs at least 4 times."""

    @model_validator(mode="after")
    def _can_be_timed(self) -> Self:
        if not (self.gpu or self.report):
            raise ValueError(
                "with `gpu = false` there are no kernel launches to time, so it needs a `report`"
            )
        return self
