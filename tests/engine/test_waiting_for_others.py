"""One build's slow work costs no other build its time, and no worker its run."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from engine.books import Engine
from support.service import TOOLCHAIN, eventually, kernel, running_service

from cukiln import catalog
from cukiln.app.coordinator import DatabaseCoordinator
from cukiln.app.engine.advance import cancel
from cukiln.app.engine.locking import editing, revise_active_builds
from cukiln.app.engine.stage import Conclusion, Stage
from cukiln.core.problems import Problem
from cukiln.store.tables.builds import builds, runs


@contextmanager
def slow_writer(engine, seq):
    """It holds the build and its runs, and on SQLite the whole database."""
    with engine.database.write() as connection, editing(connection, seq):
        connection.execute(runs.update().where(runs.c.state == "leased").values(activity=None))
        yield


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


def test_a_lease_is_renewed_while_a_writer_holds_its_build(engine):
    seq, lease = engine.submit("held"), engine.claim()
    with ThreadPoolExecutor() as pool, slow_writer(engine, seq):
        assert pool.submit(engine.worker.renew, [lease]).result(8) == set()


@pytest.mark.system
def test_on_postgresql_a_build_is_done_whole_while_a_writer_holds_another(tmp_path, postgres):
    engine = Engine(tmp_path, database_url=postgres.new_database())
    held = engine.submit("held")

    def build_another():
        seq = engine.submit("other")
        engine.drain()
        return engine.build(seq).status

    with ThreadPoolExecutor() as pool, slow_writer(engine, held):
        assert pool.submit(build_another).result(8) == "succeeded"
    assert engine.build(held).status == "queued"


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
