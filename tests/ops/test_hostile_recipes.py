"""Recipes that misbehave, through the whole service. Each is bounded, should its guard fail."""

import secrets

import pytest
from support.service import kernel, running_service

pytestmark = pytest.mark.system

LIMITS = {
    "action_processes": 64,
    "action_memory_mb": 512,
    "action_output_mb": 32,
    "action_log_mb": 1,
}
# Each would succeed after its pause, were it not stopped.
STOPPED = {
    "too-many-processes": "for n in $(seq 200); do sleep 20 & done; wait; echo >made",
    "out-of-memory": "python3 -c 'import time; b = b\"x\" * (1 << 30); time.sleep(20)'; echo >made",
    "too-much-output": "head -c 100M /dev/zero >/tmp/big; sleep 20; echo >made",
}


@pytest.fixture(scope="module", params=["bubblewrap", "docker"])
def guarded(request, tmp_path_factory):
    env = {}
    if request.param == "docker":
        env["DOCKER_HOST"] = request.getfixturevalue("docker_host")
    home = tmp_path_factory.mktemp("home")
    with running_service(home, env=env, executor=request.param, jobs=3, **LIMITS) as started:
        started.executor = request.param
        yield started


def beside_a_good_build(service, *scripts):
    """The scripts' builds, once they have ended and a plain build among them has succeeded."""
    started = [
        service.submit(
            {"unique": secrets.token_hex(8)},
            archs=[],
            recipe={"command": {"run": ["sh", "-c", script], "artifacts": ["made"]}},
        )
        for script in scripts
    ]
    good = service.build({"k.cu": kernel()})
    assert {step["executor"] for step in service.steps(good).values()} == {service.executor}
    return [service.finish(build) for build in started]


def errors(build):
    return [problem["code"] for problem in build["problems"] if problem["severity"] == "error"]


def test_greed_is_stopped_and_named(guarded):
    chatter = "yes chatter | head -c 20M; echo >made"
    holes = "truncate -s 1G made"
    *greedy, sparse, noisy = beside_a_good_build(guarded, *STOPPED.values(), holes, chatter)
    assert [(build["status"], errors(build)) for build in greedy] == [
        ("failed", [code]) for code in STOPPED
    ]
    # A failed build publishes what it had made: here a file that was not allowed to grow.
    assert (sparse["status"], guarded.read(sparse, "default/made")) == ("failed", b"")
    assert noisy["status"] == "succeeded"
    assert 1000 < len(guarded.log(noisy)) < 2 << 20


def test_the_toolchain_and_the_services_files_are_out_of_reach(guarded):
    home, secret = guarded.home, secrets.token_hex(16)
    (home / "bait").write_text(secret)
    script = f"""
        for folder in $(dirname $(command -v nvcc)) $(dirname $(command -v g++)) \\
                {home} {home}/blobs; do
            touch $folder/planted 2>/dev/null && echo "wrote $folder" || echo refused
        done >made
        cat {home}/bait {home}/token /proc/[0-9]*/environ >seen 2>/dev/null; env >>seen
        cat seen >>made
    """
    (build,) = beside_a_good_build(guarded, script)
    assert build["status"] == "succeeded", build["problems"]
    report = guarded.read(build, "default/made").decode(errors="replace")
    assert report.startswith("refused\n" * 4)
    for hidden in (secret, guarded.token, (home / "token").read_text()):
        assert hidden not in report
    assert not list(home.glob("planted")) + list(home.glob("blobs/planted"))


def test_a_link_out_of_the_tree_publishes_nothing(guarded):
    bait = guarded.home / "linked"
    bait.write_text("for no build's eyes")
    # The second leads from a workspace on the host, which lies under the home, to the same file.
    scripts = [f"ln -s {target} made" for target in (bait, "../../../../linked")]
    generated = [
        guarded.submit(
            {"k.cu": "// never compiled"},
            recipe={
                "generate": {"link": {"run": ["sh", "-c", script], "outputs": ["made"]}},
                "kernels": {"k": {"sources": ["k.cu"]}},
            },
        )
        for script in scripts
    ]
    for build in (*beside_a_good_build(guarded, *scripts), *map(guarded.finish, generated)):
        assert (build["status"], guarded.hashes(build)) == ("failed", {})
    # In the sandbox's view, the first leads to nothing.
    codes = [errors(guarded.get(build)) for build in generated]
    assert codes == [["missing-output"], ["unsafe-link"]]
