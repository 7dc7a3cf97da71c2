"""A pull request gets its comment however early its build ends."""

from support.service import TOOLCHAIN

from cukiln.app.builds import views
from cukiln.app.ci import wording
from cukiln.app.engine.advance import cancel
from cukiln.app.submission import submit
from cukiln.core.ci.events import Event
from cukiln.core.request import BuildRequest

PULL = Event(kind="pull", name="1", commit="0" * 40, source_branch="fix", target_branch="main")
MATRIX = BuildRequest(
    source={"files": {"k.cu": ""}}, archs=["80"], toolchain=f"cuda-12.4,{TOOLCHAIN}"
)


def comment_after_cancelling(engine, seq):
    cancel(engine.service, seq)
    build = views.show_build(engine.service, seq, "")
    return build, wording.comment(engine.service, engine.build(seq), build, PULL, "p")


def test_a_matrix_that_ends_before_it_starts_its_builds_gets_a_comment(engine):
    new = submit.planned(engine.service, submit.resolved(engine.service, MATRIX))
    with engine.database.write() as connection:
        seq = new.insert(connection, {})
    build, comment = comment_after_cancelling(engine, seq)
    assert build.builds == []
    assert comment.splitlines()[0].endswith("was cancelled")


def test_the_builds_of_a_cancelled_matrix_are_called_cancelled_before_they_stop(engine):
    seq = views.find_build(engine.service, submit.submit(engine.service, MATRIX, None)).seq
    build, comment = comment_after_cancelling(engine, seq)
    assert [each.status.is_final for each in build.builds] == [False, False]
    assert comment.count("was cancelled") == 3
