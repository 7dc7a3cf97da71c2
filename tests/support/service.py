"""A real `cukiln serve`, and short ways to use its REST API."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx

TOKEN = "admin-token-of-the-tests"
TOOLCHAIN = "cuda-13.0"


def kernel(body="*out = 1;", name="k"):
    """A tiny source that no other test has compiled."""
    unique = f"{name}_{uuid.uuid4().hex}"
    return f'extern "C" __global__ void {unique}(float* out) {{\n  {body}\n}}\n'


def eventually(probe, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(pause)
    return value


def clean_environment():
    return {
        k: v for k, v in os.environ.items() if not k.startswith("CUKILN_") or k == "CUKILN_CACHE"
    }


class RunningService:
    def __init__(self, home, url, process, settings):
        self.home, self.url, self.process, self.token = home, url, process, TOKEN
        self.settings = settings
        self.env = clean_environment() | {"CUKILN_URL": url, "CUKILN_TOKEN": TOKEN}
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=900)

    def post(self, files=None, wait=0, **request):
        body = {"archs": ["80"], "toolchain": TOOLCHAIN} | request
        if files is not None:
            body["source"] = {"files": files}
        return self.http.post("/builds", params={"wait": wait}, json=body)

    def submit(self, files=None, wait=0, **request):
        response = self.post(files, wait, **request)
        assert response.status_code == 202, response.text
        return response.json()

    def finish(self, build):
        return self.get(build, wait=800)

    def get(self, build, **params):
        return self.http.get(f"/builds/{build['id']}", params=params).raise_for_status().json()

    def build(self, files=None, **request):
        build = self.submit(files, wait=800, **request)
        assert build["status"] == "succeeded", (build["problems"], self.log(build)[-3000:])
        return build

    def refusal(self, files=None, **request):
        response = self.post(files, **request)
        assert response.status_code == 422, response.text
        return response.json()

    def items(self, path, **params):
        while True:
            page = self.http.get(path, params=params).raise_for_status().json()
            yield from page["items"]
            if not page["next"]:
                return
            params["cursor"] = page["next"]

    def hashes(self, build):
        return {a["path"]: a["sha256"] for a in self.items(f"/builds/{build['id']}/artifacts")}

    def steps(self, build):
        return {step["name"]: step for step in self.items(f"/builds/{build['id']}/steps")}

    def read(self, build, path):
        url = f"/builds/{build['id']}/artifacts/{quote(path)}"
        return self.http.get(url).raise_for_status().content

    def log(self, build):
        return self.http.get(f"/builds/{build['id']}/log").raise_for_status().text

    @contextmanager
    def worker(self, **settings):
        """One more worker process."""
        env = self.settings | _variables(settings)
        with _ending(subprocess.Popen([sys.executable, "-m", "cukiln_worker"], env=env)) as process:
            yield process


@contextmanager
def running_service(home, *options, env=None, **settings):
    """Keywords are settings: jobs=1 sets CUKILN_JOBS."""
    variables = clean_environment() | (env or {})
    variables |= _variables({"home": home, "admin_token": TOKEN, "jobs": 2} | settings)
    paths = filter(None, [str(Path(__file__).with_name("guard")), variables.get("PYTHONPATH")])
    variables["PYTHONPATH"] = os.pathsep.join(paths)
    command = [sys.executable, "-m", "cukiln", "serve", "--port", "0", *options]
    with _ending(subprocess.Popen(command, env=variables)) as process:

        def address():
            assert process.poll() is None, "the service did not start"
            with suppress(OSError, ValueError, httpx.HTTPError):
                url = json.loads((home / "service.json").read_text())["url"]
                return httpx.get(f"{url}/healthz").is_success and url

        started = RunningService(home, eventually(address, 300), process, variables)
        with started.http:
            yield started


def _variables(settings):
    return {f"CUKILN_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def _ending(process):
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
