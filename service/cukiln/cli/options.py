"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

BuildId = Annotated[str, typer.Argument(metavar="ID", help="A build's id, or the start of it.")]
Source = Annotated[
    str | None,
    typer.Argument(
        metavar="SOURCE",
        help="A folder, one .cu file, a tar or zip, or a git URL. Default: this folder.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document to stdout.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Artifacts land in DIR/<variant>/.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace files in DIR that cukiln did not write.")
]
Archs = Annotated[
    list[str] | None,
    typer.Option("--arch", metavar="LIST", help="Such as 80,90a or 8.6+PTX or native. Repeatable."),
]
Toolchain = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as cuda-13.0; see `cukiln toolchain list`.")
]
Toolchains = Annotated[
    list[str] | None,
    typer.Option(
        "--toolchain",
        metavar="NAME[,NAME...]",
        help="Such as cuda-13.0; see `cukiln toolchain list`. Commas make a matrix.",
    ),
]
BuildSystem = Annotated[
    str | None,
    typer.Option(
        metavar="make|cmake|meson|bazel",
        help="Where the project has several, or the guess is wrong.",
    ),
]
Variables = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="A variable of the project's build system. Repeatable."
    ),
]
Targets = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="NAME", help="A target of that build system. Repeatable."),
]
Folder = Annotated[
    str | None, typer.Option("--folder", metavar="DIR", help="Where the project is in the sources.")
]
Packages = Annotated[
    list[str] | None,
    typer.Option("--package", metavar="SPEC", help="A conda-forge package to add. Repeatable."),
]
ForceArchs = Annotated[
    bool,
    typer.Option("--force-archs", help="Give every nvcc call these archs in place of its own."),
]
Recipe = Annotated[
    str | None,
    typer.Option(metavar="NAME|FILE", help="Default: the source's cukiln.toml, if it has one."),
]
Flags = Annotated[
    list[str] | None,
    typer.Option(
        "--flag",
        metavar="NAME[=V[,V...]]",
        help="NAME alone is on; on,off builds both. Repeatable.",
    ),
]
Ref = Annotated[
    str | None, typer.Option(metavar="NAME", help="The branch, tag or commit of a git URL.")
]
Baseline = Annotated[
    str | None, typer.Option(metavar="ID", help="The build that gates compare with.")
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Compile everything anew.")]
Draft = Annotated[
    bool, typer.Option("--draft", help="May reuse a compile whose front end saw nothing new.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print the resolved request; build nothing.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Print the id and do not wait.")]
Ask = Annotated[
    bool, typer.Option("--ask", help="Prompt for archs and flags; print the same as a command.")
]
