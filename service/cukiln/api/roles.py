"""Writes each route's role into the OpenAPI document, as read from the route's dependencies."""

from collections.abc import Iterator
from typing import Any

from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute, iter_route_contexts

from cukiln.api.access import GUARDS
from cukiln.api.errors import Api
from cukiln.core.states import Role

ROLE_KEY = "x-role"
"""In an operation, the lowest role that may call it. One that needs no token lacks the key."""


class ApiWithRoles(Api):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        for route in iter_route_contexts(self.routes):
            if not (isinstance(route.original_route, APIRoute) and route.include_in_schema):
                continue
            if roles := set(_roles_checked_by(route.dependant)):
                for method in route.methods or ():
                    operation = document["paths"][route.path_format][method.lower()]
                    operation[ROLE_KEY] = max(roles, key=list(Role).index).value
        return document


def _roles_checked_by(dependant: Dependant) -> Iterator[Role]:
    for each in dependant.dependencies:
        if each.call in GUARDS:
            yield GUARDS[each.call]
        yield from _roles_checked_by(each)
