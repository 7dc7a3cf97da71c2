from cukiln.core.actions.action import Action
from cukiln.core.actions.why import changed_command


def action(*argv, **fields):
    return Action(kind="driver", toolchain="t", tree="t", argv=argv, outputs=(), **fields)


def test_of_a_script_only_the_words_that_differ_are_named():
    script = "make -j all; " * 100 + "make 'ARCH={0}' && make install ARCH={0}"
    before, now = (action("sh", "-c", script.format(arch)) for arch in (80, 90))
    assert changed_command(before, now) == ["ARCH=90 was added", "ARCH=80 was dropped"]


def test_a_long_word_is_cut_short():
    [reason] = changed_command(action("make"), action("make", environment={"LIST": "x" * 2000}))
    assert reason == f"LIST={'x' * 95}… was added"
