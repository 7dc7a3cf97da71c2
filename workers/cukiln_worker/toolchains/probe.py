"""Asks a toolchain's nvcc and g++, in their sandbox, what they are and what they build for."""

import re

from cukiln.conda.seeding import SEEDER_NAME
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.executors.base import Command, Session


def takes_seed(session: Session) -> bool:
    output = bytearray()
    session.run(Command(["gcc", "-###", "-flto", "-c", "-x", "c", "/dev/null"]), output.extend)
    return SEEDER_NAME.encode() in output


def probe_toolchain(lock: Lock, session: Session) -> Lock:
    def ask(*argv: str) -> tuple[bool, str]:
        output = bytearray()
        status = session.run(Command(argv), output.extend).status
        return status == 0, output.decode(errors="replace").strip()

    def accepts(form: str) -> bool:
        gencode = f"-gencode=arch=compute_{form},code=sm_{form}"
        return ask("nvcc", "--dryrun", "-cubin", gencode, "-x", "cu", "/dev/null")[0]

    _, banner = ask("nvcc", "--version")
    # `--list-gpu-code` leaves out the a and f forms. The help has them, and a dry run checks it.
    forms = set(re.findall(r"sm_(\d+)([af]?)\b", ask("nvcc", "--help")[1]))
    ordered = [f"{number}{suffix}" for number, suffix in sorted((int(n), s) for n, s in forms)]
    archs = [f"sm_{form}" for form in ordered if accepts(form)]
    version = re.search(r", V([\d.]+)", banner)
    if not version or not archs:
        said = ask("nvcc", "--dryrun", "-cubin", "-x", "cu", "/dev/null")[1]
        raise RefusedError(
            "unfit-toolchain",
            f"The nvcc of {lock.name} does not work in the sandbox: {said[-1000:]}",
            "It needs gcc and g++ in /usr/bin or /usr/local/bin.",
        )
    found = {"nvcc": version[1], "archs": archs}
    if lock.kind != "conda":
        found["compiler"] = ask("g++", "--version")[1].partition("\n")[0][:200]
    return Lock.model_validate(lock.model_dump() | found)
