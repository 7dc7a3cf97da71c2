"""Makes a toolchain's Docker image from its installed files, or from the image that it names."""

import json
import os
import tarfile
from collections.abc import Callable, Iterator

from docker import APIClient
from filelock import FileLock

from cukiln.core import sandbox
from cukiln.core.problems import ServiceError
from cukiln_worker.executors.docker_layer import add_layer
from cukiln_worker.executors.docker_pull import pinned_image
from cukiln_worker.roots.installed import InstalledToolchain

REPOSITORY = "cukiln-toolchain"
_CHUNK = 1 << 20


def provide_image(
    api: APIClient,
    toolchain: InstalledToolchain,
    announce: Callable[[str], None] = lambda text: None,
) -> str:
    """The image's name. It is made on first use."""
    image = f"{REPOSITORY}:{toolchain.root.name}"
    if api.images(image, quiet=True):
        return image
    announce(f"Making the Docker image of {toolchain.lock.name}")
    with FileLock(f"{toolchain.root}.image.lock"):
        if not api.images(image, quiet=True):
            _make(api, toolchain, image)
    return image


def _make(api: APIClient, toolchain: InstalledToolchain, image: str) -> None:
    if toolchain.base:
        base = provide_image(api, toolchain.base)
    elif toolchain.lock.kind == "image":
        base = pinned_image(api, toolchain.lock)
    else:
        _import(api, toolchain)
        return
    files = {path: toolchain.root / path.lstrip("/") for path in toolchain.added}
    files |= {at: source for source, at in toolchain.binds}
    add_layer(api, base, image, files, toolchain.setup)


def _import(api: APIClient, toolchain: InstalledToolchain) -> None:
    answer = api.import_image(
        _in_chunks(_archive(toolchain)),
        repository=REPOSITORY,
        tag=toolchain.root.name,
        changes=[f"LABEL cukiln.toolchain={toolchain.lock.digest}"],
    )
    # The engine answers 200 and reports a failure in the body.
    for line in answer.splitlines():
        if error := json.loads(line).get("error"):
            raise ServiceError(
                "image-import-failed",
                f"Docker could not import the image of {toolchain.lock.name}: {error}.",
                "Free some space for Docker; `docker system df` shows what it uses.",
            )


def _archive(toolchain: InstalledToolchain) -> Iterator[bytes]:
    """A tar stream, so that gigabytes need neither memory nor a temp file."""
    with tarfile.open(os.devnull, "w") as describer:
        for top, inside in ((toolchain.root, "."), (toolchain.prefix, f".{sandbox.TOOLCHAIN}")):
            for path in sorted(top.rglob("*")):
                member = describer.gettarinfo(path, f"{inside}/{path.relative_to(top)}")
                # The owner that bubblewrap shows.
                member.uid = member.gid = sandbox.UID
                member.uname = member.gname = ""
                member.mtime = sandbox.EPOCH
                yield member.tobuf()
                if member.isreg():
                    with path.open("rb") as file:
                        while chunk := file.read(_CHUNK):
                            yield chunk
                    yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _in_chunks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Joins pieces into large chunks. None is empty, since that would end a chunked HTTP body."""
    chunk = bytearray()
    for piece in pieces:
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
        chunk += piece
    yield bytes(chunk)
