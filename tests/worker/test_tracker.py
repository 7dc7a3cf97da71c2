"""The time left of a driver's run, on a clock that the test moves."""

from types import SimpleNamespace

from cukiln.core.actions.action import Result
from cukiln.core.drivers.timetable import Timed, Timetable
from cukiln_worker.driver.tracker import CallTracker


def test_the_time_left_leaves_out_a_configure_that_is_over(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("cukiln_worker.driver.tracker.time", clock)

    def run(last, configure_seconds):
        tracker = CallTracker(None, last, slots=1)
        clock.now += configure_seconds
        with tracker.call("probe.o") as probe:
            # How long the rest of configure takes is not known.
            assert tracker.outlook().seconds_left is None
            probe.succeeded(Result(), Timed(seconds=20), is_reused=False)
        tracker.begin()
        with tracker.call("k.o") as call:
            left = tracker.outlook().seconds_left
            clock.now += 3
            call.succeeded(Result(), Timed(seconds=3), is_reused=False)
        clock.now += 1
        return left, tracker.timetable(is_whole=True)

    _, cold = run(Timetable(), configure_seconds=15)
    assert run(cold, configure_seconds=0)[0] == 3 + 1
