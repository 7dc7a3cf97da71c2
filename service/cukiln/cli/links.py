"""Links to the dashboard."""

import sys
from contextlib import suppress

from cukiln.client import Build, Client
from cukiln.client.discovery import remote_url
from cukiln.core.problems import CukilnError


def signed_in(client: Client, url: str) -> str:
    return f"{url}?code={client.request('POST', '/sign-in-codes')['code']}"


def build_link(client: Client, build: Build) -> str:
    """Signed in only for the local service and on a terminal, so that no CI log holds a code."""
    if sys.stderr.isatty() and not remote_url():
        with suppress(CukilnError):  # The plain link works too.
            return signed_in(client, build.url)
    return build.url
