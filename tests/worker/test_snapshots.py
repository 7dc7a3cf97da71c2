"""A driver's snapshot equals a full scan, and reads only what changed."""

import errno
import mmap
import os
import random
import shutil
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from inotify_simple import INotify

from cukiln.core.digest import digest_of
from cukiln.core.sources.tree import Entry, Tree
from cukiln.store.blobs import BlobStore
from cukiln_worker.driver.live_folder import LiveFolder
from cukiln_worker.driver.opened_files import OpenedFiles
from cukiln_worker.driver.snapshot import OutputLimitError, Snapshot
from cukiln_worker.jobs.workspace import Workspace


class Driver:
    def __init__(self, root, files, limit):
        self.blobs, self.src = BlobStore(root / "blobs"), root / "work/src"
        laid = Tree({p: Entry("file", *self.blobs.put(text)) for p, text in files.items()})
        Workspace(root / "work").reset(laid, self.blobs)
        self.folder = LiveFolder(self.src)
        laid = self.blobs.tree(self.blobs.put_tree(laid))
        self.snapshot = Snapshot(self.folder, laid, self.blobs, limit)

    def take(self, named=(), links=False, mapped=()):
        self.snapshot.refresh(mapped)
        return self.blobs.tree(self.snapshot.for_compile(named, links=links))


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def started(files, limit=1 << 30):
            driver = Driver(tmp_path, files, limit)
            stack.enter_context(closing(driver.folder))
            return driver

        yield started


def scanned(root, with_objects=True):
    """The reference, which reads every byte and remembers nothing."""
    entries = {}
    for path in root.rglob("*"):
        name = str(path.relative_to(root))
        if path.is_dir() and not path.is_symlink():
            entries[name] = Entry("folder")
        elif path.suffix == ".o" and not with_objects:
            continue
        elif path.is_symlink():
            entries[name] = Entry("link", str(path.readlink()))
        else:
            kind = "executable" if path.stat().st_mode & 0o100 else "file"
            entries[name] = Entry(kind, digest_of(path.read_bytes()), path.stat().st_size)
    filled = {name.rpartition("/")[0] for name in entries}
    return Tree(entries).where(lambda name: name not in filled)


class Editor:
    """Random file operations on few names, so that they collide. Those that fail are skipped."""

    def __init__(self, root, seed):
        self.root, self.dice, self.maps, self.files = root, random.Random(seed), [], []

    def path(self):
        names = self.dice.choices(["a", "b", "c", "k.o"], k=self.dice.choice([1, 1, 2, 2, 3]))
        return self.root.joinpath(*names)

    def act(self):
        one, other, text = self.path(), self.path(), self.dice.randbytes(4)
        with suppress(OSError, IndexError, ValueError):
            match self.dice.randrange(15):
                case 0 | 1:
                    one.write_bytes(text)
                case 2 | 3:
                    one.parent.mkdir(parents=True, exist_ok=True)
                    one.write_bytes(text)
                case 4:
                    one.mkdir()
                case 5 | 6:
                    one.rename(other)
                case 7:
                    shutil.rmtree(one) if one.is_dir() and not one.is_symlink() else one.unlink()
                case 8:
                    one.chmod(0o755 if one.is_dir() else self.dice.choice([0o644, 0o755]))
                case 9:
                    one.symlink_to(other.name)
                case 10:
                    one.hardlink_to(other)
                case 11:
                    (brief := self.root / "brief").hardlink_to(one)
                    try:
                        brief.write_bytes(text)
                    finally:
                        brief.unlink()
                case 12:
                    self.files.append(file := one.open("r+b", buffering=0))
                    self.maps.append((os.fstat(file.fileno()).st_ino, mmap.mmap(file.fileno(), 4)))
                case 13:
                    os.pwrite(self.dice.choice(self.files).fileno(), text, 0)
                    self.dice.choice(self.maps)[1][:] = text[::-1]
                case 14:
                    self.maps[-1][1][:] = text
                    self.close()

    def close(self):
        while self.maps:
            self.maps.pop()[1].close()
        while self.files:
            self.files.pop().close()


def run_out_of_watches(monkeypatch, after):
    add_watch, left = INotify.add_watch, iter(range(after))

    def limited(*arguments):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return add_watch(*arguments)

    monkeypatch.setattr(INotify, "add_watch", limited)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SNAPSHOT_SEEDS", 6))))
def test_after_random_operations_a_snapshot_equals_a_full_scan(start, seed, monkeypatch):
    if seed % 3 == 2:
        run_out_of_watches(monkeypatch, after=20)
    driver = start({"a/b": b"laid", "c": b"laid"})
    with closing(Editor(driver.src, seed)) as editor:
        for _ in range(120):
            for _ in range(editor.dice.choice([1, 2, 12])):
                editor.act()
            taken = driver.take(links=True, mapped={inode for inode, _ in editor.maps})
            assert dict(taken) == dict(scanned(driver.src))
            if editor.dice.random() < 0.3:
                assert dict(driver.take()) == dict(scanned(driver.src, with_objects=False))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SNAPSHOT_SEEDS", 3))))
def test_what_changes_during_a_snapshot_is_in_the_next(start, seed):
    driver = start({"a/b": b"laid", "c": b"laid"})
    editor = Editor(driver.src, seed)
    for _ in range(10):
        thread = threading.Thread(target=lambda: [editor.act() for _ in range(150)])
        thread.start()
        while thread.is_alive():
            driver.take(links=True)
        editor.close()
        assert dict(driver.take(links=True)) == dict(scanned(driver.src))


def test_changes_whose_events_overflowed_the_queue_are_found(start):
    driver = start({"one": b"", "two": b"", "deep/k.h": b"1111"})
    driver.take()
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    for number in range(room + 1):
        os.utime(driver.src / ("one", "two")[number % 2])
    (driver.src / "deep/k.h").write_bytes(b"2222")
    (driver.src / "deep/new").mkdir()
    assert driver.take() == scanned(driver.src)
    (driver.src / "deep/new/k.h").write_bytes(b"3333")
    assert driver.take() == scanned(driver.src)


def test_a_snapshot_looks_at_and_stores_only_what_changed(start, monkeypatch):
    driver = start({f"all/{number}.h": b"" for number in range(3000)})
    first, before = driver.take(), driver.blobs.listing()
    (driver.src / "all/7.h").write_bytes(b"edited")
    looked_at, stat = set(), os.stat

    def noting(name, **how):
        looked_at.update([name] if "dir_fd" in how else [])
        return stat(name, **how)

    monkeypatch.setattr(os, "stat", noting)
    assert driver.take()["all/7.h"].content == digest_of(b"edited")
    assert looked_at == {"7.h"}
    assert sum(b.size for d, b in driver.blobs.listing().items() if d not in before) < 20_000
    (driver.src / "all/7.h").write_bytes(b"")
    assert driver.take().digest == first.digest


def test_a_bulky_file_is_there_only_for_a_call_that_names_it_or_links(start):
    driver = start({"vendor.a": b"laid"})
    for name in ("k.o", "k.ii"):
        (driver.src / name).write_bytes(b"made")
    assert set(driver.take(named={"k.ii"})) == {"vendor.a", "k.ii"}
    assert set(driver.take(links=True)) == {"vendor.a", "k.o"}
    assert set(driver.take()) == {"vendor.a"}


def test_the_limit_counts_each_content_once_and_the_sources_never(start):
    driver = start({"source": bytes(500_000)}, limit=100_000)
    for number in range(5):
        shutil.copy(driver.src / "source", driver.src / f"copy{number}")
        (driver.src / f"made{number}").write_bytes(b"1" * 60_000)
        driver.take()
    (driver.src / "made0").write_bytes(b"2" * 60_000)
    with pytest.raises(OutputLimitError):
        driver.take()
    assert driver.blobs.missing([digest_of(b"2" * 60_000)])


def test_a_source_that_is_replaced_by_one_with_the_same_status_is_read_again(start):
    driver = start({f"{n}.h": b"old" for n in range(20)})
    laid = driver.take()
    with closing(OpenedFiles(driver.src, laid)) as opened:
        driver.snapshot = Snapshot(
            driver.folder, laid, driver.blobs, 1 << 30, is_unopened=opened.is_unopened
        )
        for path in sorted(driver.src.iterdir()):
            before = path.stat()
            # Most file systems give the new file the inode number that has just become free.
            path.unlink()
            path.write_bytes(b"new")
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert not any(map(opened.is_unopened, laid))
        assert {driver.blobs.get(entry.content) for entry in driver.take().values()} == {b"new"}
