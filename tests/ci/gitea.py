"""A real Gitea on loopback, which calls nothing else and never runs as root."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from support.service import eventually

from cukiln.conda.install import install_lock
from cukiln.core.toolchains.lock import Lock
from cukiln.settings import Settings

PASSWORD = "a-password-of-the-tests"
CONFIG = """
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 120
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, url, command):
        self.url, self._command = url, command

    def account(self, name):
        """An API client, whose `token` has just the scopes that the manual asks for."""
        self._command(
            *("admin", "user", "create", "--username", name, "--password", PASSWORD),
            *("--email", f"{name}@example.invalid", "--must-change-password=false"),
        )
        api = httpx.Client(base_url=f"{self.url}/api/v1", auth=(name, PASSWORD), timeout=60)
        scopes = {"name": "cukiln", "scopes": ["write:repository", "write:issue"]}
        api.token = api.post(f"/users/{name}/tokens", json=scopes).raise_for_status().json()["sha1"]
        return api


def _program():
    settings = Settings()
    lock = Lock.model_validate_json(Path(__file__).with_name("gitea.json").read_bytes())
    prefix = install_lock(
        lock,
        settings.cache,
        mirror=settings.conda_mirror,
        target_prefix=None,
        progress=lambda done, total: None,
    )
    return prefix / "bin" / "gitea"


@contextmanager
def running_gitea():
    user = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # That user can enter neither pytest's folders nor root's cache.
    with tempfile.TemporaryDirectory(prefix="cukiln-gitea-") as name:
        folder = Path(name)
        program, config = shutil.copy(_program(), folder / "gitea"), folder / "app.ini"
        config.write_text(CONFIG.format(user=user.pw_name, folder=folder, port=port))
        variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": name, "USER": user.pw_name}
        options = {"cwd": folder, "env": variables}
        if os.getuid() == 0:
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (folder, config):
                os.chown(path, user.pw_uid, user.pw_gid)

        def command(*words):
            subprocess.run([program, "--config", config, *words], check=True, **options)

        url = f"http://127.0.0.1:{port}"
        with subprocess.Popen([program, "--config", config, "web"], **options) as process:

            def is_up():
                assert process.poll() is None, "Gitea did not start"
                with suppress(httpx.HTTPError):
                    return httpx.get(f"{url}/api/v1/version").is_success

            try:
                eventually(is_up)
                yield Gitea(url, command)
            finally:
                process.kill()
