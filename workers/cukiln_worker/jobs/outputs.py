"""Stores what an action wrote. A link is followed in the sandbox's view, never the host's."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from cukiln.core.limits import MAX_FILES, MIB, SandboxLimits
from cukiln.core.problems import CukilnError, Problem, RefusedError
from cukiln.core.sources.tree import MAX_PATH_BYTES, Entry, check_path
from cukiln.core.wording import some
from cukiln.store.blobs import BlobStore
from cukiln_worker.jobs.workspace import Workspace

_MOST_NAMED, _LONGEST_SHOWN = 5, 300


class BadOutputError(CukilnError):
    """The command succeeded, but what it left cannot be taken."""


def collect(
    workspace: Workspace, declared: Iterable[str], blobs: BlobStore, limits: SandboxLimits
) -> dict[str, Entry]:
    files = dict(found for path in declared for found in _files_under(workspace, path))
    # Sizes as they will be read, since links and holes take no room in the sandbox.
    if sum(file.stat().st_size for file in files.values()) > limits.output_bytes:
        raise BadOutputError(
            "too-much-output",
            f"Its outputs are larger than the limit of {limits.output_bytes // MIB:,} MiB.",
            "Split the work, or raise CUKILN_ACTION_OUTPUT_MB on the worker.",
        )
    with blobs.batch():
        return {path: store_file(file, blobs) for path, file in sorted(files.items())}


def is_publishable(path: str) -> bool:
    try:
        check_path(path.lstrip("/"))
    except RefusedError:
        return False
    return True


def unpublishable(paths: Iterable[str]) -> tuple[Problem, ...]:
    """A warning that names those of the wanted files whose names no artifact can have."""
    if not (lost := sorted({path for path in paths if not is_publishable(path)})):
        return ()
    cause = (
        "These files were not published, because their names are not UTF-8 or are over "
        f"{MAX_PATH_BYTES:,} bytes long: "
        f"{some([shown_name(path) for path in lost], _MOST_NAMED)}."
    )
    return (Problem("warning", "bad-artifact-name", cause, "Rename them in the build."),)


def shown_name(path: str) -> str:
    """A byte that is not UTF-8 is spelt as in `\\xe9`, since no message can hold it."""
    return os.fsencode(path).decode(errors="backslashreplace")[:_LONGEST_SHOWN]


def store_file(file: Path, blobs: BlobStore) -> Entry:
    mode = file.stat().st_mode
    if not mode & stat.S_IRUSR:
        file.chmod(mode | stat.S_IRUSR)
    with file.open("rb") as stream:
        return Entry("executable" if mode & stat.S_IXUSR else "file", *blobs.put_stream(stream))


def _files_under(workspace: Workspace, top: str) -> Iterator[tuple[str, Path]]:
    pending, seen = [top], 0
    while pending:
        path, seen = pending.pop(), seen + 1
        try:
            check_path(path.lstrip("/"))
        except RefusedError as error:
            raise BadOutputError(error.code, error.cause, error.remedy) from error
        place = workspace.locate(path)
        if seen > MAX_FILES:
            raise BadOutputError(
                "too-much-output",
                f"{top} contains over {MAX_FILES:,} files.",
                "Declare fewer outputs.",
            )
        if place is None:
            raise BadOutputError(
                "unsafe-link",
                f"The output {path} is a link that loops or leaves the build's folders.",
                "Make the command write a copy of the file instead of a link.",
            )
        if place.is_dir():
            place.chmod(0o755)
            pending += (f"{path}/{child.name}" for child in place.iterdir())
        elif place.is_file():
            yield path, place
        elif path == top:
            raise BadOutputError(
                "missing-output",
                f"It did not write the file or folder {path}.",
                "Correct the recipe's `outputs`, or the command.",
            )
