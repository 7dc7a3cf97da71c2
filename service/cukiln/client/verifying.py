"""Calls that verify a build, or build a checked bundle again."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cukiln.client.calls import Client, build_path
from cukiln.client.document import Document
from cukiln.client.models import Build, Problem
from cukiln.client.packs import send
from cukiln.client.transport import CHUNK_BYTES
from cukiln.core.problems import RefusedError
from cukiln.core.sources.tree import Entry, Tree
from cukiln.proof import layout

if TYPE_CHECKING:
    from cukiln.proof.checking import Bundle


@dataclass(frozen=True)
class Difference(Document):
    path: str
    original: str | None
    rebuilt: str | None
    explanation: tuple[str, ...]


@dataclass(frozen=True)
class Place(Document):
    workers: tuple[str, ...]
    executors: tuple[str, ...]


@dataclass(frozen=True)
class Verification(Document):
    build: str
    rebuild: str
    outcome: str | None
    artifacts: int
    differing: int
    differences: tuple[Difference, ...]
    evicted: int
    problems: tuple[Problem, ...]
    original_on: Place
    rebuilt_on: Place


def start_verification(client: Client, build_id: str) -> Verification:
    return Verification.parse(client.request("POST", f"{build_path(build_id)}/verifications"))


def read_verification(client: Client, started: Verification) -> Verification:
    path = f"{build_path(started.build)}/verifications/{started.rebuild}"
    return Verification.parse(client.request("GET", path, timeout=None))


def signing_key(client: Client) -> bytes:
    with client.transport.open("GET", "/signing-key.pem") as answer:
        return answer.read()


def start_rebuild(client: Client, bundle: "Bundle", folder: Path | None) -> Build:
    """Sources that the service lacks come from the bundle, or else from `folder`."""
    encoded = bundle.read(layout.SOURCE_TREE)
    missing = set(client.request("POST", "/sources/trees", body=encoded)["missing"])
    tree = Tree.decode(encoded)
    lacking = {p: entry for p, entry in tree.items() if entry.is_file and entry.content in missing}
    if lacking and bundle.under(layout.SOURCES):
        with tempfile.TemporaryDirectory(prefix="cukiln-") as scratch:
            send(client, {e.content: _extract(bundle, p, scratch) for p, e in lacking.items()})
    elif lacking:
        _send_from(client, lacking, folder)
    asked = {"request": bundle.request, "lock": json.loads(bundle.read(layout.LOCK))}
    return Build.parse(client.request("POST", "/rebuilds", document=asked))


def _extract(bundle: "Bundle", path: str, scratch: str) -> Path:
    entry, content = bundle.entries[layout.SOURCES + path], bundle.seek(layout.SOURCES + path)
    target = Path(scratch, entry.content)
    with target.open("wb") as file:
        while chunk := content.read(min(CHUNK_BYTES, entry.size - file.tell())):
            file.write(chunk)
    return target


def _send_from(client: Client, lacking: Mapping[str, Entry], folder: Path | None) -> None:
    remedy = (
        "Get the bundle with `cukiln get ID --bundle --sources`, "
        "or pass --source DIR with the files that were built."
    )
    if folder is None:
        cause = "The bundle contains no sources, and this service has never seen them."
        raise RefusedError("no-source", cause, remedy)
    try:
        send(client, {entry.content: folder / path for path, entry in lacking.items()})
    except OSError as error:
        cause = f"{error.filename} cannot be read: {error.strerror}."
        raise RefusedError("unreadable-source", cause, remedy) from error
    except RefusedError as error:
        if error.code != "source-changed":
            raise
        cause = error.cause.replace("changed while it was being sent", "is not what was built")
        raise RefusedError("other-source", cause, remedy) from error
