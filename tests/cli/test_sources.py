import os
import subprocess

import pytest
from cli.commandline import Shell
from support.service import eventually, kernel

from cukiln.client import RefusedError, upload
from cukiln.client.manifest import Manifest
from cukiln.client.sources.folder import read_folder

IGNORES = {
    ".gitignore": "\ufeff*.o\r\n/top.cu\nbuild/\ngen/**\n!gen/keep.cu\n!\nbad\\\n",
    "sub/.gitignore": "!keep.o\nlocal*\n!lib/\n",
    "only/.gitignore": "*\n!*/\n!*.cu\n",
}
NAMES = [
    "a.cu",
    "a.o",
    "top.cu",
    "sub/top.cu",
    "sub/keep.o",
    "sub/b.o",
    "sub/local.h",
    "local.h",
    "build/x.cu",
    "sub/lib/c.o",
    "sub/lib/c.cu",
    "sub/build",
    "gen/keep.cu",
    "gen/x.cu",
    "gen/d/y.cu",
    "only/d/k.cu",
    "only/d/k.h",
    "only/n.txt",
]


@pytest.fixture
def project(tmp_path):
    return Shell(tmp_path, {})


def paths(folder, leave_out=()):
    return set(read_folder(folder, leave_out, pytest.fail))


def git(folder, *arguments):
    command = ["git", "-c", "core.excludesFile=/dev/null", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def test_gitignore_means_what_it_means_to_git_with_or_without_a_repository(project):
    project.write(IGNORES | dict.fromkeys(NAMES, ""))
    without = paths(project.folder)
    git(project.folder, "init")
    listed = set(git(project.folder, "ls-files", "--others", "--exclude-standard").split())
    assert without == paths(project.folder) == listed
    assert paths(project.folder / "sub") == {p[4:] for p in listed if p.startswith("sub/")}


def test_tracked_files_always_go_and_so_does_an_ignored_folder_that_is_named(project):
    project.write({".gitignore": "build/\n", "build/tracked.cu": "", "build/other.cu": ""})
    git(project.folder, "init")
    git(project.folder, "add", "--force", "build/tracked.cu")
    assert paths(project.folder) == {".gitignore", "build/tracked.cu"}
    assert paths(project.folder / "build") == {"tracked.cu", "other.cu"}


def test_output_folders_and_the_home_are_left_out(project, monkeypatch):
    names = ["k.cu", "cukiln-out/a", "now/a", "b/before/a", "mixed/a", "mixed/mine", "home/token"]
    project.write(dict.fromkeys(names, ""))
    Manifest({}, dedicated=True).write(project.folder / "b/before")
    Manifest({"a": "0" * 64}, dedicated=False).write(project.folder / "mixed")
    monkeypatch.setenv("CUKILN_HOME", str(project.folder / "home"))
    assert paths(project.folder, [project.folder / "now"]) == {"k.cu", "mixed/mine"}


def test_a_link_may_point_anywhere_in_the_folder_but_not_out_of_it(project):
    project.write({"p/src/k.cu": "", "secret": ""})
    root = project.folder / "p"
    (root / "absolute.cu").symlink_to(root / "src/k.cu")
    assert read_folder(root, (), pytest.fail)["absolute.cu"].content == "src/k.cu"
    (root / "away").symlink_to("../secret")
    with pytest.raises(RefusedError, match=r"away is a link to \.\./secret.*\.gitignore"):
        paths(root)


def test_only_the_blobs_that_the_service_lacks_are_sent(client, project):
    project.write({"a.cu": kernel(), "b.cu": kernel()})
    assert upload(client, project.folder).blobs_sent == 2
    assert upload(client, project.folder).blobs_sent == 0
    project.write({"b.cu": kernel()})
    assert upload(client, project.folder).blobs_sent == 1


def test_an_edit_that_keeps_size_and_mtime_is_still_seen(project, monkeypatch):
    monkeypatch.setenv("CUKILN_CACHE", str(project.folder / "cache"))
    root, size = project.folder / "p", 1 << 21
    project.write({"p/big.h": "a" * size})
    eventually(lambda: paths(root) and list(project.folder.glob("cache/hashes/*")))
    before, status = read_folder(root, (), pytest.fail), (root / "big.h").stat()
    project.write({"p/big.h": "b" * size})
    os.utime(root / "big.h", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read_folder(root, (), pytest.fail).digest != before.digest
