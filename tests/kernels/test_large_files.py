"""A binary is read in constant memory, and once."""

import struct
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from kernels.test_readers import FILES
from sqlalchemy import create_engine

from cukiln.app.kernels.readings import Readings
from cukiln.binaries.elf import Elf
from cukiln.binaries.file_bytes import FileBytes
from cukiln.binaries.images import images_in
from cukiln.binaries.runs_on import Machine, blob_runs_on, runs_on
from cukiln.core.limits import MIB
from cukiln.core.problems import RefusedError
from cukiln.core.sources.tree import Entry
from cukiln.proof.explaining import explain
from cukiln.store.blobs import BlobStore
from cukiln.store.tables.kernels import readings
from cukiln_worker.driver.built_archs import built_archs

COPIES = 32


@pytest.fixture
def blobs(tmp_path):
    return BlobStore(tmp_path / "blobs")


@contextmanager
def memory_below(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


def with_section(library, name, content):
    """The library, with that section's header pointing to `content` at the file's end."""
    number = [section.name for section in Elf(library).sections].index(name)
    changed, table = bytearray(library), struct.unpack_from("<Q", library, 0x28)[0]
    struct.pack_into("<QQ", changed, table + 64 * number + 24, len(library), len(content))
    return bytes(changed) + content


def large_library(made, section=".nv_fatbin"):
    """32 MiB of fatbins, each with a cubin of 1 MiB."""
    cubin = made["sm_80.cubin"].ljust(MIB, b"\0")
    entry = struct.pack("<H2xIQI8xI32x", 2, 64, len(cubin), 0, 80) + cubin
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry
    return with_section(made["libvaried.so"], section, fatbin * COPIES)


def in_archive(content):
    return (
        b"!<arch>\n" + b"k.o/".ljust(48) + str(len(content)).encode().ljust(10) + b"`\n" + content
    )


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_as_its_bytes_do(made, blobs, name):
    digest, machine = blobs.put(made[name]).digest, Machine("9.0", "535")
    assert blob_runs_on(digest, blobs.path, machine) == runs_on(made[name], machine)


@pytest.mark.parametrize("offset", [65_516, 65_532, 65_536])
def test_an_embedded_cubin_is_found_across_the_edge_of_a_chunk(made, blobs, offset):
    library = with_section(made["libvaried.so"], ".rodata", bytes(offset) + made["sm_80.cubin"])
    images = images_in(FileBytes(blobs.path(blobs.put(library).digest)))
    assert [i.content()[:] for i in images if i.section == ".rodata"] == [made["sm_80.cubin"]]


@pytest.mark.parametrize(
    ("section", "wrap"), [(".nv_fatbin", bytes), (".rodata", bytes), (".nv_fatbin", in_archive)]
)
def test_no_reader_holds_a_large_library(made, blobs, section, wrap):
    library = large_library(made, section)
    blob, other = blobs.put(wrap(library)), blobs.put(wrap(library[:-1] + b"\1"))
    engine = create_engine("sqlite://")
    readings.create(engine)
    with engine.connect() as connection, memory_below(8 * MIB):
        assert blob_runs_on(blob.digest, blobs.path, Machine("8.0")).will_run
        assert len(Readings(connection, blobs, [blob.digest])[blob.digest].kernels) >= 3 * COPIES
        assert "sm_80" in built_archs(blobs, {"libk.so": Entry("file", *blob)}, [])
        assert explain(*(FileBytes(blobs.path(each.digest)) for each in (blob, other)))


def test_a_library_in_a_wheel_is_not_held_either(made, blobs, tmp_path):
    with zipfile.ZipFile(tmp_path / "k.whl", "w") as wheel:
        wheel.writestr("k/libk.so", large_library(made))
    entry = Entry("file", *blobs.put((tmp_path / "k.whl").read_bytes()))
    with memory_below(8 * MIB):
        assert built_archs(blobs, {"k.whl": entry}, []) == {"sm_80"}


@pytest.mark.parametrize("name", ["libvaried.so", "main.o"])
def test_views_at_once_and_later_share_one_reading_even_of_a_refused_file(made, blobs, name):
    digest, opened = blobs.put(made[name]).digest, []

    def locate(digest):
        opened.append(digest)
        return blobs.path(digest)

    def view(gpu):
        with suppress(RefusedError):
            return blob_runs_on(digest, locate, Machine(gpu)).will_run

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(view, ["7.5", "8.0"] * 4))
    assert answers == ([None, None] if name == "main.o" else [False, True]) * 4
    assert opened == [digest]
