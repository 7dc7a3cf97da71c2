"""One build's slow work costs no other build its time, and no worker its run."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from engine.books import Engine
from support.service import TOOLCHAIN, eventually, kernel, running_service

from cukiln import catalog
from cukiln.app.coordinator import DatabaseCoordinator
from cukiln.app.engine.advance import cancel
from cukiln.app.engine.dispatch import Dispatch
from cukiln.app.engine.locking import editing, revise_active_builds
from cukiln.app.engine.stage import Conclusion, Stage
from cukiln.app.submission import submit
from cukiln.core.problems import Problem
from cukiln.core.request import BuildRequest
from cukiln.protocol.messages import Claimant
from cukiln.store.tables.builds import builds, runs, steps


@contextmanager
def slow_writer(engine, *seqs):
    """It holds the builds and their runs, and on SQLite the whole database."""
    with engine.database.write() as connection, editing(connection, *seqs):
        connection.execute(runs.update().where(runs.c.state == "leased").values(activity=None))
        yield


@pytest.mark.system
def test_a_write_that_outlasts_the_lease_costs_a_worker_nothing(tmp_path, new_database):
    database = new_database()
    waiting = {"run": ["sh", "-c", "echo started; sleep 7; touch made"], "outputs": ["made"]}
    with running_service(tmp_path, lease_seconds=3, **database) as service:
        build = service.submit({"k.cu": kernel()}, recipe={"generate": {"g": waiting}})
        eventually(lambda: "\nstarted" in service.log(build))
        engine = Engine(tmp_path, **database)
        with slow_writer(engine, engine.rows(builds)[0].seq):
            time.sleep(6)
        assert service.finish(build)["status"] == "succeeded"
    assert {run.attempts for run in engine.rows(runs)} == {1}


def test_a_lease_is_renewed_while_others_hold_its_build_and_the_connections(engine):
    seq, lease = engine.submit("held"), engine.claim()
    with ThreadPoolExecutor() as pool, slow_writer(engine, seq), ExitStack() as readers:
        for _ in range(11):
            readers.enter_context(engine.database.read())
        assert pool.submit(engine.worker.renew, [lease]).result(8) == set()


@pytest.mark.system
def test_on_postgresql_a_build_is_done_whole_while_a_writer_holds_another(tmp_path, postgres):
    engine = Engine(tmp_path, database_url=postgres.new_database())
    held = engine.submit("held")
    waiting = [engine.claim() for _ in range(4)]
    held_too = engine.submit("held too")

    def build_another():
        seq = engine.submit("other")
        engine.drain()
        return engine.build(seq).status

    with ThreadPoolExecutor(8) as pool, slow_writer(engine, held, held_too):
        # As many as the process has connections to write with.
        pool.map(engine.finish, waiting)
        time.sleep(0.5)
        assert pool.submit(build_another).result(8) == "succeeded"
    assert (engine.build(held).compiles_done, engine.build(held_too).status) == (2, "queued")


def test_a_look_up_is_kept_but_for_the_action_that_another_build_finished_meanwhile(
    engine, monkeypatch
):
    first, sizes = engine.submit("twice"), []

    def finish_one_and_then(service, seq, request, new):
        dispatch = Dispatch(service, seq, request, new)
        sizes.append(len(new))
        if len(sizes) == 1:
            engine.finish(engine.claim())
        return dispatch

    monkeypatch.setattr("cukiln.app.engine.advance.Dispatch", finish_one_and_then)
    second = engine.submit("twice")
    assert sizes == [4, 1]
    engine.drain()
    engine.audit([first, second])
    assert len(engine.rows(runs)) == 5


def test_a_worker_passes_over_only_the_toolchains_that_it_is_installing(engine):
    def has_work(*installing):
        return engine.worker.has_work(Claimant("w", "none", "compile", installing={*installing}))

    engine.submit("waits")
    toolchain = engine.rows(steps)[0].toolchain
    assert (has_work("a", "b"), has_work("a", toolchain)) == (True, False)
    # A fetch has no toolchain.
    git = {"git": {"url": "https://forge.example/kernels.git"}}
    submit.submit(engine.service, BuildRequest(source=git), None)
    assert has_work("a", toolchain)


class Meddling(Stage):
    """While it concludes, something else happens to the build, which a lock would forbid."""

    def __init__(self, meddle):
        self.meddle, self.asked = meddle, 0

    def conclude(self, build):
        self.asked += 1
        if self.asked == 1:
            self.meddle(build)
        return Conclusion(problems=[Problem("warning", "asked", f"Answer {self.asked}.")])


@pytest.mark.parametrize(
    ("meddle", "status", "told"),
    [
        (lambda build: cancel(build.service, build.seq), "cancelled", []),
        (lambda build: revise_active_builds(build.service.database), "succeeded", ["Answer 2."]),
    ],
    ids=["cancel", "collection"],
)
def test_a_stage_holds_no_lock_and_its_stale_answer_is_dropped(engine, meddle, status, told):
    engine.worker = DatabaseCoordinator(engine.service, [Meddling(meddle)])
    seq = engine.submit("meddled")
    engine.drain()
    build = engine.build(seq)
    assert (build.status, [each["message"] for each in json.loads(build.warnings)]) == (
        status,
        told,
    )


@pytest.mark.system
def test_a_compile_runs_while_other_builds_wait_for_their_toolchain(tmp_path, service):
    service.build({"k.cu": kernel()})
    lock = catalog.toolchains()[TOOLCHAIN]
    absent = lock.packages[0].model_copy(update={"sha256": "0" * 64})
    lock = lock.model_copy(update={"packages": (*lock.packages, absent), "extras": ("fmt",)})
    files = {f"{name}.cu": kernel() for name in "abc"} | {
        "cukiln.toml": 'packages = ["fmt"]\n[kernels.k]\nsources = ["*.cu"]',
        "cukiln.lock": f'{{"toolchains": [{lock.encode().decode()}]}}',
    }
    with socket.create_server(("127.0.0.1", 0)) as silent:
        mirror = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with running_service(tmp_path, jobs=1, conda_mirror=mirror) as own:
            installing = own.submit(files)
            with silent.accept()[0]:
                assert own.submit({"k.cu": kernel()}, wait=50)["status"] == "succeeded"
                states = [step["state"] for step in own.steps(installing).values()]
                assert sorted(states) == ["queued", "queued", "running"]
                own.http.post(f"/builds/{installing['id']}/cancel")
                silent.close()
