"""The corpus's projects, and their sources from the package index that pip uses."""

import hashlib
import html
import os
import re
import subprocess
import sys
import tarfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

from pip._internal.models.index import PyPI

from cukiln.folders import cache_folder

_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    sha256: str
    options: str
    folder: str = "."
    command: str = "build"
    most_compiles: int | None = None

    def unpack(self, parent: Path) -> Path:
        """Returns the folder to build."""
        with tarfile.open(self._archive()) as archive:
            archive.extractall(parent, filter="data")
        return parent / f"{self.name}-{self.version}" / self.folder

    def _archive(self) -> Path:
        name = f"{self.name}-{self.version}.tar.gz"
        file = cache_folder() / "corpus" / self.sha256
        if not file.exists():
            content = _get(self._url(name))
            if (found := hashlib.sha256(content).hexdigest()) != self.sha256:
                raise SystemExit(f"{name} has the SHA-256 {found}, not {self.sha256}.")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.with_suffix(".partial").write_bytes(content)
            file.with_suffix(".partial").replace(file)
        return file

    def _url(self, file_name: str) -> str:
        """Not by `pip download`, which would run the project's setup.py outside any sandbox."""
        page = f"{_index().rstrip('/')}/{self.name.replace('_', '-')}/"
        links = map(html.unescape, re.findall(r'href="([^"]+)"', _get(page).decode()))
        for link in links:
            if link.partition("#")[0].endswith(file_name):
                return urljoin(page, link)
        raise SystemExit(f"The package index has no {file_name}.")


def projects() -> dict[str, Project]:
    tables = tomllib.loads(Path(__file__).with_name("projects.toml").read_text())
    return {name: Project(name, **table) for name, table in tables.items()}


def _index() -> str:
    ask = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    configured = subprocess.run(ask, capture_output=True, text=True).stdout.strip()
    return os.environ.get("PIP_INDEX_URL") or configured or PyPI.simple_url


def _get(url: str) -> bytes:
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as answer:
        return bytes(answer.read())
