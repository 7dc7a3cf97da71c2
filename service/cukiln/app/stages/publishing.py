"""Adds a build's wheels to a package index, in the transaction in which the build succeeds."""

import posixpath
import time
from collections.abc import Iterator
from typing import Any

from packaging.utils import parse_wheel_filename
from sqlalchemy import Connection, select

from cukiln.app.builds.matrices import members
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.records import Build, read_artifacts
from cukiln.app.engine.stage import Conclusion, Stage
from cukiln.binaries import wheel
from cukiln.binaries.file_bytes import FileBytes
from cukiln.core.problems import Problem
from cukiln.core.sources.tree import Entry
from cukiln.core.test_reports.cases import REPORTS
from cukiln.core.wheels.names import flavour_of, is_wheel
from cukiln.store.blobs import BlobStore
from cukiln.store.database import RaceLostError, insert_new
from cukiln.store.tables.builds import artifacts
from cukiln.store.tables.indexes import published_wheels


class Publishing(Stage):
    def conclude(self, build: Build) -> Conclusion | None:
        request, index = build.request, build.request.publish
        if not index or request.untrusted or request.draft:
            return None
        rows, problems = dict[str, dict[str, Any]](), list[Problem]()
        with build.service.database.read() as connection:
            for seq, file, entry in _wheels(connection, build):
                if file not in rows:
                    rows[file] = _row(build.service.blobs, file, entry) | {
                        "index_name": index,
                        "build": seq,
                    }
                elif rows[file]["sha256"] != entry.content:
                    message = (
                        f"The matrix made different files named {file}. The first is published."
                    )
                    remedy = "Build it for one Python only."
                    problems.append(Problem("warning", "same-file-name", message, remedy))
            taken = _taken(connection, index, rows)
        if taken:
            return Conclusion(problems=[_conflict(index, taken)], needs_success=True)

        def write(ledger: Ledger) -> None:
            new = [row | {"published_at": time.time()} for _, row in sorted(rows.items())]
            ledger.connection.execute(insert_new(ledger.connection, published_wheels), new)
            if _taken(ledger.connection, index, rows):
                raise RaceLostError

        return Conclusion(problems=problems, write=write if rows else None, needs_success=True)


def _wheels(connection: Connection, build: Build) -> Iterator[tuple[int, str, Entry]]:
    seqs = [each.seq for each in members(connection, build.seq)] or [build.seq]
    for seq in seqs:
        # A test may attach a wheel to its report.
        for path, entry in read_artifacts(connection, seq, artifacts.c.step != REPORTS).items():
            if is_wheel(path):
                yield seq, posixpath.basename(path), entry


def _row(blobs: BlobStore, file: str, entry: Entry) -> dict[str, Any]:
    project, version, *_ = parse_wheel_filename(file)
    content = FileBytes(blobs.path(entry.content))
    return {
        "file": file,
        "project": project,
        "version": str(version),
        "flavour": flavour_of(str(version)),
        "sha256": entry.content,
        "size": entry.size,
        "metadata_sha256": blobs.put(wheel.info_file(content)).digest,
        "requires_python": wheel.headers(content).get("Requires-Python"),
    }


def _taken(connection: Connection, index: str, rows: dict[str, dict[str, Any]]) -> list[str]:
    """The names that the index has for other bytes."""
    ours = published_wheels.c
    same_names = select(ours.file, ours.sha256).where(ours.index_name == index, ours.file.in_(rows))
    found = connection.execute(same_names)
    return sorted(file for file, sha256 in found if sha256 != rows[file]["sha256"])


def _conflict(index: str, files: list[str]) -> Problem:
    return Problem(
        "error",
        "file-name-taken",
        f"The index {index} has {files[0]} already, with other bytes. Nothing was published.",
        "A published file cannot be replaced. Raise the project's version, or name another index.",
    )
