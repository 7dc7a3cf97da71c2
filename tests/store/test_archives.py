"""A tar or zip becomes the tree that its author meant, or is refused with a remedy."""

import bz2
import errno
import gzip
import io
import lzma
import stat
import struct
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cukiln.core.limits import MAX_UNPACKED_BYTES, MIB
from cukiln.core.problems import RefusedError, TooLargeError
from cukiln.core.sources.tree import Entry, Tree
from cukiln.store import archives
from cukiln.store.blobs import Blob, BlobStore

Files = dict[str, bytes]
Pack = Callable[[Files], bytes]
SOURCES = {"cukiln.toml": b"archs = [80]\n", "src/my é.cu": b"__global__ void k() {}\n" * 40}


def header(name: str, kind: bytes, target: str = "", size: int = 0, mode: int = 0o644) -> bytes:
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.size, info.mode = kind, target, size, mode
    return info.tobuf(tarfile.GNU_FORMAT)


def regular(name: str, content: bytes = b"x", mode: int = 0o644) -> bytes:
    start = header(name, tarfile.REGTYPE, size=len(content), mode=mode)
    return start + content + bytes(-len(content) % 512)


def tar_of(*members: bytes) -> bytes:
    return b"".join(members) + bytes(1024)


def tar(files: Files) -> bytes:
    return tar_of(
        *(
            header(name, tarfile.DIRTYPE) if name.endswith("/") else regular(name, content)
            for name, content in files.items()
        )
    )


def zipped(
    files: Files, modes: dict[str, int] | None = None, method: int = zipfile.ZIP_DEFLATED
) -> bytes:
    body = io.BytesIO()
    with zipfile.ZipFile(body, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (modes or {}).get(name, 0) << 16
            archive.writestr(info, content, method)
    return body.getvalue()


def with_zip_field(body: bytes, offset: int, value: bytes) -> bytes:
    """The zip with one field changed in each record of its central directory."""
    start, *records = body.split(b"PK\1\2")
    at = offset - 4
    return b"PK\1\2".join([start, *(r[:at] + value + r[at + len(value) :] for r in records)])


FORMATS: dict[str, Pack] = {
    "tar": tar,
    "gz": lambda files: gzip.compress(tar(files), mtime=0),
    "bz2": lambda files: bz2.compress(tar(files)),
    "xz": lambda files: lzma.compress(tar(files), preset=0),
    "zip": zipped,
}
every_format = pytest.mark.parametrize("pack", FORMATS.values(), ids=FORMATS.keys())
tar_and_zip = pytest.mark.parametrize("pack", [tar, zipped])


class Upload:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "upload"
        self.blobs = BlobStore(folder / "blobs")

    def tree(self, body: bytes) -> Tree:
        self.path.write_bytes(body)
        return archives.unpack(self.path, self.blobs)

    def files(self, body: bytes) -> Files:
        return {p: self.blobs.get(e.content) for p, e in self.tree(body).items() if e.is_file}

    def refusal(self, body: bytes, expected: type[RefusedError] = RefusedError) -> str:
        with pytest.raises(expected) as caught:
            self.tree(body)
        assert caught.value.cause and caught.value.remedy
        return caught.value.code

    def stored_nothing(self) -> bool:
        return not any(path.is_file() for path in self.blobs.root.rglob("*"))


@pytest.fixture
def upload(tmp_path: Path) -> Upload:
    return Upload(tmp_path)


@every_format
def test_every_format_gives_the_same_tree(upload: Upload, pack: Pack) -> None:
    assert upload.files(pack(SOURCES)) == SOURCES
    assert upload.tree(pack(SOURCES)).digest == upload.tree(tar(SOURCES)).digest


@tar_and_zip
@pytest.mark.parametrize("prefix", ["./", "project/", "./project-1.0/"])
def test_a_wrapping_folder_and_litter_are_dropped(upload: Upload, pack: Pack, prefix: str) -> None:
    inside = SOURCES | dict.fromkeys(["", "src/", "src/._k.cu", ".DS_Store", ".git/HEAD"], b"")
    beside = {"__MACOSX/project/._src": b"", "._project": b""}
    body = pack({prefix + name: content for name, content in inside.items()} | beside)
    assert upload.tree(body) == upload.tree(tar(SOURCES))


@tar_and_zip
def test_only_one_folder_is_stripped_and_never_a_lone_file(upload: Upload, pack: Pack) -> None:
    assert list(upload.tree(pack({"project/src/k.cu": b""}))) == ["src/k.cu"]
    assert list(upload.tree(pack({"k.cu": b""}))) == ["k.cu"]
    assert list(upload.tree(pack({"a/k.cu": b"", "ab/k.cu": b""}))) == ["a/k.cu", "ab/k.cu"]


@tar_and_zip
def test_an_empty_folder_is_kept(upload: Upload, pack: Pack) -> None:
    tree = upload.tree(pack({"k.cu": b"", "out/": b"", "out/obj/": b""}))
    assert list(tree) == ["k.cu", "out/obj"]
    assert tree["out/obj"] == Entry("folder")


def test_a_tar_keeps_links_and_executable_bits(upload: Upload) -> None:
    tree = upload.tree(
        tar_of(
            regular("./p/run", mode=0o755),
            header("./p/hard", tarfile.LNKTYPE, "./p/run"),
            header("./p/bin/soft", tarfile.SYMTYPE, "../run"),
        )
    )
    assert tree["run"].kind == "executable"
    assert tree["hard"] == tree["run"] == tree.file_at("bin/soft")
    assert tree["bin/soft"] == Entry("link", "../run")


def test_a_zip_keeps_links_and_executable_bits(upload: Upload) -> None:
    modes = {"run": stat.S_IFREG | 0o755, "soft": stat.S_IFLNK | 0o777}
    tree = upload.tree(zipped({"run": b"x", "soft": b"run"}, modes))
    assert (tree["run"].kind, tree["soft"]) == ("executable", Entry("link", "run"))


def test_a_file_appended_to_a_tar_replaces_the_earlier_one(upload: Upload) -> None:
    assert upload.files(tar_of(regular("k", b"old"), regular("k", b"new"))) == {"k": b"new"}


def test_backslashes_in_a_zip_separate_folders(upload: Upload) -> None:
    body = zipped({"p\\src\\": b"", "p\\src\\k.cu": b"k", "p\\Makefile": b"m"})
    assert upload.files(body) == {"src/k.cu": b"k", "Makefile": b"m"}


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_name_needs_no_utf8_flag(upload: Upload, encoding: str) -> None:
    name = "café.cu".encode(encoding)
    stand_in = "N" * len(name)
    body = zipped({stand_in: b""}).replace(stand_in.encode(), name)
    assert list(upload.tree(body)) == ["café.cu"]


@tar_and_zip
@pytest.mark.parametrize("name", ["../k.cu", "/k.cu", "a/../../k.cu", "C:/k.cu", ".git/../../k"])
def test_a_path_that_leaves_the_root_is_refused(upload: Upload, pack: Pack, name: str) -> None:
    assert upload.refusal(pack({"fine.cu": b"", name: b""})) == "unsafe-path"
    assert upload.stored_nothing()


REFUSED = {
    "absolute link": (tar_of(header("l", tarfile.SYMTYPE, "/outside")), "unsafe-link"),
    "link out of the wrapper": (tar_of(header("p/l", tarfile.SYMTYPE, "../k")), "unsafe-link"),
    "link loop": (tar_of(header("l", tarfile.SYMTYPE, "l")), "unsafe-link"),
    "zip link": (zipped({"l": b"../k"}, {"l": stat.S_IFLNK}), "unsafe-link"),
    "hard link outside": (tar_of(header("l", tarfile.LNKTYPE, "../k")), "unsafe-path"),
    "hard link to nothing": (tar_of(header("l", tarfile.LNKTYPE, "k")), "unsafe-link"),
    "file under a link": (tar_of(header("l", tarfile.SYMTYPE, "."), regular("l/k")), "bad-tree"),
    "backslashes outside": (zipped({"..\\k.cu": b""}), "unsafe-path"),
    "name not in UTF-8": (tar({"caf\udce9.cu": b""}), "bad-path"),
    "device": (tar_of(header("d", tarfile.CHRTYPE)), "special-file"),
    "pipe": (tar_of(header("p", tarfile.FIFOTYPE)), "special-file"),
    "zip device": (zipped({"d": b""}, {"d": stat.S_IFBLK}), "special-file"),
    "encrypted": (with_zip_field(zipped(SOURCES), 8, b"\1"), "encrypted-archive"),
    "rare method": (zipped(SOURCES, method=zipfile.ZIP_BZIP2), "unsupported-archive"),
    "no bytes": (b"", "empty-archive"),
    "empty tar": (tar({}), "empty-archive"),
    "empty zip": (zipped({}), "empty-archive"),
    "only litter": (tar({"p/": b"", "p/.DS_Store": b""}), "empty-archive"),
    "text": (b"__global__ void k() {}\n" * 99, "not-an-archive"),
    "compressed text": (gzip.compress(b"__global__ void k() {}"), "not-an-archive"),
    "tar cut between files": (regular("a") + regular("b"), "damaged-archive"),
    "garbled second header": (tar_of(regular("a"), b"?" * 512, regular("b")), "damaged-archive"),
    "wrong gzip checksum": (gzip.compress(tar(SOURCES))[:-8] + bytes(8), "damaged-archive"),
    "zip larger than it says": (with_zip_field(zipped(SOURCES), 24, b"\1\0"), "damaged-archive"),
}


@pytest.mark.parametrize(("body", "code"), REFUSED.values(), ids=REFUSED.keys())
def test_a_bad_archive_is_refused_for_its_own_reason(
    upload: Upload, body: bytes, code: str
) -> None:
    assert upload.refusal(body) == code


@every_format
@pytest.mark.parametrize("kept", [0.4, 0.65])
def test_an_archive_cut_short_is_refused(upload: Upload, pack: Pack, kept: float) -> None:
    body = pack(SOURCES)
    assert upload.refusal(body[: int(len(body) * kept)]) == "damaged-archive"


BOMBS = {
    "tar": regular("a") + header("b", tarfile.REGTYPE, size=MAX_UNPACKED_BYTES),
    "tar header": header("long", tarfile.GNUTYPE_LONGNAME, size=1024 * MIB),
    "zip": with_zip_field(zipped(dict.fromkeys("abc", b"")), 24, struct.pack("<I", 4000 * MIB)),
}


@pytest.mark.parametrize("body", BOMBS.values(), ids=BOMBS.keys())
def test_a_bomb_is_refused_before_anything_is_stored(upload: Upload, body: bytes) -> None:
    upload.refusal(body, TooLargeError)
    assert upload.stored_nothing()


@tar_and_zip
def test_too_many_files_are_refused_before_anything_is_stored(
    upload: Upload, pack: Pack, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    assert upload.refusal(pack(dict.fromkeys("abcd", b"")), TooLargeError) == "too-many-files"
    assert upload.stored_nothing()
    assert len(upload.tree(pack(dict.fromkeys(["a", "b", "c", "._c"], b"")))) == 3


@every_format
def test_a_file_larger_than_any_one_read_arrives_whole(upload: Upload, pack: Pack) -> None:
    files = {"table.bin": bytes(archives.MAX_TAR_READ_BYTES + 1)}
    assert upload.files(pack(files)) == files


def test_a_full_disk_is_not_blamed_on_the_archive(upload: Upload, tmp_path: Path) -> None:
    class FullStore(BlobStore):
        def put_stream(self, stream: IO[bytes]) -> Blob:
            raise OSError(errno.ENOSPC, "No space left on device")

    upload.blobs = FullStore(tmp_path / "full")
    with pytest.raises(OSError, match="No space"):
        upload.tree(tar(SOURCES))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sampled_from(sorted(FORMATS)), st.data())
def test_a_damaged_archive_gives_a_sound_tree_or_a_refusal(kind: str, data: st.DataObject) -> None:
    body = bytearray(FORMATS[kind](SOURCES))
    places = st.integers(0, len(body) - 1)
    for place, byte in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=4)):
        body[place] = byte
    with tempfile.TemporaryDirectory() as folder:
        upload = Upload(Path(folder))
        try:
            tree = upload.tree(bytes(body[: data.draw(st.none() | places)]))
        except RefusedError as refusal:
            assert refusal.cause and refusal.remedy
            return
        tree.check()
        assert not upload.blobs.lost(tree.blobs)
        if kind not in ("tar", "zip"):  # Only these have bytes that no checksum covers.
            assert tree == upload.tree(tar(SOURCES))
