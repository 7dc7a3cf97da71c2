"""A farm's servers, from conda-forge by lock: on loopback only, and with keys of their own."""

import json
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psycopg
import pytest
import redis
from support.service import eventually

from cukiln.conda.install import install_lock
from cukiln.conda.tools import find_tool
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings

HOST = "127.0.0.1"
_NOBODY = 65534


def installed(name, inside=None):
    settings = Settings()
    if inside:
        (settings.cache / "packages").mkdir(parents=True, exist_ok=True)
        (inside / "packages").symlink_to(settings.cache / "packages")
    return install_lock(
        Lock.model_validate_json(Path(__file__).with_name(f"{name}.json").read_bytes()),
        inside or settings.cache,
        mirror=settings.conda_mirror,
        target_prefix=None,
        progress=lambda done, total: None,
    )


def free_ports(count):
    """Below the ports that clients are given, so that a stopped server can have its own back."""
    ports = []
    with ExitStack() as held:
        while len(ports) < count:
            port = 20000 + secrets.randbelow(12000)
            with suppress(OSError):
                held.enter_context(socket.socket()).bind((HOST, port))
                ports.append(port)
    return ports


class Server:
    """A process that a test may stop and start again on the same data."""

    ending = signal.SIGKILL

    def __init__(self, folder, command, **options):
        self.folder, self._command = folder, list(map(str, command))
        self._options = {"cwd": folder, "env": {"HOME": str(folder), "TZ": "UTC"}} | options
        self.process, self.turn = None, threading.Lock()

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as file:
            self.process = subprocess.Popen(
                self._command, stdout=file, stderr=file, **self._options
            )

        def answers():
            assert self.process.poll() is None, log.read_text()[-3000:]
            with suppress(psycopg.OperationalError, httpx.HTTPError, redis.RedisError):
                return self.answers()

        eventually(answers)

    def stop(self):
        if self.process:
            self.process.send_signal(self.ending)
            self.process.wait()


class Postgres(Server):
    # An immediate shutdown: the next start recovers as from a crash.
    ending = signal.SIGQUIT

    def __init__(self, folder):
        # It runs only as an ordinary user, who could not enter root's cache.
        prefix, user = installed("postgresql", folder if os.getuid() == 0 else None), {}
        (self.port,), self._password = free_ports(1), secrets.token_hex(16)
        (folder / "password").write_text(self._password)
        if os.getuid() == 0:
            user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, _NOBODY, _NOBODY)
        self.bin, data = prefix / "bin", folder / "data"
        command = [self.bin / "postgres", "-D", data, "-h", HOST, "-p", self.port, "-k", ""]
        super().__init__(folder, [*command, "-F", "-N", 200], **user)
        create = [self.bin / "initdb", "-D", data, "-U", "cukiln", "--pwfile", "password"]
        create += ["-A", "scram-sha-256", "--locale", "C", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **self._options)

    def url(self, name):
        address = f"cukiln:{self._password}@{HOST}:{self.port}"
        return f"postgresql://{address}/{name}?sslmode=disable&gssencmode=disable"

    def answers(self):
        with psycopg.connect(self.url("postgres")):
            return True

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Seaweed(Server):
    BUCKET = "cukiln"

    def __init__(self, folder):
        self.key, self.secret = "tests", secrets.token_hex(16)
        keys = [{"accessKey": self.key, "secretKey": self.secret}]
        identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [
            f"{part}.port{kind}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        self._ports = free_ports(len(names))
        options = dict(zip(names, self._ports, strict=True))
        self.port = options["s3.port"]
        self.endpoint = f"http://{HOST}:{self.port}"
        self._filer = f"http://{HOST}:{options['filer.port']}"
        options |= {"ip": HOST, "ip.bind": HOST, "dir": folder, "master.telemetry": "false"}
        options |= {"s3": "true", "s3.config": "s3.json", "s3.ip.bind": HOST, "s3.port.iceberg": 0}
        options |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
        options |= {"master.peers": "none", "master.volumeSizeLimitMB": 512, "volume.max": 64}
        options |= {"volume.minFreeSpace": "16MiB"}
        flags = [f"-{name}={value}" for name, value in options.items()]
        super().__init__(folder, [installed("seaweedfs") / "bin/weed", "server", *flags])

    def answers(self):
        with httpx.Client(trust_env=False, timeout=30) as client:
            client.get(self.endpoint)
            first = f"{self._filer}/buckets/{self.BUCKET}/ready"
            # Large enough to need a volume, which is the last thing to be ready.
            return client.put(first, content=os.urandom(1 << 16)).is_success

    def stop(self):
        super().stop()
        for port in self._ports:
            for left in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                left.unlink()

    def new_store(self, endpoint=None):
        place = f"{self.key}:{self.secret}@{self.BUCKET}/{secrets.token_hex(4)}"
        return f"s3://{place}?endpoint={endpoint or self.endpoint}"


class Redis(Server):
    def __init__(self, folder):
        (port,), password = free_ports(1), secrets.token_hex(16)
        self.port = port
        self.url = f"redis://:{password}@{HOST}:{port}/0"
        self.client = redis.Redis.from_url(self.url)
        command = [find_tool("redis-server", Settings()), "--bind", HOST, "--port", port]
        super().__init__(folder, [*command, "--save", "", "--requirepass", password])

    def answers(self):
        return self.client.ping()


@contextmanager
def serving(kind):
    with tempfile.TemporaryDirectory(prefix="cukiln-test-") as folder:
        server = kind(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with serving(Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def seaweed():
    with serving(Seaweed) as server:
        yield server


@pytest.fixture(scope="session", params=["sqlite", pytest.param("pg", marks=pytest.mark.system)])
def new_database(request):
    """Runs a test on both databases. Each call gives the settings for an empty one."""
    if request.param == "sqlite":
        return dict
    server = request.getfixturevalue("postgres")
    return lambda: {"database_url": server.new_database()}


@pytest.fixture(scope="module", params=["files", pytest.param("farm", marks=pytest.mark.system)])
def collectable(request, tmp_path_factory):
    """The settings of a service whose new blobs may be collected at once: local, then a farm's."""
    chosen = {"home": tmp_path_factory.mktemp("home"), "gc_grace_seconds": 0}
    if request.param == "farm":
        chosen["database_url"] = request.getfixturevalue("postgres").new_database()
        chosen["store_url"] = request.getfixturevalue("seaweed").new_store()
    return chosen | {"keep_packages": False}


@pytest.fixture
def redis_server():
    with serving(Redis) as server:
        yield server


def pytest_addoption(parser):
    parser.addoption(
        "--farm", action="store_true", help="run the shared service on PostgreSQL and S3"
    )


@pytest.fixture(scope="session")
def backends(request):
    """The shared service's settings."""
    if not request.config.getoption("farm"):
        return {}
    return {
        "database_url": request.getfixturevalue("postgres").new_database(),
        "store_url": request.getfixturevalue("seaweed").new_store(),
    }
