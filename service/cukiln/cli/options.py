"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

BuildId = Annotated[str, typer.Argument(metavar="ID", help="A build's id, or the start of it.")]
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
