"""Tells whoever started the service how the start is going."""

import json
import logging
import os
import sys
from contextlib import suppress

from cukiln.core.problems import CukilnError, RefusedError

log = logging.getLogger(__name__)


class Reporter:
    """For a person at a terminal."""

    def note(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def ready(self, message: str) -> None:
        self.note(message)

    def failed(self, error: CukilnError) -> None:
        print(f"error: {error.cause}\n  {error.remedy}".rstrip(), file=sys.stderr, flush=True)


class LogReporter(Reporter):
    """For a collector, which takes nothing but log records."""

    def note(self, message: str) -> None:
        log.info("%s", message)

    def failed(self, error: CukilnError) -> None:
        log.error("%s", error)


class PipeReporter(Reporter):
    """For the client that reads our stdout until it closes."""

    def __init__(self) -> None:
        # Whatever else prints from now on goes to the log.
        self._pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def note(self, message: str) -> None:
        self._send(note=message)

    def ready(self, message: str) -> None:
        super().note(message)
        self._pipe.close()

    def failed(self, error: CukilnError) -> None:
        super().failed(error)
        refused = isinstance(error, RefusedError)
        self._send(code=error.code, cause=error.cause, remedy=error.remedy, refused=refused)

    def _send(self, **report: object) -> None:
        with suppress(OSError, ValueError):  # The client may have gone, or heard all it needs.
            self._pipe.write(json.dumps(report).encode() + b"\n")
