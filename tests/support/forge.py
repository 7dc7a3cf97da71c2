"""A git host on loopback: git's own HTTP backend, the LFS batch API, files and redirects."""

import base64
import hashlib
import json
import os
import socket
import struct
import subprocess
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "a-secret-of-the-tests"
AUTHORIZATION = "Basic " + base64.b64encode(f"builder:{SECRET}".encode()).decode()
_GIT_SETTINGS = {
    "HOME": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "cukiln tests" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "tests@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


def git_environment() -> dict[str, str]:
    """The PATH is read late, since support.programs may add git to it."""
    return _GIT_SETTINGS | {"PATH": os.environ["PATH"]}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def lfs_pointer(content):
    version = "version https://git-lfs.github.com/spec/v1"
    return f"{version}\noid sha256:{sha256(content)}\nsize {len(content)}\n"


class Repository:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.name = folder.name
        folder.mkdir(parents=True)
        self.git("init", "--initial-branch=main")

    def git(self, *argv):
        ran = subprocess.run(
            ["git", *argv], cwd=self.folder, env=git_environment(), capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def commit(self, files):
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)
            self.git("add", path)
        self.git("commit", "--allow-empty", "--message", "Change")
        return self.git("rev-parse", "HEAD")

    def add_submodule(self, path, url, commit):
        self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        return self.commit({".gitmodules": f'[submodule "m"]\npath = {path}\nurl = {url}\n'})

    def source(self, ref=None, **more):
        return {"git": {"url": self.url, "ref": ref, **more}}


class Forge:
    """All under /private needs the secret."""

    def __init__(self, root, port):
        self.root, self.port, self.url = root, port, f"http://127.0.0.1:{port}"
        self.files, self.redirects, self.lfs_links = {}, {}, {}
        self.seen = []
        """The path and the Authorization header of each request."""
        self.anonymous_faults = {}
        """By a repository's name, the fault for each request that has no credential."""
        self._faults = {}

    def fail(self, url, *faults):
        """Its next requests each get None, a status, (status, headers), "reset" or "half"."""
        self._faults[url.partition("?")[0].removeprefix(self.url)] = list(faults)

    def next_fault(self, path):
        return self._faults[path].pop(0) if self._faults.get(path) else None

    def repository(self, files, under="public"):
        path = f"{under}/{uuid.uuid4().hex}.git"
        repository = Repository(self.root / path, f"{self.url}/{path}")
        repository.head = repository.commit(files)
        return repository

    def file(self, content, name="file", under="public"):
        path = f"/{under}/{uuid.uuid4().hex}/{name}"
        self.files[path] = content
        return self.url + path

    def redirect(self, target, under="public"):
        path = f"/{under}/{uuid.uuid4().hex}"
        self.redirects[path] = target
        return self.url + path

    def in_lfs(self, content, under="public"):
        self.lfs_links[sha256(content)] = self.file(content, under=under) + "?signature=hidden"
        return lfs_pointer(content)

    def requests_for(self, url):
        return [seen for seen in self.seen if seen[0].startswith(url.removeprefix(self.url))]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, authorization = self.server.forge, self.headers["Authorization"]
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path, _, query = self.path.partition("?")
        forge.seen.append((path, authorization))
        moved = "/".join(path.split("/")[:3])
        limit = None if authorization else forge.anonymous_faults.get(moved.rpartition("/")[2])
        self.fault = fault = limit or forge.next_fault(path)
        if fault == "reset":
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.request.close()
        elif fault and fault != "half":
            status, headers = fault if isinstance(fault, tuple) else (fault, {})
            self._answer(status, headers=headers)
        elif path.startswith("/private/") and authorization != AUTHORIZATION:
            self._answer(401)
        elif moved in forge.redirects:
            location = forge.redirects[moved] + self.path.removeprefix(moved)
            self._answer(307, headers={"Location": location})
        elif path in forge.files:
            self._answer(200, forge.files[path])
        elif path.endswith("/info/lfs/objects/batch"):
            for each in (objects := json.loads(body)["objects"]):
                if each["oid"] in forge.lfs_links:
                    each["actions"] = {"download": {"href": forge.lfs_links[each["oid"]]}}
            self._answer(200, json.dumps({"objects": objects}).encode())
        else:
            self._run_git(path, query, body)

    do_POST = do_GET

    def do_HEAD(self):
        self.server.forge.seen.append((self.path, None))
        self.fault = None
        self._answer(404)

    def _run_git(self, path, query, body):
        variables = git_environment() | {
            "GIT_PROJECT_ROOT": str(self.server.forge.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        ran = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        )
        head, _, content = ran.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._answer(int(headers.pop("Status", "200")[:3]), content, headers)

    def _answer(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if self.fault == "half" else content)

    def log_message(self, *_):
        pass


@contextmanager
def running_forge(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.forge = Forge(root, server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.forge
        server.shutdown()
