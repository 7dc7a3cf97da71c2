"""What a failed step left in its sandbox, kept so that `cukiln shell` can show it."""

from typing import NamedTuple

from pydantic import BaseModel

from cukiln.core.sources.tree import Entry


class Left(NamedTuple):
    # A file as a command left it. Configure's cached files are stored in this form too.
    entry: Entry
    mode: int
    modified_ns: int
    """Exact, since Ninja compares it with the time that it has noted."""


class Remains(BaseModel):
    entries: dict[str, Left]
    """What it made or changed, by absolute path. It must be the first field: that is how garbage
    collection knows that the listed blobs are users' files, which refer to no further blobs."""
    removed: list[str] = []
    omitted: list[str] = []
    """The first few of the files that were past the limit."""
    omitted_count: int = 0
    limit_bytes: int = 0
