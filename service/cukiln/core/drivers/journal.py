"""Every call of a compiler in one run of a driver, whether the run succeeded or not.

A build lists as steps only the calls that had to run. An editor needs every command, and a profile
needs to know when each was made.
"""

from typing import Literal

from pydantic import BaseModel

from cukiln.core.actions.reads import Reads
from cukiln.core.actions.usage import Usage
from cukiln.core.sources.tree import Entry


class JournalCall(BaseModel):
    output: str
    """The absolute path of what it makes."""
    kind: Literal["compile", "host-compile", "host-link", "configure"]
    place: Literal["step", "in-place", "reused", "unwatched"] = "unwatched"
    """`unwatched`: nvcc ran in the driver's sandbox, where only its start is seen."""
    label: str | None = None
    """Its step's, if it has one."""
    argv: tuple[str, ...] = ()
    """A compile's, with options files spelled out. A probe of configure has none."""
    folder: str = ""
    variables: dict[str, str] = {}
    """Those that add to its include path."""
    inputs: tuple[str, ...] = ()
    """Absolute paths: a compile's sources, or what a link names."""
    links: bool = False
    asked_at: float = 0
    started_at: float = 0
    """For one that ran in place: when it had got a slot."""
    ended_at: float = 0
    seconds: float = 0
    """Of its run, without the wait for a slot. This and the next two may be an earlier run's."""
    peak_memory: int = 0
    usage: Usage | None = None
    reads: Reads | None = None


class Journal(BaseModel):
    calls: list[JournalCall]
    slots: int
    """The whole fleet's, when the driver started."""
    generated: dict[str, Entry] = {}
    """The headers, sources and links that the build made, by their paths from /src."""
