import json

import httpx
from ci import forge_api, payloads
from cli.commandline import Shell

from cukiln.store.database import Database
from cukiln.store.tables import metadata


def test_the_cli_manages_a_project(hooks, git_host, tmp_path):
    shell, url = Shell(tmp_path, hooks.env), f"{git_host.url}/public/kernels.git"
    add = ("project", "add", "kernels", "--git", url, "--forge", "gitea", "--secret", "s3")
    assert f"{hooks.url}/hooks/kernels" in shell.run(*add, "--branch", "main").stdout
    changed = shell.json("project", "set", "kernels", "--tag", "", "--forks", "--arch", "80,90")
    assert (changed["branches"], changed["tags"], changed["forks"]) == (["main"], [], True)
    assert changed["archs"] == ["sm_80", "sm_90"]
    delivery = payloads.delivery("gitea", ("ping", {}), "s3")
    httpx.post(
        changed["hook_url"], headers=delivery[0], content=delivery[1], timeout=900
    ).raise_for_status()
    assert "the webhook works" in shell.run("project", "deliveries", "kernels").stdout
    shell.run("project", "remove", "kernels")
    assert hooks.http.get("/projects/kernels").status_code == 404


def test_a_secret_that_is_replaced_from_the_environment_is_named(hooks, project, tmp_path):
    shell, change = Shell(tmp_path, hooks.env), ("project", "set", project().name, "--forks")
    exported = {"CUKILN_FORGE_TOKEN": "of-another-project"}
    said = shell.run(*change, env=exported)
    assert "--forge-token was also changed, because CUKILN_FORGE_TOKEN is set" in said.stderr
    assert "of-another-project" not in said.stdout + said.stderr
    given = shell.run(*change, "--forge-token", "new", env=exported)
    assert "also changed" not in given.stdout + given.stderr


def test_secrets_are_neither_stored_nor_returned(hooks, project):
    made = project()
    made.send(("ping", {"secret": payloads.SECRET}))
    shown = json.dumps([hooks.http.get(made.path).json(), made.deliveries()]).encode()
    stored = b"".join(path.read_bytes() for path in hooks.home.glob("cukiln.db*"))
    if url := hooks.settings.get("CUKILN_DATABASE_URL"):
        with Database(url).read() as connection:
            rows = [connection.execute(table.select()).all() for table in metadata.sorted_tables]
        stored = repr([tuple(row) for some in rows for row in some]).encode()
    assert made.name.encode() in stored
    for secret in (payloads.SECRET, forge_api.TOKEN):
        assert secret.encode() not in shown + stored


def test_what_could_never_build_is_refused_at_once(hooks, project, tmp_path):
    made = project()

    def refusal(**change):
        return hooks.http.patch(made.path, json=change).json()["code"]

    assert refusal(git=f"file://{tmp_path}/a/b.git") == "url-not-allowed"
    assert refusal(toolchain="cuda-1.0") == "unknown-toolchain"
    assert refusal(secret="") == "bad-request"
    assert refusal(brnches=[]) == "unknown-key"
    same = {"name": made.name, "git": made.repository.url, "forge": "gitea", "secret": "s"}
    assert hooks.http.post("/projects", json=same).status_code == 409


def test_a_stored_token_does_not_follow_a_new_address(hooks, project):
    made, other = project(), project()
    moved = hooks.http.patch(made.path, json={"api_url": other.api.url})
    assert moved.json()["code"] == "token-not-moved"
    assert made.change(api_url=other.api.url, forge_token="new")["api_url"] == other.api.url


def test_only_an_admin_changes_a_project(hooks, project):
    made = project()
    token = hooks.http.post("/tokens", json={"name": "ci", "role": "builder"}).json()["secret"]
    builder = {"Authorization": f"Bearer {token}"}
    assert hooks.http.get(made.path, headers=builder).status_code == 200
    for method, path in (("POST", "/projects"), ("PATCH", made.path), ("DELETE", made.path)):
        assert hooks.http.request(method, path, headers=builder, json={}).status_code == 403
