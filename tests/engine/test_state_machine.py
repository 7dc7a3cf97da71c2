"""Leases and builds under any order of calls, one at a time against a model, and then at once.

ENGINE_SEEDS=500 runs more of them.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random

from engine.books import LEASE_SECONDS
from sqlalchemy import text, update

from cukiln.app.engine.advance import cancel
from cukiln.app.engine.heartbeats import requeue_expired
from cukiln.app.engine.leases import MOST_ATTEMPTS
from cukiln.app.engine.locking import revise_active_builds
from cukiln.app.sweeper import StalledBuilds
from cukiln.core.actions.action import Result
from cukiln.core.problems import Problem
from cukiln.core.states import ACTIVE
from cukiln.protocol.messages import Lease, Progress
from cukiln.store.tables.builds import builds, runs, steps
from cukiln.store.tables.fleet import heartbeats

FAULT = Problem("error", "worker-failed", "It failed.")
SEEDS = int(os.environ.get("ENGINE_SEEDS", 10))
MOVES = {
    "submit": 3,
    "claim": 8,
    "renew": 2,
    "finish": 6,
    "fail": 0.5,
    "give_back": 3,
    "expire": 3,
    "cancel": 0.7,
}


@dataclass
class Held:
    lease: Lease
    age: float = 0
    """In leases, since the last renewal."""
    is_lost: bool = False


class Farm:
    """Each move is made on the engine, and on a model of who holds what and how builds may end."""

    def __init__(self, engine, seed, seen):
        self.engine, self.seed, self.seen = engine, seed, seen
        self.random, self.held = Random(seed), []
        self.allowed, self.endings, self.faults, self.made = {}, {}, Counter(), set()

    def wanting(self, lease):
        on_run = steps.c.run == lease.run, steps.c.state.in_(("queued", "running"))
        return {step.build for step in self.engine.rows(steps, *on_run)}

    def pick(self):
        return self.random.choice(self.held[-3:])

    def ends(self, held, call, status=None):
        """A lease is handed in once. One that is lost changes nothing."""
        before = [self.engine.rows(table) for table in (builds, runs)]
        for seq in self.wanting(held.lease) if status and not held.is_lost else ():
            self.allowed[seq] = (self.allowed[seq] | {status}) - {"succeeded"}
        call(held.lease)
        assert held.is_lost == (before == [self.engine.rows(table) for table in (builds, runs)])
        self.seen["dropped" if held.is_lost else "handed in"] += 1
        held.is_lost = True

    def after_fault(self, held):
        self.faults[held.lease.run] += not held.is_lost
        return "error" if self.faults[held.lease.run] >= MOST_ATTEMPTS else None

    def submit(self):
        project, no_cache = self.random.choice("abc"), self.random.random() < 0.2
        seq = self.engine.submit(f"{self.seed} {project}", no_cache=no_cache)
        self.allowed[seq] = {"succeeded"}

    def claim(self):
        has_work = bool(self.engine.rows(runs, runs.c.state == "ready"))
        lease = self.engine.claim()
        assert (lease is not None) == has_work
        if lease:
            assert not [h for h in self.held if h.lease.run == lease.run and not h.is_lost]
            assert not lease.reads_cache or lease.action.key not in self.made
            self.seen["shared"] += len(self.wanting(lease)) > 1
            self.held.append(Held(lease))

    def renew(self):
        held = self.pick()
        assert bool(self.engine.worker.renew([held.lease])) == held.is_lost
        held.age = 0

    def finish(self):
        held = self.pick()
        if held.lease.writes_cache and not held.is_lost:
            self.made.add(held.lease.action.key)
        self.ends(held, self.engine.finish)

    def fail(self):
        failure = Result(exit_status=1)
        self.ends(self.pick(), lambda it: self.engine.worker.finish(it, failure), "failed")

    def give_back(self):
        fault = self.random.choice([FAULT, FAULT, None])
        held = self.pick()
        status = self.after_fault(held) if fault else None
        self.ends(held, lambda lease: self.engine.worker.give_back(lease, fault), status)

    def expire(self):
        """Six tenths of a lease go by, and the sweeper comes."""
        passed = 0.6 * LEASE_SECONDS
        with self.engine.database.write() as connection:
            connection.execute(update(runs).values(lease_until=runs.c.lease_until - passed))
        with self.engine.database.heartbeats() as connection:
            connection.execute(update(heartbeats).values(until=heartbeats.c.until - passed))
        for held in self.held:
            held.age += 0.6
            if held.age > 1 and not held.is_lost:
                for seq in self.wanting(held.lease) if self.after_fault(held) else ():
                    self.allowed[seq] = (self.allowed[seq] | {"error"}) - {"succeeded"}
                held.is_lost = True
                self.seen["expired"] += 1
        requeue_expired(self.engine.service)

    def cancel(self):
        seq = self.random.choice(list(self.allowed))
        if self.engine.build(seq).status in ACTIVE:
            self.allowed[seq] = {"cancelled"}
        cancel(self.engine.service, seq)
        for held in self.held:
            held.is_lost |= not self.wanting(held.lease)

    def the_books_balance(self):
        self.engine.audit(list(self.allowed))
        leased = {run.attempt_token for run in self.engine.rows(runs, runs.c.state == "leased")}
        assert leased == {held.lease.token for held in self.held if not held.is_lost}
        for build in self.engine.rows(builds, builds.c.seq.in_(list(self.allowed))):
            if build.status not in ACTIVE:
                assert build.status in self.allowed[build.seq]
                ending = (build.status, build.finished_at)
                assert self.endings.setdefault(build.seq, ending) == ending

    def wind_up(self):
        for held in self.held:
            self.engine.worker.give_back(held.lease, None)
            held.is_lost = True
        sweep = StalledBuilds(self.engine.service)
        for settle in (self.engine.drain, sweep, sweep):
            settle()
        self.the_books_balance()
        assert self.endings.keys() == self.allowed.keys()
        self.seen.update(status for status, _ in self.endings.values())


def test_any_order_of_calls_keeps_the_books_and_ends_each_build_once(engine):
    seen = Counter()
    for seed in range(SEEDS):
        farm = Farm(engine, seed, seen)
        for move in ("submit", "claim", *farm.random.choices([*MOVES], MOVES.values(), k=50)):
            print(seed, move)
            getattr(farm, move)()
            farm.the_books_balance()
        farm.wind_up()
    for event in ("shared", "expired", "dropped", "succeeded", "failed", "cancelled"):
        assert seen[event], f"no seed had a case of: {event}"


def test_calls_that_come_at_once_lose_nothing_and_run_each_action_once(engine):
    seqs, cancelled = [], set()

    def act(seed):
        random = Random(seed)
        for turn in range(60):
            if turn % 6 == 0:
                seqs.append(engine.submit(turn))
            if random.random() < 0.05:
                cancelled.add(seq := random.choice(seqs[-6:]))
                cancel(engine.service, seq)
            if random.random() < 0.03:
                revise_active_builds(engine.database)
            if (lease := engine.claim()) and random.random() < 0.3:
                engine.worker.report(lease, Progress(log_pieces=["0" * 64]))
                engine.worker.give_back(lease, None)
            elif lease:
                engine.finish(lease)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(act, range(6)))
    engine.audit(seqs)
    engine.drain()
    engine.audit(seqs)
    assert {engine.build(seq).status for seq in set(seqs) - cancelled} == {"succeeded"}
    finished = Counter(run.action for run in engine.rows(runs, runs.c.state == "finished"))
    assert set(finished.values()) == {1}
    if not engine.database.is_sqlite:
        with engine.database.read() as connection:
            ours = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
            assert connection.scalar(text(ours)) == 0
