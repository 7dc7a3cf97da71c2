"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

BuildId = Annotated[str, typer.Argument(metavar="ID", help="A build's id, or the start of it.")]
BuildOrVariant = Annotated[
    str,
    typer.Argument(
        metavar="ID[:VARIANT]", help="A build's id. Add :VARIANT to select one of its variants."
    ),
]
MeasureSpills = Annotated[
    bool,
    typer.Option(
        "--measure-spills",
        help="Measure the spills of kernels that were built without -Xptxas=-v, "
        "by compiling them again.",
    ),
]
Source = Annotated[
    str | None,
    typer.Argument(
        metavar="SOURCE",
        help="A folder, one .cu file, a tar or zip, or a git URL. Default: this folder.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Write the artifacts to DIR/<variant>/.")]
Force = Annotated[
    bool, typer.Option("--force", help="Overwrite files in --out that cukiln did not write.")
]
Archs = Annotated[
    list[str] | None,
    typer.Option(
        "--arch",
        metavar="LIST",
        help="GPU architectures, such as 80,90a or 8.6+PTX. `native` is this machine's GPU. "
        "Repeatable.",
    ),
]
Toolchain = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The CUDA toolchain, such as cuda-13.0. See `cukiln toolchain list`."
    ),
]
Toolchains = Annotated[
    list[str] | None,
    typer.Option(
        "--toolchain",
        metavar="NAME[,NAME...]",
        help="The CUDA toolchain, such as cuda-13.0. See `cukiln toolchain list`. Several, "
        "separated by commas, give one build each.",
    ),
]
BuildSystem = Annotated[
    str | None,
    typer.Option(
        metavar="make|cmake|meson|bazel",
        help="The build system to use. Default: detected from the project's files.",
    ),
]
Variables = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Set a variable of the build system, like CMake's -D. Repeatable.",
    ),
]
Targets = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="NAME", help="Build this target. Repeatable."),
]
Folder = Annotated[
    str | None,
    typer.Option(
        "--folder",
        metavar="DIR",
        help="The project's subfolder, if it is not at the top of the sources.",
    ),
]
Packages = Annotated[
    list[str] | None,
    typer.Option(
        "--package",
        metavar="SPEC",
        help="Add a conda-forge package to the toolchain, such as libcublas-dev. Repeatable.",
    ),
]
ForceArchs = Annotated[
    bool,
    typer.Option(
        "--force-archs", help="Replace the archs of every nvcc call with those of --arch."
    ),
]
Recipe = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="A bundled recipe's name, or a recipe file. Default: the source's cukiln.toml, if "
        "it has one.",
    ),
]
Flags = Annotated[
    list[str] | None,
    typer.Option(
        "--flag",
        metavar="NAME[=V[,V...]]",
        help="Set a compile-time flag, such as a macro. NAME alone switches it on. Several "
        "values, as in NAME=on,off, build one variant each. Repeatable.",
    ),
]
Ref = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The branch, tag or commit to build, if SOURCE is a git URL."
    ),
]
Baseline = Annotated[
    str | None,
    typer.Option(
        metavar="ID", help="An earlier build for the recipe's gates and benchmarks to compare with."
    ),
]
NoCache = Annotated[
    bool, typer.Option("--no-cache", help="Compile everything again, without using the cache.")
]
Draft = Annotated[
    bool,
    typer.Option(
        "--draft",
        help="Rebuild faster after a header edit, by reusing kernels that appear unchanged. "
        "That is not proven, so a draft is never signed.",
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print what would be built, and build nothing.")
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Start the build, print its id, and do not wait.")
]
Ask = Annotated[
    bool,
    typer.Option("--ask", help="Prompt for archs and flags, then print the equivalent command."),
]
