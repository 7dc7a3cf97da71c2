"""`cukiln runs-on`. It reads the file here, and needs no service."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cukiln.binaries import gpus
from cukiln.binaries.file_bytes import FileBytes
from cukiln.binaries.runs_on import Machine, RunsOn, runs_on
from cukiln.cli import options, terminal
from cukiln.core import wording
from cukiln.core.problems import RefusedError

app = typer.Typer()


@app.command("runs-on")
def runs_on_command(
    file: Annotated[
        Path,
        typer.Argument(help="A cubin, PTX, fatbin, object, archive, library, program or wheel."),
    ],
    gpu: Annotated[
        str | None,
        typer.Option("--gpu", metavar="GPU", help="The machine's GPU, such as 9.0 or H100."),
    ] = None,
    driver: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Its NVIDIA driver, such as 535.")
    ] = None,
    glibc: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Its glibc, such as 2.28.")
    ] = None,
    libstdcxx: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="Its newest GLIBCXX version, such as 3.4.25."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show which GPUs, drivers and glibc a binary runs on.

    If the options describe a machine, the command exits with 1 when the file will not run there.
    It needs no service and no GPU.
    """
    answer = runs_on(_read(file), Machine(gpu, driver, glibc, libstdcxx))
    if as_json:
        terminal.print_json(asdict(answer))
    else:
        _print(answer, None if gpu is None else gpus.capability(gpus.parse_gpu(gpu)))
    for problem in answer.problems:
        terminal.complain("error", problem.message, problem.remedy)
    if answer.problems:
        raise typer.Exit(1)


def _read(file: Path) -> FileBytes:
    try:
        if not file.exists() or file.is_file():
            return FileBytes(file)
        why = "it is not a regular file"
    except OSError as error:
        why = str(error.strerror)
    raise RefusedError("unreadable-file", f"Cannot read {file}: {why}.", "Name one built file.")


def _print(answer: RunsOn, gpu: str | None) -> None:
    sizes = (f"{arch} ({wording.size(size)})" for arch, size in answer.bytes_by_arch.items())
    facts = {
        "kind": answer.kind,
        "code": ", ".join(sizes),
        "built with": answer.cuda and f"CUDA {answer.cuda}",
        "python": answer.python,
        "torch": "any version" if answer.torch == "" else answer.torch,
        "glibc": answer.glibc and f"{answer.glibc} or later",
        "libstdc++": answer.libstdcxx and f"GLIBCXX_{answer.libstdcxx} or later",
        "libraries": ", ".join(answer.libraries),
    }
    terminal.print_table((name, fact) for name, fact in facts.items() if fact)
    rows = [
        (each.gpu, each.runs, each.least_driver or "-", each.names)
        for each in answer.gpus
        if each.runs != "no" or each.gpu == gpu
    ]
    terminal.say()
    terminal.print_table([("GPU", "RUNS", "MIN DRIVER", "SUCH AS"), *rows])
    for note in answer.notes:
        terminal.say(note)
    if any(each.gpu == gpu and each.runs == "partly" for each in answer.gpus):
        terminal.say("\nSome of its kernels will not run there.")
    elif answer.will_run is False:
        terminal.say("\nIt will not run there.")
    elif answer.will_run:
        how = next((f" on {gpu}, {each.runs}" for each in answer.gpus if each.gpu == gpu), " there")
        terminal.say(f"\nIt will run{how}.")
