"""The recipe's tables for what is fetched: [source], [downloads] and [git]."""

import posixpath
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from cukiln.core.problems import RefusedError
from cukiln.core.recipe.fields import Table, Text
from cukiln.core.sources.tree import check_path
from cukiln.core.sources.urls import Url


def _fetchable(text: str) -> str:
    url = Url.parse(text)
    if not (url.is_http or url.scheme == "file"):
        raise ValueError("a download must have an https, http or file URL")
    return text


def _place(path: str) -> str:
    path = posixpath.normpath(path)
    try:
        check_path(path)
    except RefusedError:
        raise ValueError("it must be a relative path inside the sources") from None
    return path


class PinnedFile(Table):
    url: Annotated[Text, AfterValidator(_fetchable)]
    """Where to fetch it: an https, http or file URL that the service allows."""
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]
    """Its SHA-256. A file with another hash fails the build."""


class Download(PinnedFile):
    path: Annotated[Text, AfterValidator(_place)] | None = None
    """Its place in the sources. Default: downloads/FILE, or downloads/NAME if it is unpacked."""
    unpack: bool = False
    """It is a tar or zip, to be laid out without the one folder that wraps it."""
    executable: bool = False
    """Give it the permission to execute, if it is not unpacked."""

    def place(self, name: str) -> str:
        file = "" if self.unpack else "".join(Url.parse(self.url).parts[-1:])
        return self.path or f"downloads/{file or name}"


class GitOptions(Table):
    describe: bool = False
    """A git source gets a .git with its history and tags, for `git describe` and `git log`."""
