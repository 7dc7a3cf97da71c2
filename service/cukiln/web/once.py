"""Acts on a form once, however often a reload or a double click sends it."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from fastapi import Depends, Request
from fastapi.responses import RedirectResponse

from cukiln.api.access import TheService
from cukiln.app.access import sessions
from cukiln.core.digest import key_of
from cukiln.web.signing_in import DetourError, TheForm, own_page


def _sent_once(request: Request, service: TheService, form: TheForm) -> Iterator[None]:
    """`once` is new each time that a page is opened. A repeat leads back to the form's page."""
    key = key_of(request.scope["path"], form.multi_items())
    if form.get("once") and not sessions.claim_form(service, key):
        sender = urlsplit(request.headers.get("referer", "")).path
        raise DetourError(RedirectResponse(own_page(sender), 303))
    try:
        yield
    except Exception:
        # Nothing was done, so it may be sent again.
        sessions.end(service, key)
        raise


ONCE = Depends(_sent_once, scope="function")
"""For each route that makes something new."""
