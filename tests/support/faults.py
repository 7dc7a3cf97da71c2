"""What can befall a farm. Each fault passes by itself, except that killed processes stay dead."""

import errno
import signal
import time
from contextlib import suppress

import httpx
import psycopg


def _busy_worker(farm, random):
    with suppress(psycopg.OperationalError):
        names = [name for (name,) in farm.sql("SELECT worker FROM runs WHERE state = 'leased'")]
        pids = {int(name.rpartition("-")[2]) for name in names}
        if busy := [worker for worker in farm.workers if worker.process.pid in pids]:
            return random.choice(busy)
    return random.choice(farm.workers)


def kill_worker(farm, random):
    _busy_worker(farm, random).kill()


def freeze_worker(farm, random):
    process = _busy_worker(farm, random).process
    process.send_signal(signal.SIGSTOP)
    time.sleep(farm.lease_seconds + random.uniform(1.5, 3))
    process.send_signal(signal.SIGCONT)


def kill_api(farm, random):
    farm.api.kill()


def kill_redis(farm, random):
    with farm.redis.turn:
        farm.redis.stop()
        time.sleep(random.uniform(0, 3))
        farm.redis.start()


def flush_redis(farm, random):
    with farm.redis.turn:
        farm.redis.client.flushall()


def restart_database(farm, random):
    with farm.postgres.turn:
        farm.postgres.stop()
        time.sleep(random.uniform(0, 5))
        farm.postgres.start()


def cut_store(farm, random):
    farm.cable.cut()
    time.sleep(random.uniform(1, 6))
    farm.cable.mend()


def fill_disk(farm, random):
    machine = farm.api if random.random() < 0.3 else _busy_worker(farm, random)
    assert machine.home.is_mount()
    filler, until = machine.home / f"filler-{random.random()}", time.time() + random.uniform(2, 5)
    with filler.open("wb", buffering=0) as file:
        while time.time() < until:
            try:
                file.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
                time.sleep(0.05)
    filler.unlink()


def damage_blob(farm, random):
    """One of the newest, in the bucket and in every cache."""
    newest = sorted(farm.bucket.list().collect(), key=lambda found: found["last_modified"])[-8:]
    chosen = random.choice(newest)
    garbage = random.randbytes(max(chosen["size"], 1))
    farm.bucket.put(chosen["path"], garbage)
    for machine in farm.machines:
        with suppress(OSError), (machine.home / "blob-cache" / chosen["path"]).open("r+b") as file:
            file.write(garbage)


def collect(farm, random):
    """As much as it may, beside other faults too, so that it may be cut off."""
    with suppress(httpx.TransportError):
        answer = farm.service.http.post("/store/gc", json={"keep_days": 1e-9})
        assert answer.status_code in (200, 503), answer.text


FAULTS = (
    kill_worker,
    flush_redis,
    collect,
    freeze_worker,
    kill_api,
    damage_blob,
    kill_redis,
    restart_database,
    cut_store,
    fill_disk,
)
