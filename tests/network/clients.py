"""`clients.py URL REPOSITORY FOLDER NAME…` makes one call with each client, and prints the errors.

It is a program, since libraries read their proxies and authorities once for a process.
"""

import json
import sys
import time
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

from cukiln.client.transport import Transport
from cukiln.conda.download import Origin, download_archives
from cukiln.conda.rattler_process import ask_rattler
from cukiln.core.digest import digest_of
from cukiln.core.problems import CukilnError
from cukiln.core.sources.urls import AllowList, Credentials, Url
from cukiln.core.toolchains.lock import PinnedWheel
from cukiln.pypi.uv import ask_uv
from cukiln.settings import Settings
from cukiln.store.bucket import Bucket
from cukiln_worker.fetch.mirror import open_mirror
from cukiln_worker.fetch.network import Network

url, repository, folder, *names = sys.argv[1:]


def git():
    # As by default, only public hosts are allowed; and this machine can look up no outside name.
    allowed = AllowList(url if "127.0.0.1" in url else "http://,https://")
    network = Network(allowed, Credentials(), Event(), time.monotonic() + 600, lambda _: [])
    with open_mirror(Url.parse(url + repository), network, Path(folder)) as mirror:
        mirror.fetch("main", None)


def packages():
    wheel = PinnedWheel(file="a-1-py3-none-any.whl", sha256=digest_of(b"{}"))
    download_archives([wheel], Path(folder), Origin(lambda _: f"{url}/file", ""), lambda *_: None)


def cli():
    with Transport(url, None).open("GET", "/file") as answer:
        assert answer.json() == {}


def uv():
    ask_uv(Settings(cache=folder, python_index=f"{url}/uv"), "3.11", ["a"])


def rattler():
    channel = f"{url}/rattler"
    ask_rattler("solve", "", channel_url=channel, specs=["a"], preferred=[], repodata=folder)


def s3():
    Bucket(urlsplit(f"s3://key:secret@s3?endpoint={url}")).head("0" * 64)


def error_of(name):
    try:
        globals()[name]()
    except CukilnError as error:
        return str(error)


print(json.dumps({name: error_of(name) for name in names}))
