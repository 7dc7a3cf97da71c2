"""`make test-upgrade`: the steps of docs/upgrading.md, on a farm that release 0.1.0 has run.

pytest collects this only when it is named, since it needs git's history.
"""

import subprocess

import pytest
from ci.forge_api import running_api
from ci.hooked import Hooked
from releases.first_release import BROKEN, KERNEL, KERNELS, MAKE, unpack
from releases.stored_home import answer
from releases.test_stored_homes import as_far_as_known
from support.cable import Cable
from support.farm import Farm
from support.forge import running_forge
from support.service import TOOLCHAIN

# The pause between its two compiles leaves time to stop the farm in mid-build.
HALTING = {
    "scale.cu": KERNEL,
    "Makefile": """\
second.o: first.o
\tsleep 10
\tnvcc -arch=sm_80 -DSTORE_P -c -o $@ scale.cu
first.o:
\tnvcc -arch=sm_80 -DFIRST -c -o $@ scale.cu
""",
}
LINKED = {
    "main.cu": "__global__ void k(float* out) { *out = 1; }\nint main() { k<<<1, 1>>>(0); }\n",
    "Makefile": "app: main.cu\n\tnvcc -arch=sm_80 -o $@ $<\n",
}
_CHOICES = f'archs = ["80"]\ntoolchain = "{TOOLCHAIN}"\n[make]\n'


@pytest.fixture
def farm(tmp_path, postgres, seaweed, redis_server):
    with Cable(seaweed.port) as cable:
        made = Farm(tmp_path, postgres, seaweed, redis_server, cable, lease_seconds=10)
        for machine in made.machines:
            machine.variables["CUKILN_GIT_ALLOW"] = "http://127.0.0.1"
        with made.service.http:
            yield made
        stop(made)


def stop(farm):
    for machine in farm.machines:
        machine.kill()


def start(farm, variables, machines):
    """The API first, as workers refuse a database that it has not migrated."""
    for machine in machines:
        machine.variables |= variables
        farm.revive(machine)


def refusal(farm, machine, variables):
    machine.variables |= variables
    machine.revive()
    assert machine.process.wait(120) != 0
    machine.kill()
    return machine.log.read_text().splitlines()[-2:]


def answers(service, builds):
    paths = []
    for build in builds:
        parts = ["", "/steps", "/log", "/artifacts", "/kernels", "/gates"]
        parts += (f"/artifacts/{path}" for path in service.hashes(build))
        parts += ["/provenance", "/sbom", "/bundle"] * (build["status"] == "succeeded")
        paths += (f"/builds/{build['id']}{part}" for part in parts)
    return {path: answer(service, path) for path in paths}


def results(farm, builds):
    """The artifacts' hashes of each build once it has ended, without reports, which hold times."""
    found = {}
    for name, build in builds.items():
        ended = farm.service.finish(build)
        assert ended["status"] == "succeeded", (name, ended["problems"])
        hashes = farm.service.hashes(ended).items()
        found[name] = {path: sha for path, sha in hashes if "test-reports" not in path}
        assert found[name]
    return found


def test_an_upgrade_loses_nothing_and_a_backup_leads_back(farm, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "git").mkdir()
    old, new = unpack(tmp_path / "old"), {"PYTHONPATH": ""}
    service, (worker, other_worker) = farm.service, farm.workers
    start(farm, old, [farm.api, worker])
    finished = [service.build(KERNELS), service.build(MAKE), service.submit(BROKEN, wait=800)]
    assert "sandbox" not in finished[0], "This is not the old release."
    token = service.http.post("/tokens", json={"name": "reader", "role": "viewer"}).json()
    with running_forge(tmp_path / "git") as git_host, running_api("github") as forge:
        project = Hooked(service, git_host.repository(LINKED | {"cukiln.toml": _CHOICES}), forge)
        unfinished = {"running": service.submit(HALTING)}
        farm.until(lambda: service.get(unfinished["running"])["compiles"]["done"] == 1)
        worker.kill()
        flags = {"STORE_P": [False, True]}
        pushed = project.push()
        unfinished |= {
            "gated": service.submit(KERNELS, flags=flags, baseline=finished[0]["id"]),
            "linked": service.submit(LINKED),
            "pushed": {"id": pushed["build"]},
        }
        verifications = f"/builds/{finished[1]['id']}/verifications"
        service.http.post(verifications).raise_for_status()
        statuses = [service.get(build)["status"] for build in unfinished.values()]
        assert statuses[0] == "running" and set(statuses) == {"running", "queued"}
        before = answers(service, finished)
        stop(farm)
        backup = tmp_path / "database"
        dump = [farm.postgres.bin / "pg_dump", "--format", "custom", "--file", backup]
        subprocess.run([*dump, farm.database_url], check=True)

        assert "Upgrade the API first" in str(refusal(farm, worker, new))
        start(farm, new, [farm.api])
        assert "which a later cukiln wrote" in str(refusal(farm, other_worker, old))
        # Before any worker runs, since the queued verification changes its build's answer.
        assert as_far_as_known(answers(service, finished), before) == before
        start(farm, new, [worker])
        upgraded = results(farm, unfinished)
        assert {service.get(build)["sandbox"] for build in unfinished.values()} == {1}
        farm.until(
            lambda: [v for v in service.items(verifications) if v["outcome"] == "reproduced"]
        )
        assert {notice["state"] for notice in project.told(pushed)} == {"sent"}
        assert project.built(project.push(ref="refs/heads/main"))["status"] == "succeeded"
        as_reader = {"Authorization": f"Bearer {token['secret']}"}
        assert service.http.get("/builds", headers=as_reader).is_success
        assert service.build(LINKED)["sandbox"] == 2
        checked = service.http.post("/store/check").json()
        assert (checked["damaged"], checked["harmed"]) == ([], [])

        stop(farm)
        assert "which a later cukiln wrote" in str(refusal(farm, farm.api, old))
        farm.database_url = farm.postgres.new_database()
        restore = [farm.postgres.bin / "pg_restore", "--no-owner", "--single-transaction"]
        subprocess.run([*restore, "--dbname", farm.database_url, backup], check=True)
        start(farm, old | {"CUKILN_DATABASE_URL": farm.database_url}, [farm.api, worker])
        assert results(farm, unfinished) == upgraded
