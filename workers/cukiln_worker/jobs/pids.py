"""A sandbox numbers its processes from one, which would hide a pid that leaks into an output."""

from cukiln_worker.executors.base import Command, Session

_FEWEST, _SPREAD = 3, 29


def shift_pids(session: Session, run: int) -> None:
    """Uses up some pids, so that what runs next has others than it had in an earlier run."""
    session.run(Command(["/bin/sh", "-c", "(:);" * (_FEWEST + run % _SPREAD)]), lambda output: None)
