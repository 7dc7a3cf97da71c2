import subprocess

from cukiln.client.sources.history import write_history


def checkout_with_a_commit(folder):
    folder.mkdir()
    git = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", folder.name], check=True)
    return subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, check=True).stdout


def test_in_another_repositorys_hook_the_history_is_still_the_folders_own(tmp_path, monkeypatch):
    own, other = (checkout_with_a_commit(tmp_path / name) for name in ("own", "other"))
    assert own != other
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
    _, files = write_history(tmp_path / "own", tmp_path)
    assert files[".git/HEAD"].read_bytes() == own
