"""A small conda channel of made-up packages, served over HTTP on loopback."""

import io
import json
import tarfile
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event
from typing import Any

from cukiln.core.digest import digest_of
from cukiln.core.toolchains.lock import Package

_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


class Mirror(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.archives: dict[str, bytes] = {}
        self.records: dict[str, dict[str, Any]] = {}
        self.downloads: list[str] = []
        self.half_sent = Event()
        self.may_finish = Event()
        """While this is clear, each download hangs half-way."""
        self.may_finish.set()

    def publish(self, name: str, version: str = "1.0", depends: Sequence[str] = ()) -> Package:
        """A package with one program, which prints its version and its prefix."""
        index = {"name": name, "version": version, "build": "0", "build_number": 0}
        index |= {"depends": list(depends), "subdir": "linux-64", "timestamp": 1_700_000_000_000}
        files = {
            "info/index.json": json.dumps(index),
            "info/files": f"bin/{name}\nshare/{name}\n",
            f"share/{name}": "It names no prefix, so it is linked and not copied.",
            "info/has_prefix": f"{_PLACEHOLDER} text bin/{name}\n",
            f"bin/{name}": f"#!/bin/sh\necho {version} {_PLACEHOLDER}\n",
        }
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o775
                archive.addfile(member, io.BytesIO(text.encode()))
        file, content = f"{name}-{version}-0.tar.bz2", buffer.getvalue()
        self.archives[file] = content
        self.records[file] = index | {"sha256": digest_of(content), "size": len(content)}
        return Package(subdir="linux-64", file=file, sha256=digest_of(content), size=len(content))


class _Handler(BaseHTTPRequestHandler):
    server: Mirror

    def do_GET(self) -> None:
        folder, _, file = self.path.rpartition("/")
        has_packages = folder == "/conda-forge/linux-64"
        if file == "repodata.json":
            records = self.server.records if has_packages else {}
            self.wfile.write(self._announce(json.dumps({"packages": records}).encode()))
        elif has_packages and file in self.server.archives:
            self.server.downloads.append(file)
            content = self._announce(self.server.archives[file])
            self.wfile.write(content[: len(content) // 2])
            self.server.half_sent.set()
            self.server.may_finish.wait(60)
            self.wfile.write(content[len(content) // 2 :])
        else:
            self.send_error(404)

    def do_HEAD(self) -> None:
        self.send_error(404)

    def _announce(self, content: bytes) -> bytes:
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps the test's output clean."""
