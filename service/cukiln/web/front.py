"""Gives the API its own routes, and the dashboard every other address."""

from functools import cached_property

from fastapi import FastAPI
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send


class WithDashboard:
    def __init__(self, api: FastAPI) -> None:
        self._api = api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._dashboard if self._is_page(scope) else self._api
        await app(scope, receive, send)

    def _is_page(self, scope: Scope) -> bool:
        if scope["type"] != "http" or scope["path"].startswith(("/api/", "/hooks/", "/indexes/")):
            return False
        return all(route.matches(dict(scope))[0] == Match.NONE for route in self._api.routes)

    @cached_property
    def _dashboard(self) -> ASGIApp:
        # Imported late, so that a service which only builds starts no slower for it.
        from cukiln.web.application import create_dashboard

        return create_dashboard(self._api)
