"""Digests of the files in a folder, remembered between runs while their stat stays the same."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from cukiln.core.digest import digest_of
from cukiln.core.limits import MIB
from cukiln.folders import cache_folder

WORTH_KEEPING_BYTES = 1 * MIB
_SECOND = 10**9


class FileHashes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = cache_folder() / "hashes" / f"{digest_of(os.fsencode(folder.absolute()))}.json"
        self._known: dict[str, list[Any]] = {}
        self._seen: dict[str, list[Any]] = {}
        with suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(self._file.read_bytes()))

    def digest(self, path: str, status: os.stat_result) -> str:
        # A program can put an mtime back, but not a ctime.
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        known = self._known.get(path)
        if known and known[:-1] == stamp:
            self._seen[path] = known
            return str(known[-1])
        # A file that has only just changed is not remembered: a second write within one tick of
        # the file system's clock would leave its stamp the same.
        tick = _SECOND // 10 if status.st_ctime_ns % _SECOND else 2 * _SECOND
        settled = time.time_ns() - status.st_ctime_ns > tick
        with (self._folder / path).open("rb", buffering=0) as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if settled:
            self._seen[path] = [*stamp, digest]
        return digest

    def save(self) -> None:
        size = sum(stamp[0] for stamp in self._seen.values())
        if self._seen == self._known or size < WORTH_KEEPING_BYTES:
            return
        with suppress(OSError):  # With a read-only cache, the next run just hashes again.
            self._file.parent.mkdir(parents=True, exist_ok=True)
            partial = self._file.with_suffix(f".{os.getpid()}")
            partial.write_text(json.dumps(self._seen))
            partial.replace(self._file)
