"""Finds the service that the environment means."""

import os
from collections.abc import Callable

from cukiln.client.calls import Client
from cukiln.client.local.launch import connect_local


def remote_url() -> str | None:
    return os.environ.get("CUKILN_URL") or None


def connect(notify: Callable[[str], None] = lambda message: None) -> Client:
    """A client for CUKILN_URL, or else for the local service, which is started if need be."""
    url = remote_url()
    client = Client(url, os.environ.get("CUKILN_TOKEN")) if url else connect_local(notify)
    client.transport.notify = notify
    return client
