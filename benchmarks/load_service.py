"""A real service in a temporary home, for the load measurements."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

TIMEOUT_SECONDS = 1800


class Served:
    def __init__(self, home: Path, env: dict[str, str], api: subprocess.Popen[bytes]) -> None:
        self.home, self.env, self.api = home, env, api
        while not (home / "service.json").exists():
            require(api.poll() is None, "the service did not start")
            time.sleep(0.1)
        self.url: str = json.loads((home / "service.json").read_text())["url"]
        self.http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {env['CUKILN_ADMIN_TOKEN']}"},
            timeout=TIMEOUT_SECONDS,
            limits=httpx.Limits(max_connections=None),
        )

    @contextmanager
    def worker(self) -> Iterator[subprocess.Popen[bytes]]:
        with _running(self.env, "worker") as process:
            yield process

    def submit(self, files: dict[str, str], script: str | None = None, wait: float = 0) -> Any:
        """With a script, the build runs that and publishes `made`; without, it compiles."""
        body: dict[str, object] = {"source": {"files": files}, "toolchain": "cuda-13.0"}
        if script:
            body["recipe"] = {"command": {"run": ["sh", "-c", script], "artifacts": ["made"]}}
        else:
            body["archs"] = ["80"]
        answer = self.http.post("/builds", json=body, params={"wait": wait})
        build = answer.raise_for_status().json()
        require(not wait or build["status"] == "succeeded", str(build["problems"]))
        return build


@contextmanager
def served() -> Iterator[Served]:
    """With no worker yet."""
    env = {k: v for k, v in os.environ.items() if k == "CUKILN_CACHE" or "CUKILN_" not in k}
    with tempfile.TemporaryDirectory(prefix="cukiln-load-") as home:
        env |= {
            "CUKILN_HOME": home,
            "CUKILN_ADMIN_TOKEN": secrets.token_hex(16),
            "CUKILN_LOG_LEVEL": "warning",
        }
        with _running(env, "serve", "--port=0", "--no-worker") as api:
            service = Served(Path(home), env, api)
            with service.http:
                yield service


def require(holds: object, fault: str) -> None:
    if not holds:
        raise RuntimeError(f"The measurement is void: {fault}.")


@contextmanager
def _running(env: dict[str, str], *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([sys.executable, "-m", "cukiln", *arguments], env=env) as process:
        try:
            yield process
        finally:
            process.terminate()
