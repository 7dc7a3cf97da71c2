"""Runs a command with its stdout kept apart from its stderr."""

from dataclasses import replace
from typing import NamedTuple, Self

from cukiln_worker.executors.base import Command, Exit, Session
from cukiln_worker.jobs.job import Job

_STDOUT = "/tmp/.cukiln-stdout"


class Streams(NamedTuple):
    """What a command printed. It is stored as one log, stdout first, and that part's length."""

    stdout: bytes = b""
    stderr: bytes = b""

    @classmethod
    def from_log(cls, log: bytes, stdout_bytes: int) -> Self:
        return cls(log[:stdout_bytes], log[stdout_bytes:])

    @property
    def log(self) -> bytes:
        return self.stdout + self.stderr


def run_capturing(job: Job, session: Session, command: Command) -> tuple[Exit, Streams]:
    """Keeps a little more of each stream than a log holds, so that the log shows its cut."""
    stderr, most = bytearray(), 2 * job.limits.log_bytes

    def keep(output: bytes) -> None:
        if len(stderr) <= most:
            stderr.extend(output)

    ended = session.run(replace(command, stdout=_STDOUT), keep)
    stdout, file = b"", job.workspace.locate(_STDOUT)
    if file and file.is_file():
        with file.open("rb") as stream:
            stdout = stream.read(most)
    return ended, Streams(stdout, bytes(stderr))
