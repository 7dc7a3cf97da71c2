import pytest

from cukiln.core.digest import digest_of
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.sources.twins import MOST_PARTED, Twins, directives_in, parting

CONFIG = '#pragma once\n#include "tuning.h"\n'
PAIR = {"a/config.h": CONFIG, "b/config.h": CONFIG}
CYCLE = '#pragma once\n#include "config.h"\n#include "../shared.h"\n'


def tree_of(files):
    """A text that starts with `->` is a link."""
    texts = {digest_of(text.encode()): text.encode() for text in files.values()}
    entries = {
        path: Entry("link", text[2:])
        if text.startswith("->")
        else Entry("file", digest_of(text.encode()), len(text))
        for path, text in files.items()
    }
    return Tree(entries), lambda digest: directives_in(texts[digest])


def tuned(**texts):
    return {f"{folder}/tuning.h": text for folder, text in texts.items()}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (PAIR | tuned(a="1", b="2"), {"b/config.h": 1}),
        (PAIR | tuned(a="1"), {"b/config.h": 1}),
        (PAIR | tuned(a="1", b="1"), {}),
        (PAIR, {}),
        (PAIR | {"c/config.h": CONFIG} | tuned(a="1", b="2", c="1"), {"b/config.h": 1}),
        (PAIR | tuned(a=CYCLE, b=CYCLE) | {"shared.h": ""}, {}),
        (
            PAIR | tuned(a='#include "d/x"', b='#include "d/x"') | {"a/d/x": "1", "b/d/x": "2"},
            {"b/config.h": 1},
        ),
        (PAIR | tuned(a="1", b="->../a/tuning.h"), {}),
        ({"a/config.h": CONFIG, "b/config.h": "->../a/config.h"} | tuned(a="1", b="2"), {}),
        (dict.fromkeys(PAIR, '#include "tuning.h"') | tuned(a="1", b="2"), {}),
        (dict.fromkeys(PAIR, "#pragma once\n#include <tuning.h>") | tuned(a="1", b="2"), {}),
        (
            dict.fromkeys(PAIR, '_Pragma("once")\n#if __has_include("tuning.h")') | tuned(b=""),
            {"b/config.h": 1},
        ),
    ],
)
def test_only_twins_that_include_different_things_are_parted(files, expected):
    assert parting(*tree_of(files)) == expected


def test_a_computed_include_is_not_parted_but_may_differ():
    tree, scan = tree_of(dict.fromkeys(PAIR, "#pragma once\n#include TUNING\n"))
    assert parting(tree, scan) == {}
    assert Twins(tree, tree, scan).unlike(or_unknown=True) == [{"a/config.h": 0, "b/config.h": 1}]


@pytest.mark.parametrize(
    ("count", "parted"), [(MOST_PARTED + 1, MOST_PARTED), (MOST_PARTED + 2, 0)]
)
def test_a_group_is_parted_whole_or_not_at_all(count, parted):
    files = {f"{n}/config.h": CONFIG for n in range(count)}
    files |= {f"{n}/tuning.h": str(n) for n in range(count)}
    assert len(set(parting(*tree_of(files)).values())) == parted
