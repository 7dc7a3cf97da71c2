"""A large tree is stored, read and compared at the cost of what differs."""

import random
import time
from functools import partial

import pytest

from cukiln.app.intake.sources import stored_tree
from cukiln.app.retention.marks import Marks
from cukiln.core.actions import why
from cukiln.core.actions.reads import observe, part_seen
from cukiln.core.digest import digest_of
from cukiln.core.problems import RefusedError
from cukiln.core.sources import pages
from cukiln.core.sources.tree import Entry, Tree
from cukiln.store.blobs import BlobLostError, BlobStore


def file(text):
    return Entry("file", digest_of(text.encode()), len(text))


def flat_folder(count):
    return Tree({f"all/file{number}.h": file(str(number)) for number in range(count)})


def stored_bytes(blobs):
    return sum(listed.size for listed in blobs.listing().values())


def snapshot(blobs, base, changes):
    new, digest = pages.snapshot_of(base, changes)
    blobs.put_all(new)
    return blobs.tree(digest)


class CountingStore(BlobStore):
    bytes_read = 0

    def get(self, digest):
        content = super().get(digest)
        self.bytes_read += len(content)
        return content


@pytest.fixture
def blobs(tmp_path):
    return BlobStore(tmp_path)


def test_an_edit_of_50000_files_in_one_folder_stores_and_reads_only_its_path(blobs):
    before = flat_folder(50_000)
    after = before.overlaid({"all/file777.h": file("edited")})
    blobs.put_tree(before)
    size = stored_bytes(blobs)
    assert blobs.put_tree(after) == digest_of(after.encode())
    assert stored_bytes(blobs) - size < 20_000

    reader = CountingStore(blobs.root)
    old, new = reader.tree(before.digest), reader.tree(after.digest)
    assert why.changed_files(old, new) == ["all/file777.h changed"]
    seen = {"all": "folder", "all/file777.h": file("777").content, "all/absent.h": ""}
    assert why.changed_reads(seen, partial(observe, new)) == ["all/file777.h changed"]
    assert reader.bytes_read < 60_000
    assert new.encode() == after.encode()


def test_a_small_tree_is_one_blob_and_so_is_its_snapshot(blobs):
    tree = flat_folder(pages.SMALL_TREE)
    assert {blobs.put_tree(tree)} == blobs.listing().keys()
    snapshot(blobs, tree, {"all/file1.h": None})
    assert len(blobs.listing()) == 2


def test_a_large_flat_tree_of_the_first_release_is_read_and_changed(blobs):
    tree = flat_folder(1000)
    old = blobs.tree(blobs.put(tree.encode()).digest)
    assert old == tree
    assert why.changed_files(old, snapshot(blobs, old, {"new": file("")})) == ["new is new"]


@pytest.mark.parametrize("seed", range(4))
def test_random_changes_give_the_pages_that_writing_the_whole_gives(blobs, seed, monkeypatch):
    # Tiny pages, so that a few hundred paths make many levels.
    for name, value in {"SMALL_TREE": 0, "_PAGE_ENTRIES": 3, "_PAGE_CHILDREN": 2}.items():
        monkeypatch.setattr(pages, name, value)
    dice, model, tree = random.Random(seed), Tree(), Tree()
    names = [f"{folder}/{n}" for folder in ("a", "a.b", "a0/é", "z") for n in range(60)]
    kinds = [None, None, file("1"), file("2"), Entry("folder"), Entry("link", "../z/1")]
    for _ in range(60):
        changes = {p: dice.choice(kinds) for p in dice.sample(names, dice.choice([1, 3, 90]))}
        if dice.random() < 0.2:
            changes = dict.fromkeys(sorted(names)[dice.randrange(200) :][: dice.randrange(240)])
        expected = Tree({path: entry for path, entry in {**model, **changes}.items() if entry})
        changed = snapshot(BlobStore(blobs.root), tree, changes)
        assert changed.digest == pages.snapshot_of(Tree(), expected)[1]
        assert changed.has_links == expected.has_links
        looked_at = ["a", "a0", "a0/é", "b", "zz", *dice.sample(names, 20)]
        observed = {path: observe(expected, path) for path in looked_at}
        assert why.changed_reads(observed, partial(observe, changed)) == []
        assert why.changed_reads(observed, partial(observe, part_seen(changed, looked_at))) == []
        assert why.changed_files(tree, changed) == why.changed_files(model, expected)
        assert list(changed.items()) == list(expected.items())
        model, tree = expected, changed


def test_a_pointer_to_another_tree_is_damage_and_storing_the_tree_mends_it(blobs):
    ours, other = flat_folder(300), flat_folder(301)
    name, others = (blobs.put_tree(tree) + pages.POINTER for tree in (ours, other))
    blobs.path(others).replace(blobs.path(name))
    assert blobs.check(blobs.listing()) == {name}
    with pytest.raises(BlobLostError):
        blobs.tree(ours.digest)
    assert blobs.tree(blobs.put_tree(ours)) == ours


def test_a_source_that_lacks_a_page_is_refused_and_so_is_a_snapshot(blobs):
    tree = Tree({f"{number}": Entry("file", *blobs.put(b"")) for number in range(300)})
    paged = stored_tree(blobs, blobs.put_tree(tree))
    with pytest.raises(RefusedError, match="No sources"):
        stored_tree(blobs, snapshot(blobs, paged, {}).digest)
    blobs.remove(paged.pages[-1:], time.time() + 1)
    for store in (blobs, BlobStore(blobs.root)):
        with pytest.raises(RefusedError) as refusal:
            stored_tree(store, tree.digest)
        assert refusal.value.code == "unknown-source"


@pytest.mark.parametrize("count", [3, 600])
def test_a_snapshot_keeps_its_pages_and_a_source_its_files_too(blobs, count):
    tree = Tree({f"{n}": Entry("file", *blobs.put(b"%d" % n)) for n in range(count)})
    source = blobs.tree(blobs.put_tree(tree))
    taken = snapshot(blobs, source, {"made": Entry("file", *blobs.put(b"made"))})
    marks = Marks(blobs, blobs.listing())
    marks.follow([taken.digest])
    assert marks.kept == set(taken.pages)
    marks.follow([source.digest])
    assert marks.kept == set(taken.pages) | blobs.parts_of_tree(source.digest)
