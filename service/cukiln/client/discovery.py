"""Finds the service that the environment means."""

import os
from collections.abc import Callable

from cukiln.client.calls import Client
from cukiln.client.local.launch import connect_local


def remote_url() -> str | None:
    return os.environ.get("CUKILN_URL") or None


def connect(notify: Callable[[str], None] = lambda message: None) -> Client:
    """A client for CUKILN_URL, or else for the local service, which is started if need be."""
    if url := remote_url():
        return Client(url, os.environ.get("CUKILN_TOKEN"))
    return connect_local(notify)
