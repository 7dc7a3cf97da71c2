import json
import socket
import stat
from contextlib import suppress

import psutil
import pytest
from cli.commandline import BUILD, SLOW_RECIPE, Shell
from support.service import clean_environment, eventually, kernel


class Laptop(Shell):
    """A user with a home of their own and no CUKILN_URL."""

    def __init__(self, folder):
        self.home = folder / "the home"
        super().__init__(folder, clean_environment() | {"CUKILN_HOME": str(self.home)})

    def service(self):
        return psutil.Process(json.loads((self.home / "service.json").read_text())["pid"])


@pytest.fixture
def laptop(tmp_path):
    user = Laptop(tmp_path)
    yield user
    user.run("stop")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_two_commands_start_one_private_service_that_mends_and_then_ends_its_children(laptop):
    racers = [laptop.start("list") for _ in range(2)]
    assert "".join(racer.communicate()[1] for racer in racers).count("Starting") == 1
    assert [racer.returncode for racer in racers] == [0, 0]
    assert stat.S_IMODE((laptop.home / "token").stat().st_mode) == 0o600
    service = laptop.service()
    listening = [each for each in service.net_connections() if each.status == psutil.CONN_LISTEN]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    assert len(service.children()) == 2

    for child in service.children():
        child.kill()
    laptop.write({"k.cu": kernel()})
    laptop.run(*BUILD)

    family = [service, *service.children(recursive=True)]
    service.kill()
    eventually(lambda: not any(map(is_alive, family)))
    assert "No local service" in laptop.run("stop").stdout


@pytest.mark.system
def test_a_change_of_settings_replaces_the_service_but_not_in_mid_build_and_idleness_ends_it(
    laptop,
):
    laptop.write({"cukiln.toml": SLOW_RECIPE})
    build_id = laptop.run(*BUILD, "--detach").stdout.strip()
    first, changed = laptop.service(), {"CUKILN_IDLE_SECONDS": "1"}
    told = laptop.run("cancel", build_id, env=changed).stderr
    assert "mid-build" in told and "CUKILN_IDLE_SECONDS" in told
    assert is_alive(first)

    family = [first, *first.children()]
    assert build_id in laptop.run("list", env=changed).stdout
    eventually(lambda: not any(map(is_alive, family)))
    eventually(lambda: not (laptop.home / "service.json").exists())


def test_a_failed_start_gives_its_cause(laptop):
    assert "CUKILN_JOBS" in laptop.run("list", env={"CUKILN_JOBS": "many"}, status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in laptop.run("serve", "--port", taken.getsockname()[1], status=3).stderr


@pytest.mark.system
def test_a_worker_that_cannot_start_ends_the_wait_with_its_cause(laptop):
    laptop.write({"k.cu": kernel()})
    laptop.env |= {"CUKILN_EXECUTOR": "docker", "DOCKER_HOST": f"unix://{laptop.folder}/none"}
    assert "Docker" in laptop.run(*BUILD, status=3).stderr
    failed = {
        check["check"] for check in laptop.json("doctor", status=1)["items"] if not check["ok"]
    }
    assert "sandbox" in failed


def test_commands_use_the_foreground_service_of_their_home(service, tmp_path):
    user = Shell(tmp_path, clean_environment() | {"CUKILN_HOME": str(service.home)})
    assert "attention" in user.run("recipe", "list").stdout
    assert service.url in user.run("serve", "--port", "0", status=2).stderr
    assert service.process.poll() is None
