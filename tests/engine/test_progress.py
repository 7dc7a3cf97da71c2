"""What a project's own build says of its progress, from a worker's reports to a user's screen."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import pytest

from cukiln import client
from cukiln.api.application import create_app
from cukiln.app.access.tokens import ensure_token
from cukiln.app.builds import views
from cukiln.app.ci.wording import commit_status
from cukiln.app.coordinator import DatabaseCoordinator
from cukiln.app.engine.advance import cancel
from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.stage import Change, Stage
from cukiln.app.submission import submit
from cukiln.cli import progress, summary
from cukiln.core.actions.action import HostCompiles, Result
from cukiln.core.drivers.record import RECORD, DriverRecord
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.request import BuildRequest
from cukiln.core.sources.tree import Entry
from cukiln.core.states import Reuse, Role, StepRole
from cukiln.processes.observed import Observed
from cukiln.processes.traffic import Traffic
from cukiln.protocol.messages import Claimant, Outlook, Progress, Worker
from cukiln.web.front import WithDashboard

NONE = (0, 0, 0)


class OwnBuilds:
    def __init__(self, engine):
        self.engine, self.service = engine, engine.service
        now = datetime.now(UTC)
        engine.worker.announce(
            Worker(name="worker", executor="none", jobs=2, memory_bytes=1, seen_at=now)
        )

    def submit(self, **request):
        source = {"files": {"Makefile": "all:"}}
        asked = BuildRequest(source=source, recipe={"make": {"artifacts": ["k"]}}, **request)
        return views.find_build(self.service, submit.submit(self.service, asked, None)).seq

    def claim(self):
        return self.engine.worker.claim(Claimant("worker", "none", "driver"))

    def report(self, lease, host=NONE, **outlook):
        told = Outlook(host_compiles=counts(*host), **outlook)
        self.engine.worker.report(lease, Progress(outlook=told))

    def finish(self, lease, host, exit_status=0):
        record = DriverRecord(compiles=[], macros=[], archs=[]).model_dump_json()
        outputs = {RECORD: Entry("file", *self.service.blobs.put(record.encode()))}
        result = Result(exit_status=exit_status, outputs=outputs, host_compiles=counts(*host))
        self.engine.worker.finish(lease, result)

    def compile_one_of_two(self, lease):
        call = lease.action.changed(kind="compile", lane="compile", outputs=())
        calls = {name: call.changed(argv=("nvcc", name)) for name in ("a.cu", "b.cu")}
        self.engine.worker.children(lease).add(
            [
                Step(name=name, variant="", action=action, source=name, archs=("sm_80",))
                for name, action in calls.items()
            ]
        )
        self.engine.finish(self.engine.claim())

    def get(self, seq):
        document = views.show_build(self.service, seq, "")
        return client.Build.parse(document.model_dump(mode="json"))

    def host(self, seq):
        return tuple(self.get(seq).host_compiles.raw.values())


def counts(total, done, reused):
    return HostCompiles(total=total, done=done, reused=reused)


@pytest.fixture
def own(engine):
    return OwnBuilds(engine)


@pytest.fixture
def page(engine):
    service = engine.service
    ensure_token(service, "test", "secret", Role.VIEWER)
    app = Observed(WithDashboard(create_app(service)), service, Traffic(service))
    pages = httpx.AsyncClient(
        transport=httpx.ASGITransport(app),
        base_url="http://localhost",
        headers={"Authorization": "Bearer secret"},
    )
    # On a thread of its own, since the browser tests leave an event loop running on this one.
    with ThreadPoolExecutor(1) as thread:
        yield (
            lambda path: (
                thread.submit(asyncio.run, pages.get(path)).result().raise_for_status().text
            )
        )


def test_the_total_and_the_time_left_come_only_from_the_driver(own, page):
    seq, lease = own.submit(), own.claim()
    own.compile_one_of_two(lease)
    own.report(lease, (32, 30, 25))
    build, plain = own.get(seq), "1 CUDA and 30 host compiles done, 25 reused"
    assert (build.compiles.total, build.seconds_left, build.tool_count) == (2, None, None)
    assert progress.stage_of(build) == ("Building", 0, 0, plain)
    assert f"is running: {plain} (" in summary.outcome(build)
    paths = ("/", f"/builds/{build.id}")
    for text in map(page, paths):
        assert "so far" in text and not re.search(r"<progress|\bof 2\b|1/2", text)

    own.report(lease, (32, 30, 25), done=40, total=200, seconds_left=290)
    detail = f"40/200, {plain}, about 4 min 50 s left"
    assert progress.stage_of(own.get(seq)) == ("Building", 40, 200, detail)
    for text in map(page, paths):
        assert re.findall(r'<progress value="(\d+)" max="(\d+)"', text) == [("40", "200")]

    own.engine.worker.give_back(lease, None)
    build = own.get(seq)
    assert (own.host(seq), build.seconds_left, build.tool_count) == (NONE, None, None)


def test_variants_add_up_once_each_has_reported(own):
    seq = own.submit(flags={"WIDE": [True, False]})
    first = own.claim()
    own.report(first, (5, 4, 1), done=10, total=20, seconds_left=60)
    build = own.get(seq)
    assert (own.host(seq), build.seconds_left, build.tool_count) == ((5, 4, 1), None, None)

    own.report(own.claim(), (2, 2, 0), done=10, total=100, is_per_cent=True, seconds_left=100)
    build = own.get(seq)
    assert (own.host(seq), build.seconds_left) == ((7, 6, 1), 160)
    assert build.tool_count == client.ToolCount(30, 100, True)

    own.finish(first, (9, 9, 1))
    assert own.host(seq) == (11, 11, 1)
    assert progress.stage_of(own.get(seq)).detail == (
        "55%, 11 host compiles done, 1 reused, about 1 min 40 s left"
    )

    cancel(own.service, seq)
    assert (own.host(seq), own.get(seq).tool_count) == ((11, 11, 1), None)


def test_a_shared_driver_keeps_its_counts_and_a_cached_one_reuses_all(own, page):
    first, sharing = own.submit(), own.submit()
    own.finish(own.claim(), (30, 30, 25))
    assert [own.host(seq) for seq in (first, sharing)] == [(30, 30, 25)] * 2
    assert own.host(own.submit()) == (30, 30, 30)

    build = own.get(first)
    assert ": 30/30 host compiles, 25 reused (" in summary.outcome(build)
    assert "30<small>of 30, 25 reused" in page(f"/builds/{build.id}")
    _, said = commit_status(own.service, views.show_build(own.service, first, ""))
    assert said.endswith("; host: 5 compiled, 25 from the cache")

    of_older_service = {
        k: v for k, v in build.raw.items() if k not in ("host_compiles", "tool_count")
    }
    assert "host" not in summary.outcome(client.Build.parse(of_older_service))


class StartsAgain(Stage):
    def explain(self, build, failed):
        return Change(restart_keeping=[StepRole.SOURCE])


def test_a_failed_driver_is_counted_unless_the_build_starts_again(own):
    failed = own.submit()
    own.finish(own.claim(), (4, 3, 1), exit_status=2)
    assert (own.get(failed).status, own.host(failed)) == ("failed", (4, 3, 1))

    restarted, own.engine.worker = own.submit(), DatabaseCoordinator(own.service, [StartsAgain()])
    own.finish(own.claim(), (4, 3, 1), exit_status=2)
    assert own.host(restarted) == NONE


class Adopts(Stage):
    """A child from a cache, and one that its driver ran."""

    def next_steps(self, build):
        if build.steps_with(StepRole.BUILD):
            return None
        driver = build.steps_with(StepRole.DRIVER)[0].step
        action = driver.action.changed(kind="link")
        hit, ran = (Step(name=name, variant="", action=action).under(driver) for name in "ab")
        result = Result(exit_status=0, seconds=42, plain="it has a plugin")
        outcomes = [Outcome(hit, result, Reuse.ACTION), Outcome(ran, result)]
        outcomes[1].row["why"] = "b.h changed"
        return Change(Plan({hit.name: hit, ran.name: ran}), outcomes)


def test_a_step_that_its_driver_ran_shows_why_and_for_how_long(own, page):
    seq, own.engine.worker = own.submit(), DatabaseCoordinator(own.service, [Adopts()])
    own.finish(own.claim(), NONE)
    build = own.get(seq)
    assert build.plain_steps == 0
    ran = [step.name for _, step in views.steps_run_since(own.service, seq, 0)]
    assert ran == ["default/make", "default/make@b"]
    for path in ("steps", "step?name=default/make@b"):
        text = page(f"/builds/{build.id}/{path}")
        assert text.count("b.h changed") == text.count("42 s") == 1
        assert "nvcc" not in text and "None" not in text
