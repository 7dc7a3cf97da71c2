"""`make test-compose`: the real compose.yaml with two workers, on the stand-in images.

pytest collects this only when it is named, since it takes minutes and needs a bridge network.
"""

import json
import os
import secrets
import subprocess
from pathlib import Path

import pytest
from support.backends import free_ports, installed
from support.service import TOKEN, TOOLCHAIN, RunningService, eventually

from cukiln.catalog import toolchains
from cukiln.conda.download import archive_path
from cukiln.settings import Settings

REQUEST = {
    "files": {
        f"k{n}.cu": f"__global__ void scale{n}(float* x) {{ x[threadIdx.x] *= {n}.5f; }}\n"
        for n in range(6)
    },
    "archs": ["80", "90a"],
    "recipe": {"kernels": {"k": {"sources": ["*.cu"], "outputs": ["cubin", "archive"]}}},
}


@pytest.fixture
def compose(tmp_path):
    engine = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    env = os.environ | {
        "COMPOSE_PROJECT_NAME": f"cukiln-test-{secrets.token_hex(4)}",
        "FARM_IMAGE": "cukiln-stand-in:farm",
        "FARM_POSTGRES_IMAGE": "cukiln-stand-in:postgres",
        "FARM_REDIS_IMAGE": "cukiln-stand-in:redis",
        "FARM_DOCKER_SOCKET": engine.removeprefix("unix://"),
        "FARM_WORK_FOLDER": str(tmp_path / "workers"),
        "FARM_LISTEN": f"127.0.0.1:{free_ports(1)[0]}",
    }
    program = installed("docker-compose") / "bin/docker-compose"

    def run(*arguments, **options):
        command, root = [program, *arguments], Path(__file__).parents[2]
        options |= {"cwd": root, "env": env, "check": True, "stdout": subprocess.PIPE}
        return subprocess.run(command, text=True, **options).stdout

    yield run
    print(run("logs", "--tail", "40"))
    run("down", "--volumes", "--timeout", "30")


def lend_packages(compose):
    """Saves the workers a download of what the local service has."""
    cache = Settings().cache
    names = [archive_path(p, cache).relative_to(cache) for p in toolchains()[TOOLCHAIN].packages]
    with subprocess.Popen(["tar", "-cC", cache, *names], stdout=subprocess.PIPE) as tar:
        compose("exec", "-T", "worker", "tar", "-xC", "/cache", stdin=tar.stdout)


def test_two_workers_give_the_local_services_hashes(service, compose):
    expected = service.hashes(service.build(**REQUEST))
    up = ("up", "--no-build", "--wait", "--scale", "worker=2")
    compose(*up)
    lend_packages(compose)
    farm = RunningService(None, f"http://{compose('port', 'api', '8750').strip()}", None, {})
    assert farm.http.get("/builds").status_code == 401, f"{TOKEN} must mean nothing here"
    secret = compose("exec", "-T", "api", "cukiln", "token", "create", "me", "--role", "admin")
    farm.http.headers["Authorization"] = f"Bearer {secret.strip()}"
    eventually(lambda: len(list(farm.items("/workers"))) == 2)

    build = farm.build(**REQUEST)
    assert len(expected) > 12
    assert farm.hashes(build) == expected
    steps = farm.steps(build).values()
    assert {step["executor"] for step in steps} == {"docker"}
    assert len({step["worker"] for step in steps}) == 2
    lines = compose("logs", "--no-log-prefix", "api", "worker").splitlines()
    assert build["id"] in {json.loads(line).get("build") for line in lines}

    compose("down")
    compose(*up)
    assert farm.hashes(build) == expected
    assert farm.read(build, min(expected))
    again = farm.build(**REQUEST)["compiles"]
    assert again["reused"] == again["total"] == 12
