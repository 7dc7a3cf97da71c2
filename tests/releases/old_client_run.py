"""`make test-upgrade`: release 0.1.0's own CLI, client and local service, beside today's.

pytest collects this only when it is named, since it needs git's history.
"""

import json
import subprocess
import sys

import pytest
from ci import payloads
from cli.commandline import BUILD, SLOW_RECIPE, Shell
from releases.first_release import BROKEN, KERNEL, KERNELS, MAKE, RECIPE, unpack
from support.service import TOOLCHAIN, clean_environment, eventually

_REPORT = {"benchmarks": [{"name": "x", "real_time": 10, "time_unit": "ns"}], "context": {}}
BENCHMARKED = KERNELS | {
    "times.json": json.dumps(_REPORT),
    "cukiln.toml": RECIPE
    + """slower = "3%"
[benchmarks.on_the_cpu]
run = ["cp", "times.json", "report.json"]
report = "report.json"
gpu = false
""",
}
PROGRAM = """
from cukiln.client import Build, NotFoundError, connect, download, upload

with connect() as client:
    asked = {"source": upload(client, ".").reference, "flags": ["STORE_P"]}
    assert list(client.resolve(**asked).variants) == ["store_p"]
    build = client.wait(client.submit(**asked).id)
    assert (build.status, build.tests.passed) == ("succeeded", 1)
    download(client, build.id, "out")
    for each in client.builds():
        *_, last = (event for event in client.events(each.id) if isinstance(event, Build))
        assert last.status == each.status
        assert all(step.state for step in client.steps(each.id))
        assert "Traceback" not in "".join(client.log(each.id))
        for artifact in client.artifacts(each.id):
            assert len(client.read_artifact(each.id, artifact.path)) == artifact.size
    for listing in (client.recipes, client.toolchains, client.workers, client.tokens):
        assert list(listing())
    client.revoke_token(client.create_token("program", "viewer").id)
    try:
        client.build("0000000000")
    except NotFoundError as error:
        print(type(error).__name__)
"""


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("first-release"))


@pytest.fixture
def old(service, first_release, tmp_path):
    shell = Shell(tmp_path, service.env | first_release | {"CUKILN_HOME": str(tmp_path / ".home")})
    # Proof that this is not today's CLI.
    assert "No such command" in shell.run("tune", status=2).stderr
    return shell


def read_all(old, build, status=0):
    for command in ("show", "logs", "kernels", "gates"):
        old.run(command, build["id"])
    assert old.json("watch", build["id"], status=status)["status"] == build["status"]


def test_the_old_cli_builds_compares_and_verifies_kernels(old, service):
    old.write(KERNELS)
    base = old.json("build")
    both = old.json("build", "--flag", "STORE_P=on,off", "--baseline", base["id"])
    read_all(old, both)
    # The baseline lacks a variant, which gives a status that the old release did not have.
    assert "not-checked" in old.run("gates", both["id"]).stdout
    old.run("get", both["id"], "--out", "got")
    cubin = "store_p/scale/sm_80/scale.cubin"
    assert (old.folder / "got" / cubin).read_bytes() == service.read(both, cubin)
    assert "sm_80" in old.run("runs-on", f"got/{cubin}").stdout
    assert "STG" in old.run("kernels", both["id"], "--sass", "1").stdout
    sides = base["id"], f"{both['id']}:store_p"
    assert "scale<2>" in old.run("diff", *sides, "--exit-code", status=1).stdout
    assert old.json("test", both["id"], "--out", "tested")["tests"]["passed"] == 2
    assert old.json("verify", base["id"])["outcome"] == "reproduced"
    assert both["id"] in old.run("list").stdout


def test_the_old_cli_checks_a_new_bundle(old, service):
    build = service.build(KERNELS)
    (old.folder / "key.pem").write_text(old.run("key").stdout)
    old.run("get", build["id"], "--bundle", "--sources", "--out", "bundle")
    (bundle,) = (old.folder / "bundle").glob("*.tar")
    assert old.json("verify", bundle, "--key", "key.pem")["build"] == build["id"]
    assert old.json("verify", bundle, "--key", "key.pem", "--rebuild")["outcome"] == "reproduced"


def test_the_old_cli_builds_a_make_project(old):
    old.write(MAKE)
    build = old.json(*BUILD)
    assert old.files() == ["scale.o"]
    read_all(old, build)
    assert "0/0" in old.run("kernels", build["id"], "--measure-spills").stdout


def test_the_old_cli_reports_a_failure_a_refusal_and_a_cancellation(old):
    old.write(BROKEN)
    failed = old.json(*BUILD, "broken.cu", status=1)
    read_all(old, failed, status=1)
    (old.folder / "failed.json").write_text(json.dumps(failed))
    assert "broken.cu" in old.run("annotate", "failed.json", "--format", "github").stdout
    assert old.json("build", "broken.cu", "--arch", "1", status=2)["remedy"]
    old.write({"cukiln.toml": SLOW_RECIPE.format(marker="old")})
    slow = old.json(*BUILD, "--detach")
    old.run("cancel", slow["id"])
    assert old.json("watch", slow["id"], status=1)["status"] == "cancelled"


def test_the_old_cli_reads_benchmarks_tuning_and_a_matrix(old, service):
    flags = {"STORE_P": [False, True]}
    old.write(BENCHMARKED)
    read_all(old, old.json("build", "--baseline", service.build(BENCHMARKED)["id"]))
    read_all(old, service.build(BENCHMARKED, flags=flags, tune=True))
    matrix = Shell(old.folder, service.env).json("build", "--toolchain", f"{TOOLCHAIN},cuda-12.8")
    for command in ("show", "logs", "watch"):
        old.run(command, matrix["id"])
    # It does not know that a matrix's artifacts belong to its builds, so those must be named.
    for member in old.json("show", matrix["id"])["builds"]:
        old.run("get", member["id"], "--out", f"got/{member['id']}")
    assert old.files("got").count("scale.cubin") == 2


def test_the_old_cli_administers_the_service(old, service):
    build = service.build(KERNELS)
    old.run("pin", build["id"], "--note", "Shipped")
    assert "Shipped" in old.run("pin").stdout
    old.run("pin", build["id"], "--remove")
    token = old.json("token", "create", "reader", "--role", "viewer")
    old.run("list", env={"CUKILN_TOKEN": token["secret"]})
    assert token["id"] in old.run("token", "list").stdout
    old.run("token", "revoke", token["id"])
    assert token["id"] in old.run("audit").stdout
    assert TOOLCHAIN in old.run("toolchain", "list").stdout
    assert "attention" in old.run("recipe", "list").stdout
    assert service.url in old.run("dashboard").stdout
    for command in ("gc --dry-run", "gc", "store check", "doctor", "recipe schema"):
        assert old.run(*command.split()).stdout


def test_the_old_cli_manages_a_project(old, service):
    where = "--git", "https://forge.example/team/kernels.git", "--forge", "github"
    old.run("project", "add", "kernels", *where, "--secret", payloads.SECRET)
    old.run("project", "set", "kernels", "--branch", "release", "--arch", "80")
    headers, body = payloads.delivery("github", payloads.push("github", "2" * 40))
    hooked = service.http.post(f"{service.url}/hooks/kernels", headers=headers, content=body)
    delivery = hooked.raise_for_status().json()
    assert "release" in old.run("project", "show", "kernels").stdout
    assert "ignored" in old.run("project", "deliveries", "kernels").stdout
    replayed = old.json("project", "replay", "kernels", delivery["id"], status=2)
    assert replayed["outcome"] == "ignored"
    assert "kernels" in old.run("project", "list").stdout
    old.run("project", "remove", "kernels")


def test_a_program_runs_on_the_old_python_client(old):
    old.write(KERNELS)
    options = {"cwd": old.folder, "env": old.env, "text": True}
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], **options) == "NotFoundError\n"
    assert "scale.cubin" in old.files("out")


@pytest.fixture
def laptop(first_release, tmp_path):
    """The old CLI and today's, with one home and no service yet."""
    variables = clean_environment() | {"CUKILN_HOME": str(tmp_path / "home")}
    variables["CUKILN_KEEP_PACKAGES"] = "false"
    new = Shell(tmp_path / "work", variables)
    new.write(KERNELS)
    yield Shell(new.folder, variables | first_release), new
    new.run("stop")


def test_todays_cli_replaces_an_idle_old_service(laptop):
    old, new = laptop
    before = old.json("build")
    listed = new.run("list")
    assert "Restarting the local service" in listed.stderr
    assert before["id"] in listed.stdout
    assert new.json("verify", before["id"])["outcome"] == "reproduced"
    assert (new.json("show", before["id"])["sandbox"], new.json("build")["sandbox"]) == (1, 2)
    # The old CLI in its turn stops today's service, and cannot start its own.
    assert "which a later cukiln wrote" in old.run("list", status=3).stderr
    assert before["id"] in new.run("list").stdout


def test_todays_cli_uses_a_busy_old_service_until_it_is_stopped(laptop):
    old, new = laptop
    old.write({"slow/cukiln.toml": SLOW_RECIPE.format(marker="laptop"), "slow/k.cu": KERNEL})
    slow = old.json(*BUILD, "slow", "--detach")
    eventually(lambda: old.json("show", slow["id"])["status"] == "running", pause=0.5)
    built = new.run("build", "--json")
    assert "cukiln stop" in built.stderr
    read_all(new, json.loads(built.stdout))
    new.run("stop")
    assert new.json("show", slow["id"])["status"] in ("queued", "running")
    assert new.json("build")["sandbox"] == 2
