"""Puts the routes together as one ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, Depends, FastAPI

from cukiln import __version__
from cukiln.api import (
    artifacts,
    benchmarks,
    builds,
    catalog,
    errors,
    indexes,
    kernels,
    operations,
    profiles,
    projects,
    proof,
    sign_in,
    sources,
    storage,
    tokens,
    workstation,
)
from cukiln.api.access import viewer
from cukiln.api.bodies import LimitBodies
from cukiln.api.roles import ApiWithRoles
from cukiln.api.watching import Watcher
from cukiln.app.access.tokens import ensure_token
from cukiln.app.ci import courier
from cukiln.app.documents import Health
from cukiln.app.service import Service
from cukiln.app.sweeper import sweeping
from cukiln.core.states import Role

PREFIX = "/api/v1"


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        if secret := service.settings.admin_token:
            ensure_token(service, "CUKILN_ADMIN_TOKEN", secret.get_secret_value(), Role.ADMIN)
        with courier.running(service), sweeping(service):
            yield

    app = ApiWithRoles(
        title="cukiln",
        summary="A reproducible build service for CUDA code",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.watcher = Watcher(service)
    app.add_middleware(LimitBodies)
    errors.install(app)

    api = APIRouter(prefix=PREFIX, dependencies=[Depends(viewer)], responses=errors.RESPONSES)
    of_builds = (sources, builds, artifacts, kernels, benchmarks, proof, profiles, workstation)
    for module in (*of_builds, catalog, indexes, tokens, storage, sign_in, projects, operations):
        api.include_router(module.router)
    app.include_router(api)
    app.include_router(indexes.simple_router, responses=errors.RESPONSES)
    app.include_router(indexes.simple_router, prefix=PREFIX, include_in_schema=False)
    app.include_router(operations.outer_router)
    app.include_router(proof.public_router)
    app.include_router(projects.public_router)

    @app.get("/healthz", tags=["service"])
    async def health() -> Health:
        """Answers for as long as the API's process runs."""
        return Health(version=__version__)

    return app
