"""Runs git on one bare repository, ignoring the machine's configuration. Nothing is checked out."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from cukiln.core.limits import GIB, MAX_UNPACKED_BYTES
from cukiln.core.problems import ServiceError, TooLargeError
from cukiln.git_history import GitError, Repository
from cukiln.network.trust import authorities_file
from cukiln_worker.fetch.network import SILENCE_SECONDS, Network

MAX_RECEIVED_BYTES = 2 * MAX_UNPACKED_BYTES
_POLL_SECONDS = 0.2
_INHERITED = ("PATH", "SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")
_ENVIRONMENT = {
    "HOME": os.devnull,
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_SSH_COMMAND": "ssh -o BatchMode=yes",
    "GIT_ALLOW_PROTOCOL": "",
}
_CONFIG = {
    "gc.auto": "0",
    "maintenance.auto": "false",
    "fetch.unpackLimit": "1",
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": str(10 * SILENCE_SECONDS),
}


class Remote(NamedTuple):
    """How to reach a repository. A credential travels in the environment, never in argv."""

    address: str
    environment: Mapping[str, str]
    config: Mapping[str, str]


@dataclass(frozen=True)
class Git(Repository):
    folder: Path
    network: Network

    def text(self, *argv: str, remote: Remote | None = None) -> str:
        with self.output(*argv, remote=remote) as output:
            return output.read().decode(errors="surrogateescape").removesuffix("\n")

    def commit_at(self, name: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        except GitError:
            return None

    @contextmanager
    def output(
        self,
        *argv: str,
        given: bytes = b"",
        remote: Remote | None = None,
    ) -> Iterator[IO[bytes]]:
        environment = self._environment(remote)
        with self._scratch() as stdin, self._scratch() as stdout, self._scratch() as stderr:
            stdin.write(given)
            stdin.seek(0)
            process = subprocess.Popen(
                [_program(), *argv],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
            )
            if self._wait(process):
                stderr.seek(0)
                lines = stderr.read().decode(errors="replace").splitlines()
                raise GitError(" ".join(" ".join(lines[-6:]).split())[-1000:].rstrip("."))
            stdout.seek(0)
            yield stdout

    def _scratch(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self.folder)

    def _environment(self, remote: Remote | None) -> dict[str, str]:
        environment = _ENVIRONMENT | {"GIT_DIR": str(self.folder)}
        environment["GIT_SSL_CAINFO"] = environment["GIT_PROXY_SSL_CAINFO"] = authorities_file()
        if folder := os.environ.get("SSL_CERT_DIR"):
            environment["GIT_SSL_CAPATH"] = folder
        for name, value in os.environ.items():
            if name in _INHERITED or name.lower().endswith("_proxy"):
                environment[name] = value
        config = _CONFIG | dict(remote.config if remote else {})
        for number, (key, value) in enumerate(config.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        environment["GIT_CONFIG_COUNT"] = str(len(config))
        return environment | dict(remote.environment if remote else {})

    def _wait(self, process: subprocess.Popen[bytes]) -> int:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(_POLL_SECONDS)
                self.network.check_time()
                self._check_size()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _check_size(self) -> None:
        with suppress(FileNotFoundError):
            arriving = self.folder.glob("objects/pack/tmp_*")
            if sum(pack.stat().st_size for pack in arriving) > MAX_RECEIVED_BYTES:
                raise TooLargeError(
                    "sources-too-large",
                    f"The repository is larger than the limit of {MAX_RECEIVED_BYTES // GIB} GiB.",
                    "Clone it yourself, and build the folder.",
                )


def _program() -> str:
    if found := shutil.which("git"):
        return found
    raise ServiceError("no-git", "The worker has no git.", "Install git 2.37 or later on it.")
