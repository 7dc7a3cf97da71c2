"""The engine with no process around it: a test makes a worker's calls, and audits the books."""

from collections import Counter

from sqlalchemy import select

from cukiln.app.coordinator import DatabaseCoordinator
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.actions.action import Result
from cukiln.core.request import BuildRequest
from cukiln.core.sources.tree import Entry
from cukiln.core.states import ACTIVE, OPEN_STEPS
from cukiln.protocol.messages import Claimant
from cukiln.settings import Settings
from cukiln.store.tables.builds import artifacts, builds, cells, runs, steps

LEASE_SECONDS = 1000
RECIPE = {"kernels": {"k": {"sources": ["*.cu"], "outputs": ["cubin", "archive"]}}}


class Engine:
    def __init__(self, home, **settings):
        self.service = Service.open(Settings(home=home, lease_seconds=LEASE_SECONDS, **settings))
        self.database, self.worker = self.service.database, DatabaseCoordinator(self.service)

    def submit(self, project, **request):
        """Two sources: four compiles, and an archive that waits for two. Returns its number."""
        source = {"files": {f"{name}.cu": f"// {project}" for name in "ab"}}
        asked = BuildRequest(source=source, recipe=RECIPE, archs=["80"], **request)
        build_id = submit.submit(self.service, asked, None)
        return self.rows(builds, builds.c.id == build_id)[0].seq

    def claim(self):
        return self.worker.claim(Claimant("worker", "none", "compile"))

    def finish(self, lease):
        made = Entry("file", *self.service.blobs.put(lease.action.key.encode()))
        outputs = dict.fromkeys(lease.action.outputs, made)
        self.worker.finish(lease, Result(exit_status=0, outputs=outputs))

    def drain(self):
        while lease := self.claim():
            self.finish(lease)

    def rows(self, table, *where):
        with self.database.read() as connection:
            return connection.execute(
                select(table).where(*where).order_by(*table.primary_key)
            ).all()

    def build(self, seq):
        return self.rows(builds, builds.c.seq == seq)[0]

    def audit(self, seqs):
        """What must hold whenever no transaction is open."""
        live = {run.id: run for run in self.rows(runs, runs.c.state.in_(("ready", "leased")))}
        every, counted = (self.rows(table, table.c.build.in_(seqs)) for table in (steps, cells))
        made = Counter(row.build for row in self.rows(artifacts, artifacts.c.build.in_(seqs)))
        on_a_run = [step for step in every if step.state in ("queued", "running")]
        assert {step.run for step in on_a_run} == live.keys(), "a run is live while it is wanted"
        for step in on_a_run:
            is_leased = live[step.run].state == "leased"
            assert is_leased == (step.state == "running") == bool(live[step.run].attempt_token)
        for build in self.rows(builds, builds.c.seq.in_(seqs)):
            own = [step for step in every if step.build == build.seq]
            ended = [step for step in own if step.state not in OPEN_STEPS]
            assert sorted(step.settled for step in ended) == list(range(1, build.steps_settled + 1))
            assert build.steps_total == len(own) == 5
            done = [cell for cell in counted if cell.build == build.seq and cell.pending == 0]
            assert (build.compiles_total, build.compiles_done) == (2, len(done))
            assert build.compiles_reused == sum(not cell.compiled for cell in done)
            assert (build.status in ACTIVE) == (build.finished_at is None)
            if build.status in ACTIVE:
                assert build.dirty or any(step in on_a_run for step in own), "it is stuck"
            else:
                assert len(ended) == len(own)
            if build.status == "succeeded":
                assert {step.state for step in own} == {"succeeded"}
                assert made[build.seq] == 3
