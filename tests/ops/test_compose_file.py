import json
import os
import subprocess
from pathlib import Path

import pytest
from support.backends import installed

pytestmark = pytest.mark.system
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def services():
    """As Compose itself reads the file, with nothing set."""
    command = [installed("docker-compose") / "bin/docker-compose", "--env-file", os.devnull]
    command += ["--profile", "gpu", "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_what_stays_up_is_watched(services):
    assert (ROOT / services["secrets"]["build"]["dockerfile"]).is_file()
    for name in services.keys() - {"secrets"}:
        assert services[name]["healthcheck"]["test"]
        assert services[name]["restart"] == "unless-stopped"


def test_only_the_api_has_a_port_and_only_workers_the_engine(services):
    ports = {name: each["ports"] for name, each in services.items() if "ports" in each}
    assert {name: [port["host_ip"] for port in ports[name]] for name in ports} == {
        "api": ["127.0.0.1"]
    }
    binds = {
        name: {v["target"]: v["source"] for v in each["volumes"] if v["type"] == "bind"}
        for name, each in services.items()
    }
    assert {name for name in binds if binds[name]} == {"worker", "gpu-worker"}
    home = services["worker"]["environment"]["CUKILN_HOME"]
    assert binds["worker"][home] == home
    assert not {"hostname", "container_name"} & services["worker"].keys()


def test_the_database_lies_on_its_volume_whatever_the_image(services):
    postgres = services["postgres"]
    mounts = {volume["source"]: volume["target"] for volume in postgres["volumes"]}
    assert postgres["environment"]["PGDATA"] == mounts["database"]
