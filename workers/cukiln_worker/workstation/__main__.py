"""The program behind `cukiln shell` and `cukiln compile-commands`. Its one argument is JSON."""

import json
import os
import signal
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from cukiln.cli import terminal
from cukiln.client import connect, packs
from cukiln.client.calls import build_path
from cukiln.core.problems import CukilnError, ServiceError
from cukiln.protocol.workstation import CompileCommands, StepSandbox
from cukiln.settings import load_settings
from cukiln_worker.workstation.editor import local_commands
from cukiln_worker.workstation.machine import Machine
from cukiln_worker.workstation.served_files import ServedFiles
from cukiln_worker.workstation.shell import open_shell

_LAST_STREAM = 2


def main() -> int:
    terminal.prepare()
    # A closed stream's number would go to the next socket, which the shell would then relay.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= _LAST_STREAM:
        pass
    os.close(spare)
    try:
        return _run(**json.loads(sys.argv[1]))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except ValidationError:
        remedy = "Install the service's version of cukiln."
        error: CukilnError = ServiceError(
            "bad-answer", "This version of cukiln does not understand the service's answer.", remedy
        )
    except (OSError, tarfile.TarError) as fault:
        cause = f"The build's files could not be written on this machine: {fault}."
        error = ServiceError("no-layout", cause, "`cukiln doctor` checks this machine.")
    except CukilnError as fault:
        error = fault
    terminal.complain("error", error.cause, error.remedy)
    return error.exit_status


def _run(route: str, build_id: str, query: dict[str, str | None], **options: Any) -> int:
    settings = load_settings()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with connect(terminal.note) as client:
        path = f"{build_path(build_id)}/{route}"
        answer = client.request("GET", path, query=query)
        # A build that is still running may fail meanwhile, and so get another default.
        query |= {"step": answer.get("step")}

        def fetch(digests: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
            return packs.members(
                client, f"{build_path(answer['build'])}/{route}/pack", digests, query
            )

        machine = Machine(settings, ServedFiles(settings.home, fetch), terminal.note)
        machine.files.prune()
        if route == "sandbox":
            described = StepSandbox.model_validate(answer)
            return open_shell(machine, described, **options, on_ready=client.close)
        source = Path(options["source"]) if options["source"] else None
        commands = local_commands(machine, CompileCommands.model_validate(answer), source)
    terminal.print_json(commands)
    return 0


if __name__ == "__main__":
    sys.exit(main())
