"""Each folder here holds what one release stored. None of them is ever changed."""

import json
import subprocess

import pytest
from cli.commandline import Shell
from releases.stored_home import FOLDER, answer, ping, serving

from cukiln import __version__

RELEASES = sorted(path.parent for path in FOLDER.glob("*/home.tar.xz"))


def as_far_as_known(now, then):
    """A later release may add fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_far_as_known(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as_known, now, then))
    return now


def test_this_release_has_a_stored_home():
    assert FOLDER / __version__ in RELEASES, "Run `make stored-home`."


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_what_a_release_stored_opens_whole(release, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    subprocess.run(["tar", "-xf", release / "home.tar.xz", "-C", home], check=True)
    with serving(home) as service:
        for path, then in json.loads((release / "answers.json").read_text()).items():
            assert as_far_as_known(answer(service, path), then) == then, path
        checked = service.http.post("/store/check").json()
        assert (checked["damaged"], checked["harmed"]) == ([], [])
        assert "dashboard" in [token["name"] for token in service.items("/tokens")]
        assert ping(service).json()["outcome"] == "ignored"

        (pin,) = service.items("/pins")
        again = service.http.post(f"/builds/{pin['build']}/verifications", params={"wait": 800})
        assert again.json()["outcome"] == "reproduced"
        shell = Shell(tmp_path, service.env | {"CUKILN_HOME": str(home)})
        report = shell.json("verify", str(release / "bundle.tar"), "--rebuild")
        assert (report["build"], report["outcome"]) == (pin["build"], "reproduced")
