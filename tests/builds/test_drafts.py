"""Drafts take compiles on likeness, say so, and leave nothing that another build could trust."""

import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing

import pytest
from support.service import TOOLCHAIN, kernel, running_service

HEADER = """inline __device__ float scaled(float x) {{{edit}
  return x * {factor};
}}
inline __device__ float raised(float x) {{ float sum = x + 1; return sum; }}
"""
USER, OTHER = "default/kernels/sm_80/user.cubin", "default/kernels/sm_80/other.cubin"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """On SQLite, so that a test can plant a wrong likeness."""
    with running_service(tmp_path_factory.mktemp("home")) as started:
        yield started


class Project:
    def __init__(self, service, **request):
        self.service, self.request, self.name = service, request, uuid.uuid4().hex
        self.files = {
            "user.cu": '#include "maths.h"\n' + kernel("*out = scaled(*out);"),
            "other.cu": '#include "maths.h"\n' + kernel("*out = raised(*out);"),
        }

    def source(self, factor):
        header = HEADER.format(factor=factor, edit="\n  x += 1;" * factor)
        return {"files": self.files | {"maths.h": header}, "name": self.name}

    def build(self, factor, **request):
        return self.service.build(source=self.source(factor), **self.request, **request)

    def likenesses(self, build):
        return {name for name, step in self.service.steps(build).items() if step["on_likeness"]}


def cukiln(service, *arguments, folder=None):
    command = [sys.executable, "-m", "cukiln", *arguments]
    done = subprocess.run(command, env=service.env, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def codes(build):
    return [problem["code"] for problem in build["problems"]]


@pytest.mark.parametrize("first_is_draft", [True, False])
def test_only_the_kernel_that_uses_an_edited_function_is_compiled(service, first_is_draft):
    project = Project(service)
    assert project.build(1, draft=first_is_draft)["draft"] is False
    for _ in range(2):
        draft = project.build(2, draft=True)
        assert (draft["draft"], draft["likenesses"]) == (True, 1)
        assert project.likenesses(draft) == {OTHER}
    real = project.build(2)
    assert (real["draft"], codes(real)) == (False, [])
    steps = service.steps(real)
    # The real compile of the draft is cached, and what it took is not.
    assert (steps[USER]["reuse"], steps[OTHER]["reuse"]) == ("action", None)
    assert service.hashes(real) == service.hashes(draft)


def test_a_draft_says_so_and_is_neither_signed_nor_a_baseline(service, tmp_path):
    project = Project(service)
    for factor in (1, 2):
        for name, text in project.source(factor)["files"].items():
            (tmp_path / name).write_text(text)
        status, said = cukiln(
            service, "build", "--arch=80", f"--toolchain={TOOLCHAIN}", "--draft", folder=tmp_path
        )
    assert status == 0
    assert "(draft) succeeded" in said
    assert "1 taken on likeness" in said
    draft = next(service.items("/builds"))
    for words in (
        ["list"],
        ["show", draft["id"]],
        ["get", draft["id"]],
        ["kernels", draft["id"]],
        ["diff", *[draft["id"]] * 2],
    ):
        assert "(draft)" in cukiln(service, *words, folder=tmp_path)[1]
    for page in ("", f"/{draft['id']}"):
        assert "Draft: 1 on likeness" in service.http.get(f"{service.url}/builds{page}").text
    for path in ("provenance", "bundle"):
        refused = service.http.get(f"/builds/{draft['id']}/{path}")
        assert (refused.status_code, refused.json()["code"]) == (409, "never-signed")
    refusal = service.refusal(source=project.source(1), baseline=draft["id"])
    assert refusal["code"] == "draft-baseline"
    status, said = cukiln(service, "verify", draft["id"])
    assert status == 0, said


def wrong_draft(service):
    """No edit is known that a fingerprint misses, so one is made to lead to another result."""
    project, query = Project(service), "SELECT fingerprint, phase_key FROM likenesses"
    with closing(sqlite3.connect(service.home / "cukiln.db", timeout=60)) as database:
        earlier = set(database.execute(query))
        project.build(1, draft=True)
        one, other = set(database.execute(query)) - earlier
        with database:
            swapped = [(other[1], one[0]), (one[1], other[0])]
            database.executemany("UPDATE likenesses SET phase_key=? WHERE fingerprint=?", swapped)
    draft = project.build(2, draft=True)
    assert project.likenesses(draft) == {OTHER}
    return project, draft


@pytest.mark.parametrize("found_by", ["a-build", "another-tree", "no-cache", "verify"])
def test_a_contradiction_is_reported_and_the_fingerprint_never_serves_again(service, found_by):
    project, draft = wrong_draft(service)
    if found_by == "verify":
        status, said = cukiln(service, "verify", draft["id"])
        assert status == 1
        assert "A DRAFT WAS WRONG" in said
        assert "EVICTED" not in said
    else:
        project.files |= {"README": "more"} if found_by == "another-tree" else {}
        assert codes(project.build(2, no_cache=found_by == "no-cache")) == ["likeness-refuted"]
    assert "likeness-refuted" in codes(service.get(draft))
    for factor in (3, 4):
        assert project.build(factor, draft=True)["draft"] is False


@pytest.mark.system
def test_a_projects_own_build_is_a_draft_too_and_is_not_cached(service):
    makefile = "all: user.o other.o\n%.o: %.cu\n\tnvcc -arch=sm_80 -c $< -o $@\n"
    project = Project(service, recipe={"make": {"artifacts": ["*.o"]}})
    project.files["Makefile"] = makefile
    project.build(1)
    for _ in range(2):
        draft = project.build(2, draft=True)
        assert draft["likenesses"] == 1
    real = project.build(2)
    assert (real["draft"], real["compiles"]["reused"]) == (False, 1)
    assert service.hashes(real) == service.hashes(draft)


@pytest.mark.system
def test_it_gives_up_where_every_kernel_changes(tmp_path):
    files = {f"k{n}.cu": '#include "value.h"\n' + kernel("*out = VALUE;") for n in range(6)}
    with running_service(tmp_path, jobs=1, draft_misses=2) as service:
        for value in (1, 2):
            service.build(files | {"value.h": f"#define VALUE {value}\n"}, draft=True)
    with closing(sqlite3.connect(tmp_path / "cukiln.db")) as database:
        assert database.execute("SELECT count(*) FROM likenesses").fetchone() == (6 + 2,)
