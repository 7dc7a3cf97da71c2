"""Runs the commands of docs/storage.md as they stand there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.backends import installed
from support.service import TOOLCHAIN, clean_environment, running_service

pytestmark = pytest.mark.system
DOCS = Path(__file__).parents[2] / "docs/storage.md"
COPY = {"recipe": {"command": {"run": ["cp", "in", "out"], "artifacts": ["out"]}}, "archs": []}


def shell(script, env, *folders):
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, *folders, os.environ["PATH"]]))
    env = clean_environment() | {"PATH": path} | {name: str(env[name]) for name in env}
    subprocess.run(["sh", "-ec", script], env=env, check=True)


def documented(name):
    return re.search(rf"```sh {name}\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]


def test_a_local_service_is_restored_from_its_backup(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/k.cu").write_text("__global__ void k() {}\n")
    old, new = ({"BACKUP": tmp_path, "CUKILN_HOME": tmp_path / name} for name in ("old", "new"))
    build = f'cd "$BACKUP"; cukiln build src --arch 80 --toolchain {TOOLCHAIN} --json'
    try:
        shell(f"{build} --out before > build.json\n{documented('local-backup')}", old)
        shell(documented("local-restore"), new)
        shell('cd "$BACKUP"; cukiln get "$(jq -r .id build.json)" --out after', new)
    finally:
        for home in (old, new):
            shell("cukiln stop", home)
    (before,), (after,) = (tmp_path.glob(f"{name}/**/*.cubin") for name in ("before", "after"))
    assert before.read_bytes() == after.read_bytes()


def test_a_running_farm_is_restored_from_its_backup(tmp_path, postgres, seaweed):
    def run(name, farm):
        prefix = farm["store_url"].partition("?")[0].rpartition("/")[2]
        remote = {"TYPE": "s3", "PROVIDER": "SeaweedFS", "ENDPOINT": seaweed.endpoint}
        remote |= {"ACCESS_KEY_ID": seaweed.key, "SECRET_ACCESS_KEY": seaweed.secret}
        env = {f"RCLONE_CONFIG_S3_{key}": value for key, value in remote.items()}
        env |= {"RCLONE_CONFIG": os.devnull, "BUCKET": f"s3:{seaweed.BUCKET}/{prefix}"}
        env |= {"BACKUP": tmp_path, "CUKILN_DATABASE_URL": farm["database_url"]}
        shell(documented(name), env, postgres.bin, installed("rclone") / "bin")

    old, new = (
        {"database_url": postgres.new_database(), "store_url": seaweed.new_store()}
        | {"keep_packages": False}
        for _ in range(2)
    )
    with running_service(tmp_path / "old", "--no-worker", **old) as service:
        with service.worker():
            done = service.build({"in": "done"}, **COPY)
        waiting = service.submit({"in": "waiting"}, **COPY)
        run("farm-backup", old)
    run("farm-restore", new)
    with running_service(tmp_path / "new", **new) as service:
        assert service.finish(waiting)["status"] == "succeeded"
        assert service.read(waiting, *service.hashes(waiting)) == b"waiting"
        assert service.read(done, *service.hashes(done)) == b"done"
        assert service.http.post("/store/check").json()["harmed"] == []
        assert service.build({"in": "next"}, **COPY)["id"] != waiting["id"]
