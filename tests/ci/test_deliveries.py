import json
from concurrent.futures import ThreadPoolExecutor

import httpx
from ci import payloads
from ci.hooked import RECIPE, slow_recipe
from cli.commandline import Shell
from support.forge import sha256
from support.service import kernel


def test_a_delivery_without_proof_leaves_no_trace(project):
    made = project()
    headers, body = payloads.delivery("github", payloads.push("github", made.head))
    assert made.post({}, body).status_code == 401
    assert made.post(headers, body + b" ").status_code == 401
    assert made.deliveries() == []


def test_a_push_builds_once_and_only_from_the_projects_repository(project, git_host):
    made, other = project(), git_host.repository({"k.cu": kernel()})
    named = {"default_branch": "main", "clone_url": other.url, "url": other.url}
    event = payloads.push("github", made.head, repository=named)
    made.repository.commit({"k.cu": "a later push that does not compile"})
    sent = payloads.delivery("github", event, as_form=True)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: made.post(*sent).raise_for_status().json(), range(4)))
    assert sorted(each["outcome"] for each in answers) == ["built", *["duplicate"] * 3]
    (build,) = made.service.items(f"{made.path}/builds")
    build = made.service.finish(build)
    assert (build["status"], build["source"]["commit"]) == ("succeeded", made.head)
    assert git_host.requests_for(other.url) == []


def test_what_builds_nothing_is_recorded_and_can_be_replayed(project):
    made = project(tags=[])
    made.repository.git("tag", "--annotate", "v1", "--message", "Release")
    tag = made.push(ref="refs/tags/v1", after=made.repository.git("rev-parse", "v1"))
    made.push(payloads.ZERO)
    made.send(("issues", {}))
    assert made.post(*payloads.delivery("github", ("push", []))).status_code == 422
    assert [(each["outcome"], each["reason"][:30]) for each in made.deliveries()] == [
        ("refused", "The body is not a valid github"),
        ("ignored", "The event 'issues' builds noth"),
        ("ignored", "'refs/heads/main' was deleted."),
        ("ignored", "The project does not build the"),
    ]
    made.change(tags=["v*"])
    again = made.service.http.post(f"{made.path}/deliveries/{tag['id']}/replay").json()
    assert made.built(again)["status"] == "succeeded"
    made.told(again)
    assert made.api.states(made.head) == ["pending", "success"]


def test_a_newer_push_cancels_the_older_build_and_a_late_one_does_not(project):
    made = project(files={"cukiln.toml": slow_recipe()})
    first = made.pull(minute=1)
    newer = made.repository.commit({"cukiln.toml": slow_recipe()})
    second = made.pull(newer, minute=3)
    assert made.built(first)["status"] == "cancelled"
    assert [each["state"] for each in made.told(first)] == ["sent", "sent", "superseded"]
    assert made.api.states(made.head) == ["pending", "error"]
    assert made.pull(minute=2)["outcome"] == "ignored"
    assert made.service.get({"id": second["build"]})["status"] in ("queued", "running")
    made.pull(newer, closed=True, minute=4)
    assert made.built(second)["status"] == "cancelled"


def test_a_pull_requests_compile_is_explained_by_the_branch_that_was_built_before(project):
    made = project(files={"k.cu": (source := kernel())})
    made.built(made.push())
    build = made.built(made.pull(made.repository.commit({"k.cu": f"{source}// edited"})))
    assert made.service.steps(build)["default/k/sm_80/k.cubin"]["why"] == "k.cu changed"


def test_a_fork_is_off_by_default_and_then_untrusted(project, git_host):
    def recipe(content):
        download = f'url = "{git_host.file(content)}"\nsha256 = "{sha256(content)}"\n'
        return {"cukiln.toml": f"{RECIPE}[downloads.data]\n{download}"}

    made = project(files=recipe(b"reviewed"))
    assert made.built(made.push())["status"] == "succeeded"
    commit = made.repository.commit({"new.cu": kernel()})
    assert made.pull(commit, fork=True)["outcome"] == "ignored"
    made.change(forks=True)
    forked = made.built(made.pull(commit, fork=True))
    assert (forked["status"], forked["compiles"]["reused"]) == ("succeeded", 1)
    assert made.service.http.get(f"/builds/{forked['id']}/provenance").status_code == 409
    assert made.built(made.pull(commit))["compiles"] == {"total": 2, "done": 2, "reused": 1}
    chosen = made.built(made.pull(made.repository.commit(recipe(b"other")), fork=True))
    assert [each["code"] for each in chosen["problems"]] == ["untrusted-recipe"]


def test_collection_spares_a_branchs_latest_good_build(project):
    made = project()
    older = made.built(made.push())
    latest = made.built(made.push(made.repository.commit({"notes.txt": "more"})))
    made.service.http.post("/store/gc", json={"keep_days": 1e-9}).raise_for_status()
    kept = {build["id"] for build in made.service.items("/builds")}
    assert latest["id"] in kept
    assert older["id"] not in kept


def test_a_broken_push_shows_in_the_badge_and_leaves_the_latest_good_build(project, tmp_path):
    made = project()
    http, public = made.service.http, f"{made.service.url}/badges/{made.name}.svg"
    assert http.get(f"{made.path}/latest").json()["code"] == "no-good-build"
    first = made.push()
    good = made.built(first)
    assert httpx.get(public, timeout=900).status_code == 404
    made.change(public_badge=True)
    assert "passing" in httpx.get(public, timeout=900).text
    broken = made.built(made.push(made.repository.commit({"k.cu": "\nint x = missing;\n"})))
    (path,) = made.service.hashes(good)
    latest = http.get(f"{made.path}/latest/artifacts/{path}?branch=main", follow_redirects=True)
    assert latest.content == made.service.read(good, path)
    made.built(http.post(f"{made.path}/deliveries/{first['id']}/replay").json())
    assert "failing" in httpx.get(public, timeout=900).text
    assert "unknown" in httpx.get(public, timeout=900, params={"branch": "other"}).text

    shell = Shell(tmp_path, made.service.env)
    shell.write({"build.json": json.dumps(broken)})
    assert shell.run("annotate", "build.json").stdout.startswith("::error file=k.cu,line=2,")
    (entry,) = json.loads(shell.run("annotate", "build.json", "--format", "gitlab").stdout)
    assert entry["location"] == {"path": "k.cu", "lines": {"begin": 2}}
