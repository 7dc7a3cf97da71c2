import pytest
from hypothesis import given
from hypothesis import strategies as st

from cukiln.core.problems import RefusedError
from cukiln.core.sources.tree import Entry, Tree

FILE = Entry("file", "0" * 64, 1)
PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)


@pytest.mark.parametrize(
    "entries",
    [
        {"../x": FILE},
        {"/x": FILE},
        {"a": FILE, "a/b": FILE},
        {"a": Entry("link", "/etc/passwd")},
        {"a": Entry("link", "b"), "b": Entry("link", "a")},
        {"d/up": Entry("link", ".."), "out": Entry("link", "d/up/..")},
        {"a": Entry("file", "../../secret", 1)},
    ],
)
def test_a_tree_that_is_malformed_or_leaves_its_root_is_refused(entries):
    with pytest.raises(RefusedError):
        Tree(entries).check()


@given(st.lists(PATHS))
def test_overlays_keep_a_tree_sound_and_its_encoding_whole(paths):
    tree = Tree()
    for path in paths:
        tree = tree.overlaid({path: FILE})
        tree.check()
        assert tree[path] == FILE
    assert Tree.decode(tree.encode()) == tree
    assert Tree(dict(reversed(list(tree.items())))).digest == tree.digest
