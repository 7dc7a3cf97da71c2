"""The whole way, with a real Gitea and a private repository."""

import base64
import html
import re
from contextlib import closing

import pytest
from ci.gitea import PASSWORD, running_gitea
from ci.hooked import RECIPE
from support.forge import Repository
from support.service import eventually

pytestmark = pytest.mark.system

GATED = f'{RECIPE}[gates]\nnew_spills = "fail"\n[tests.smoke]\nrun = ["true"]\n'
BRANCH = "@owner/<b>`__x__|#1"
NAME = "juggle<img, 1>"
# Two blocks of 1,024 threads leave 32 registers, too few for 40 live values.
SOURCE = """
struct img;
template <class, int> __global__ void __launch_bounds__(1024, 2) juggle(volatile float* data) {
  float held[HELD];
#pragma unroll
  for (int i = 0; i < HELD; ++i) held[i] = data[i];
#pragma unroll
  for (int i = 0; i < HELD; ++i) data[i] = held[HELD - 1 - i];
}
template __global__ void juggle<img, 1>(volatile float*);
"""


def holding(values):
    return {"k.cu": SOURCE.replace("HELD", str(values))}


def test_a_push_turns_green_a_spill_red_and_its_fix_updates_the_comment(hooks, tmp_path):
    with running_gitea() as gitea, closing(gitea.account("owner")) as api:

        def call(method, path, **document):
            answer = api.request(method, f"/repos/owner/kernels{path}", json=document or None)
            return answer.raise_for_status().json()

        def push(ref):
            login = base64.b64encode(f"owner:{PASSWORD}".encode()).decode()
            header = f"http.extraHeader=Authorization: Basic {login}"
            repository.git("-c", header, "push", repository.url, ref)

        def states(commit, context):
            def ended():
                found = sorted(call("GET", f"/statuses/{commit}"), key=lambda each: each["id"])
                seen = [each["status"] for each in found if each["context"].endswith(context)]
                return seen if set(seen) - {"pending"} else None

            return eventually(ended)

        def comment_on(commit):
            def written():
                found = call("GET", "/issues/1/comments")
                return any(commit[:10] in each["body"] for each in found) and found

            (comment,) = eventually(written)
            return comment

        api.post("/user/repos", json={"name": "kernels", "private": True}).raise_for_status()
        repository = Repository(tmp_path / "kernels", f"{gitea.url}/owner/kernels.git")
        asked = {"name": "real", "git": repository.url, "forge": "gitea", "secret": "s3cret"}
        project = hooks.http.post("/projects", json=asked | {"forge_token": api.token}).json()
        hook = {"url": project["hook_url"], "content_type": "form", "secret": "s3cret"}
        events = ["push", "create", "delete", "pull_request"]
        call("POST", "/hooks", type="gitea", active=True, config=hook, events=events)

        main = repository.commit(holding(4) | {"cukiln.toml": GATED})
        push("main")
        assert states(main, "/push") == ["pending", "success"]
        repository.git("tag", "--annotate", "v1", "--message", "Release")
        push("v1")
        assert states(main, "/tag") == ["pending", "success"]

        hooks.http.patch("/projects/real", json={"branches": ["main"]}).raise_for_status()
        spilling = repository.commit(holding(40))
        push(f"HEAD:refs/heads/{BRANCH}")
        call("POST", "/pulls", base="main", head=BRANCH, title="Hold more")
        assert states(spilling, "/pull-request") == ["pending", "failure"]
        red = comment_on(spilling)
        assert "**New spills** in 1 kernel." in red["body"]

        markup = {"Text": red["body"], "Mode": "comment", "Context": "/owner/kernels"}
        page = api.post("/markup", json=markup).raise_for_status().text
        spans = re.compile(r"<code[^>]*>(.*?)</code>", re.DOTALL)
        texts = [html.unescape(each) for each in spans.findall(page)]
        assert BRANCH.replace("|", "\N{DIVIDES}") in texts
        assert any(NAME in each for each in texts)
        assert not re.search("img|owner|juggle|<b>", spans.sub("", page))
        assert page.count("<a ") == 1

        fixed = repository.commit(holding(8))
        push(f"HEAD:refs/heads/{BRANCH}")
        assert states(fixed, "/pull-request") == ["pending", "success"]
        green = comment_on(fixed)
        assert green["id"] == red["id"]
        for said in ("1 changed", "No new spills.", "**Tests:** 1 passed."):
            assert said in green["body"]

        hooks.http.delete("/projects/real")
        files = (path for path in hooks.home.rglob("*") if path.is_file())
        assert not any(api.token.encode() in path.read_bytes() for path in files)
