"""`bench`, `timings`, `tune` and `bisect`."""

import pytest
from cli.commandline import Shell
from support.forge import Repository, running_forge
from support.service import running_service
from support.timed import RECIPE, files

TEST = '[tests.t]\nrun = ["sh", "test.sh"]\n'


def test_bench_measures_anew_and_timings_shows_that_and_the_history(shell):
    shell.write(files(100) | {"cukiln.toml": RECIPE})
    first = shell.json("build")["id"]
    shell.write(files(110))
    built = shell.run("build", "--baseline", first, status=1)
    assert "+10.0% (+10.0% to +10.0%)  slower" in built.stdout
    assert "Benchmarks: 1 measured." in built.stdout
    second = shell.json("build")["id"]
    again = shell.json("bench", first, "--against", second)
    assert again["benchmarks"]["measured"] == 1 and again["timings"][0]["verdict"] == "faster"
    assert "the same bytes as" in shell.run("bench", first, "--against", first).stdout
    assert "110.0 µs" in shell.run("timings", again["id"], "--search", "fill").stdout
    past = shell.json("timings", second, "--history", 1)["items"]
    assert [each["build"] for each in past] == [first, second]
    assert "no variant 'x'" in shell.run("bench", f"{first}:x", status=2).stderr


def test_tune_prints_ranks_with_the_flags_to_copy(shell):
    shell.write(files(1) | {"cukiln.toml": RECIPE})
    tuned = shell.run("tune", "--flag", "COST=150,100,100.1,1+")
    lines = tuned.stdout.partition("b: fill\n")[2].splitlines()[1:4]
    assert [(line.split("  ")[1], line.split("  ")[-1].strip()) for line in lines] == [
        ("1 (tie)", "--flag COST=100"),
        ("1 (tie)", "--flag COST=100.1"),
        ("3", "--flag COST=150"),
    ]
    assert "was dropped" in tuned.stderr and "no tests" in tuned.stderr
    assert "two variants" in shell.run("tune", status=2).stderr


def history(repository, *changes, prefix=""):
    """One commit for each change, after a first one that passes."""
    first = files(100) | {"cukiln.toml": RECIPE + TEST, "test.sh": "true"}
    return [
        repository.commit(
            {prefix + path: text for path, text in (change or {"n.md": str(n)}).items()}
        )
        for n, change in enumerate([first, *changes])
    ]


def bisect(shell, source, commits, status=0):
    return shell.json("bisect", source, "--good", commits[0], "--bad", commits[-1], status=status)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "project", "")


BROKEN, SLOW = files("1+"), files(110)


def test_bisect_finds_the_slow_commit_past_broken_ones_and_leaves_the_checkout(shell, repository):
    commits = history(repository, None, BROKEN, None, files(100), SLOW, None, prefix="sub/")
    (repository.folder / "sub/k.cu").write_text("not committed")
    before = {p: p.read_bytes() for p in repository.folder.rglob("*") if p.is_file()}
    found = bisect(shell, "project/sub", commits)
    assert (found["first_bad"], found["sought"]) == (commits[5], "the gate slower")
    assert {each["commit"] for each in found["tried"] if each["verdict"] == "skipped"} <= {
        *commits[2:4]
    }
    assert "skipped" in [each["verdict"] for each in found["tried"]]
    assert before == {p: p.read_bytes() for p in repository.folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("fault", "sought"),
    [
        ({"test.sh": "false"}, "the test t (default)"),
        (BROKEN, "the build"),
        ({"cukiln.toml": "["}, "to be planned"),
    ],
)
@pytest.mark.system
def test_bisect_finds_a_failing_test_or_build(shell, repository, fault, sought):
    commits = history(repository, None, fault, None, None)
    found = bisect(shell, "project", commits)
    assert (found["first_bad"], found["sought"]) == (commits[2], sought)


@pytest.mark.system
def test_bisect_works_where_a_missing_baseline_is_an_error_and_runs_no_hook(shell, repository):
    strict = {"cukiln.toml": RECIPE + 'missing_baseline = "fail"\n'}
    commits = history(repository, strict, SLOW)[1:]
    hook = repository.folder / ".git/hooks/post-index-change"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\ntouch {hook}.ran\n")
    hook.chmod(0o755)
    assert bisect(shell, "project", commits)["first_bad"] == commits[1]
    assert not hook.with_suffix(".ran").exists()
    ends = ("--good", commits[0], "--bad", commits[1])
    refused = shell.json("bisect", "project", *ends, "--toolchain", "cuda-99", status=2)
    assert refused["code"] == "unknown-toolchain"


@pytest.mark.system
def test_bisect_names_the_candidates_when_it_cannot_tell(shell, repository):
    commits = history(repository, BROKEN, SLOW)
    found = bisect(shell, "project", commits, status=1)
    assert (found["first_bad"], set(found["candidates"])) == (None, set(commits[1:]))


@pytest.mark.system
def test_bisect_refuses_ends_that_are_not_as_said(shell, repository):
    commits = history(repository, None, BROKEN, None)
    for ends, code in [
        (commits[:2], "bad-passes"),
        (commits[2:], "good-fails"),
        (commits[::-1], "not-an-ancestor"),
        (["--all", "HEAD"], "git-failed"),
    ]:
        assert bisect(shell, "project", ends, status=2)["code"] == code


@pytest.mark.system
def test_bisect_builds_tracked_files_that_are_ignored_and_each_commits_submodule(shell, repository):
    inner = Repository(repository.folder / "inner", "")
    repository.add_submodule("inner", "../absent", inner.commit({"test.sh": "true"}))
    repository.commit({"needed.sh": "exec sh inner/test.sh"})
    commits = history(repository, {".gitignore": "needed.sh", "test.sh": "exec sh needed.sh"})[1:]
    commits.append(
        repository.add_submodule("inner", "../absent", inner.commit({"test.sh": "false"}))
    )
    commits.append(repository.commit({"b.md": ""}))
    assert bisect(shell, "project", commits)["first_bad"] == commits[1]


@pytest.mark.system
def test_bisect_takes_a_url(tmp_path):
    with running_forge(tmp_path / "forge") as forge:
        repository = forge.repository({"README.md": ""})
        commits = history(repository, None, SLOW, None)
        with running_service(tmp_path / "home", git_allow=forge.url) as service:
            said = Shell(tmp_path, service.env).run(
                "bisect", repository.url, "--good", commits[0][:8], "--bad", "HEAD"
            )
    assert f"fails the gate slower is {commits[2]}" in said.stdout
