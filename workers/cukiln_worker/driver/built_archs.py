"""Reads the archs out of what a driver built."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from cukiln.binaries.archs import archs_and_whether_empty
from cukiln.binaries.file_bytes import FileBytes
from cukiln.core.drivers.cmake_targets import is_target_code
from cukiln.core.drivers.record import Compile
from cukiln.core.sources.tree import Entry
from cukiln.core.toolchains.arch import arch_named
from cukiln.store.blobs import BlobStore

_NVVM_IR_MAGIC = b"\xed\x43\x4e\x7f"


def built_archs(
    blobs: BlobStore, artifacts: Mapping[str, Entry], compiles: Sequence[Compile]
) -> set[str]:
    """`compiles` are those that succeeded."""
    targets = [entry for path, entry in artifacts.items() if is_target_code(path)]
    others = [entry for path, entry in artifacts.items() if not is_target_code(path)]
    asked = {arch for one in compiles for arch in one.step.archs}
    unasked_and_empty: set[str] = set()

    def read(files: Iterable[Entry]) -> set[str]:
        found: set[str] = set()
        for archs, is_empty in _readings(blobs, files):
            # nvcc links an empty unit for its default arch into any program, even one whose
            # kernels all lie beside it as PTX or OptiX IR.
            strays = archs - asked if is_empty else set()
            unasked_and_empty.update(strays)
            found |= archs - strays
        return found

    # An artifact may wrap its code beyond reading, as a C array does.
    found = read(others) or read(entry for one in compiles for entry in _files(one))
    return (found | read(targets) | _optix_archs(blobs, compiles)) or unasked_and_empty


def _optix_archs(blobs: BlobStore, compiles: Iterable[Compile]) -> set[str]:
    """OptiX IR has a closed format, so the command tells its arch. Like PTX, it is virtual."""
    return {
        str(arch_named(arch).ptx)
        for one in compiles
        if any(FileBytes(blobs.path(file.content))[:4] == _NVVM_IR_MAGIC for file in _files(one))
        for arch in one.step.archs
    }


def _files(one: Compile) -> list[Entry]:
    return [entry for entry in one.result.outputs.values() if entry.is_file]


def _readings(blobs: BlobStore, files: Iterable[Entry]) -> Iterator[tuple[set[str], bool]]:
    for digest in {entry.content for entry in files}:
        yield _reading_of(blobs, digest)


@lru_cache(maxsize=4096)
def _reading_of(blobs: BlobStore, digest: str) -> tuple[set[str], bool]:
    """Remembered, since an edit leaves most of a build's files as they were."""
    return archs_and_whether_empty(FileBytes(blobs.path(digest)))
