"""An API and workers that share no disk, each on a small one of its own, for faults to strike."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psycopg
from obstore.store import S3Store
from support.backends import HOST, free_ports
from support.cable import Cable
from support.service import TOKEN, RunningService, clean_environment, eventually
from support.small_disk import small_disk

from cukiln.core.limits import MIB

# The database itself records every change of state, so that none can pass between two looks.
_WITNESS = """
CREATE TABLE witnessed (
    at float8, noun text, id text, was text, now text, worker text, action text
);
CREATE FUNCTION witness_run() RETURNS trigger AS $$ BEGIN
    INSERT INTO witnessed VALUES (extract(epoch FROM clock_timestamp()), 'run', NEW.id, OLD.state,
        NEW.state, NEW.worker, md5(NEW.action));
    RETURN NEW;
END $$ LANGUAGE plpgsql;
CREATE FUNCTION witness_build() RETURNS trigger AS $$ BEGIN
    INSERT INTO witnessed VALUES (extract(epoch FROM clock_timestamp()), 'build', NEW.id,
        OLD.status, NEW.status);
    RETURN NEW;
END $$ LANGUAGE plpgsql;
CREATE TRIGGER witness AFTER UPDATE ON runs FOR EACH ROW
    WHEN (OLD.state <> NEW.state OR OLD.finished_at IS DISTINCT FROM NEW.finished_at)
    EXECUTE FUNCTION witness_run();
CREATE TRIGGER witness AFTER UPDATE ON builds FOR EACH ROW
    WHEN (OLD.finished_at IS DISTINCT FROM NEW.finished_at
        OR (OLD.finished_at IS NOT NULL AND OLD.status <> NEW.status))
    EXECUTE FUNCTION witness_build();
"""


class Machine:
    def __init__(self, home, arguments, variables):
        self.home, self.log = home, home.with_suffix(".log")
        self._command = [sys.executable, "-m", *map(str, arguments)]
        self.variables = variables | {"CUKILN_HOME": str(home)}
        self.process, self.is_down = None, True

    def revive(self):
        if self.is_down:
            with self.log.open("ab") as log:
                self.process = subprocess.Popen(
                    self._command, env=self.variables, stdout=log, stderr=log
                )
            self.is_down = False

    def kill(self):
        self.is_down = True
        if self.process:
            self.process.kill()
            self.process.wait()

    def require_life(self):
        assert self.is_down or self.process.poll() is None, self.log.read_text()[-3000:]


class Farm:
    def __init__(self, folder, postgres, seaweed, redis, cable, lease_seconds):
        self.folder, self.postgres, self.redis, self.cable = folder, postgres, redis, cable
        self.lease_seconds, self.database_url = lease_seconds, postgres.new_database()
        store_url = seaweed.new_store(cable.url)
        self.bucket = S3Store(
            seaweed.BUCKET,
            prefix=store_url.partition("?")[0].rpartition("/")[2],
            endpoint=seaweed.endpoint,
            access_key_id=seaweed.key,
            secret_access_key=seaweed.secret,
            client_options={"allow_http": True},
        )
        variables = clean_environment() | {
            "CUKILN_DATABASE_URL": self.database_url,
            "CUKILN_STORE_URL": store_url,
            "CUKILN_BROKER_URL": redis.url,
            "CUKILN_ADMIN_TOKEN": TOKEN,
            "CUKILN_JOBS": "2",
            "CUKILN_LEASE_SECONDS": str(lease_seconds),
            "CUKILN_GC_GRACE_SECONDS": "15",
            "CUKILN_KEEP_PACKAGES": "false",
        }
        (port,) = free_ports(1)
        serve = ["cukiln", "serve", "--no-worker", "--port", port]
        self.api = Machine(folder / "api", serve, variables)
        self.workers = [Machine(folder / name, ["cukiln_worker"], variables) for name in "ab"]
        self.machines = [self.api, *self.workers]
        self.service = RunningService(self.api.home, f"http://{HOST}:{port}", None, variables)

    def sql(self, query, *values):
        with psycopg.connect(self.database_url) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def until(self, probe, seconds=180):
        """Through outages, but not through the death of a process that nobody killed."""

        def look():
            for machine in self.machines:
                machine.require_life()
            with suppress(httpx.HTTPError, psycopg.OperationalError):
                return probe()

        return eventually(look, seconds, pause=0.25)

    def name_of(self, worker):
        rows = self.sql("SELECT name FROM workers WHERE name LIKE %s", f"%-{worker.process.pid}")
        return rows[0][0] if rows else None

    def revive(self, *machines):
        for machine in machines:
            machine.revive()
        self.until(lambda: self.service.http.get("/builds", params={"limit": 1}).is_success)
        self.until(lambda: all(self.name_of(w) for w in self.workers if w in machines))


@contextmanager
def running_farm(folder, postgres, seaweed, redis, lease_seconds):
    with ExitStack() as stack:
        cable = stack.enter_context(Cable(seaweed.port))
        farm = Farm(folder, postgres, seaweed, redis, cable, lease_seconds)
        stack.enter_context(farm.service.http)
        for machine in farm.machines:
            stack.enter_context(small_disk(machine.home, 112 * MIB))
            stack.callback(machine.kill)
        farm.revive(farm.api)
        farm.sql(_WITNESS)
        farm.revive(*farm.workers)
        yield farm
