"""A file whose name no artifact can have is named in a warning or an error."""

import pytest
from support.tested import build_with, said, shell

WRITE = r"""set -e; mkdir -p "$(printf 'out/d\351')" 'out/a　b'
for name in good 'caf\351' 'd\351/in' 'a　b/in'; do echo > "$(printf "out/$name.ptx")"; done
"""
LOST = r"out/caf\xe9.ptx, out/d\xe9/in.ptx"


@pytest.mark.parametrize(("artifacts", "status"), [([], 0), (["out"], 1)])
def test_a_build_system_publishes_the_rest_and_warns_even_when_reused(service, artifacts, status):
    command = {"run": ["sh", "-c", f"{WRITE}exit {status}"], "artifacts": artifacts}
    for _ in range(2 - status):
        build = service.submit({"README": ""}, wait=800, archs=[], recipe={"command": command})
        assert build["status"] == ("failed" if status else "succeeded")
        assert LOST in said(build)
        assert set(service.hashes(build)) == {"default/out/good.ptx", "default/out/a　b/in.ptx"}


@pytest.mark.system
def test_a_pattern_that_matches_nothing_lists_such_names(service):
    command = {"run": ["sh", "-c", WRITE], "artifacts": ["absent"]}
    build = service.submit({"README": ""}, wait=800, archs=[], recipe={"command": command})
    assert "matches no file" in said(build)
    assert LOST in said(build)


@pytest.mark.system
def test_a_test_warns_of_such_an_attachment(service):
    build = build_with(service, {"t": shell(WRITE, attach=["out"])})
    assert build["status"] == "succeeded"
    assert LOST in said(build)
    assert sum(path.endswith(".ptx") for path in service.hashes(build)) == 2


@pytest.mark.system
def test_a_generator_fails_and_names_such_an_output(service):
    generate = {"g": {"run": ["sh", "-c", WRITE], "outputs": ["out"]}}
    build = build_with(service, {}, recipe={"generate": generate})
    assert build["status"] == "failed"
    assert "is not UTF-8" in said(build)
    assert r"out/caf\udce9.ptx" in said(build) or r"out/d\udce9" in said(build)
