"""What each blob holds, read once and remembered by its digest."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel
from sqlalchemy import Connection, select

from cukiln.binaries.bounds import DamagedError
from cukiln.binaries.file_bytes import Content, FileBytes, digest_in_chunks
from cukiln.binaries.images import images_in
from cukiln.binaries.names import demangled
from cukiln.binaries.ptx import comparable_lines
from cukiln.core.digest import digest_of
from cukiln.core.limits import GIB
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import Database, batches, upsert
from cukiln.store.tables.kernels import readings

FORMAT = 2
"""Raise it when the readers would say something else of the same bytes."""
LARGEST_FILE = 4 * GIB


@dataclass(slots=True, kw_only=True)
class FoundKernel:
    """With slots, since a library can hold 100,000 kernels."""

    symbol: str
    name: str = ""
    arch: str
    member: str
    image: str
    relocatable: bool
    code_digest: str
    code_bytes: int
    registers: int | None
    stack_bytes: int | None
    shared_bytes: int | None
    constant_bytes: int | None
    barriers: int
    launch_bound: int | None
    callees: tuple[str, ...]


class Reading(BaseModel):
    kernels: list[FoundKernel] = []
    bytes_by_arch: dict[str, int] = {}
    fault: str | None = None


class Readings(dict[str, Reading]):
    """By digest; a lost blob has none. Reading writes nothing, so that it needs no lock."""

    def __init__(self, connection: Connection, blobs: BlobStore, digests: Iterable[str]) -> None:
        wanted = set(digests)
        for batch in batches(wanted):
            known = select(readings).where(readings.c.digest.in_(batch)).filter_by(format=FORMAT)
            for row in connection.execute(known):
                self[row.digest] = Reading.model_validate_json(row.reading)
        blobs.prefetch(wanted - self.keys())
        self._new = {
            digest: reading for digest in wanted - self.keys() if (reading := _read(blobs, digest))
        }
        found = [kernel for reading in self._new.values() for kernel in reading.kernels]
        names = demangled(kernel.symbol for kernel in found)
        for kernel in found:
            kernel.name = names[kernel.symbol]
        self.update(self._new)

    def remember(self, database: Database) -> None:
        rows = [
            {"digest": digest, "format": FORMAT, "reading": reading.model_dump_json()}
            for digest, reading in self._new.items()
        ]
        with database.write() as connection:
            upsert(connection, readings, rows)


def _read(blobs: BlobStore, digest: str) -> Reading | None:
    try:
        path = blobs.path(digest)
        if path.stat().st_size > LARGEST_FILE:
            return Reading(fault=f"It is larger than the limit of {LARGEST_FILE // GIB} GiB.")
        return _reading_of(FileBytes(path))
    except BlobLostError:
        return None
    except DamagedError as error:
        return Reading(fault=error.cause)


def _reading_of(content: Content) -> Reading:
    kernels, sizes = list[FoundKernel](), Counter[str]()
    for image in images_in(content):
        sizes[image.label] += len(image.entry.stored)
        plain = image.content()
        digest, module = digest_in_chunks(plain), image.module(plain)
        for kernel in module.kernels:
            code = kernel.code
            if image.kind == "ptx":
                code = "\n".join(comparable_lines(code.decode(errors="replace"))).encode()
            found = FoundKernel(
                **{
                    name: value
                    for name, value in vars(kernel).items()
                    if name in FoundKernel.__slots__
                },
                arch=str(image.arch),
                member=image.member,
                image=digest,
                relocatable=module.relocatable,
                code_digest=digest_of(code + kernel.constants),
                code_bytes=len(code),
            )
            kernels.append(found)
    return Reading(kernels=kernels, bytes_by_arch=dict(sizes))
