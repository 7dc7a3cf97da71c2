from functools import partial

import pytest

from cukiln.core.actions.reads import observe, observe_all
from cukiln.core.actions.why import changed_reads
from cukiln.core.sources.tree import Entry, Tree
from cukiln_worker.compile.nvcc.dryrun import NotUnderstoodError, parse_dryrun

ONE, TWO = (Entry("file", digit * 64, 1) for digit in "12")
TREE = Tree({"a/x.h": ONE, "b/c/y.h": ONE, "b/x.h": ONE, "link": Entry("link", "b/c")})
TREE = TREE.overlaid(
    {"cuda": Entry("link", "/usr/local/cuda"), "back": Entry("link", "/usr/../src")}
)


@pytest.mark.parametrize(
    ("looked_at", "change"),
    [
        ("/src/./a/x.h", {"a/x.h": TWO}),
        ("/src/absent.h", {"absent.h": ONE}),
        ("/src/gone/../a/x.h", {"gone": Entry("folder")}),
        ("/src/link/../x.h", {"b/x.h": TWO}),
        ("/src/link/../x.h", {"link": Entry("link", "a")}),
        ("/src/../src/a/x.h", {"a/x.h": TWO}),
        ("/src/cuda/include/x.h", {"cuda": Entry("link", "/usr")}),
        ("/src/cuda/include/crt/../x.h", {"cuda": Entry("link", "b")}),
    ],
)
def test_a_change_shows_however_the_path_was_spelt(looked_at, change):
    seen = observe_all(TREE, [looked_at, "/tmp/x.ii", "/opt/toolchain/bin/../x.h"])
    assert changed_reads(seen, partial(observe, TREE.overlaid({"other.h": ONE}))) == []
    assert changed_reads(seen, partial(observe, TREE.overlaid(change)))


@pytest.mark.parametrize(
    "path",
    [
        "",
        "/usr/local/cuda/include/../../../../src/a/x.h",
        "/src/back/a/x.h",
        "/src/cuda/../../../src/a",
    ],
)
def test_a_path_that_cannot_be_followed_gives_no_key(path):
    assert observe_all(TREE, [path]) is None


@pytest.mark.parametrize("step", ["tileiras k.ptx", "ptxas k.ptx; id", 'ptxas "$(id)"', "gcc k.o"])
def test_an_unknown_step_is_not_replayed(step):
    known = '#$ CICC_PATH=/x\n#$ "$CICC_PATH/cicc" k.ii\n'
    assert parse_dryrun(known).phases[0].argv == ["/x/cicc", "k.ii"]
    with pytest.raises(NotUnderstoodError):
        parse_dryrun(f"{known}#$ {step}\n")
