"""The list of what cukiln wrote into an output folder: all that it may ever remove from there.

It holds no time and no build id, so that two folders with the same artifacts compare equal.
"""

import json
from pathlib import Path
from typing import NamedTuple

from cukiln.core.problems import RefusedError
from cukiln.core.sources.tree import check_path

MANIFEST = ".cukiln-artifacts.json"
PARTIAL = ".cukiln-partial"
DEFAULT_OUTPUT = "cukiln-out"


class Manifest(NamedTuple):
    files: dict[str, str]
    """Each file's digest, by its path."""
    dedicated: bool
    """The folder was empty when cukiln first wrote to it."""
    links: dict[str, str] = {}
    """The targets of those files that are links."""

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            document = json.loads((folder / MANIFEST).read_bytes())
            files = dict(document["files"])
            for path in files:
                check_path(path)
            return cls(files, document["dedicated"] is True, dict(document.get("links", {})))
        except (OSError, ValueError, KeyError, TypeError, RefusedError):
            # Without a sound list, every file counts as the user's.
            return cls({}, dedicated=False)

    def write(self, folder: Path) -> None:
        partial = folder / PARTIAL
        partial.unlink(missing_ok=True)
        document = {"format": 1, "files": self.files, "dedicated": self.dedicated}
        links = {"links": self.links} if self.links else {}
        partial.write_text(json.dumps(document | links, sort_keys=True))
        partial.replace(folder / MANIFEST)
