"""Routes that say what the service has: recipes and their flags, toolchains and workers."""

from typing import Any

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool

from cukiln import catalog
from cukiln.api.access import ThePaging, TheService, builder
from cukiln.api.bodies import json_body, read_model
from cukiln.app import documents
from cukiln.app.documents import Page
from cukiln.app.engine import fleet
from cukiln.app.intake.flag_form import FlagForm, flag_form
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest
from cukiln.core.sources.file_names import RECIPE_FILE
from cukiln.protocol.messages import Worker

router = APIRouter(tags=["service"])


@router.get("/recipes")
def list_recipes(page: ThePaging) -> Page[documents.Recipe]:
    """The bundled recipes."""
    return page.cut(
        [
            documents.Recipe(
                name=name,
                description=recipe.description,
                has_sources=recipe.source is not None or catalog.has_sources(folder),
            )
            for name, folder in catalog.recipe_folders().items()
            for recipe in [catalog.read_recipe(folder / RECIPE_FILE)]
        ]
    )


@router.get("/recipes/schema")
def get_recipe_schema() -> dict[str, Any]:
    """The JSON Schema of cukiln.toml."""
    return Recipe.model_json_schema()


@router.get("/toolchains")
def list_toolchains(page: ThePaging) -> Page[documents.Toolchain]:
    """The bundled toolchains."""
    return page.cut(
        [
            documents.Toolchain(
                name=lock.name,
                digest=lock.digest,
                nvcc=lock.nvcc,
                archs=list(lock.archs),
                download_bytes=sum(package.size for package in lock.packages),
            )
            for lock in catalog.toolchains().values()
        ]
    )


@router.get("/workers")
def list_workers(service: TheService, page: ThePaging) -> Page[Worker]:
    """The workers that have lately reported to the service."""
    return page.cut(fleet.live_workers(service))


@router.post(
    "/recipes/flags", dependencies=[Depends(builder)], openapi_extra=json_body(BuildRequest)
)
async def get_flag_form(request: Request, service: TheService) -> FlagForm:
    """The body is that of POST /builds, as far as it is known. Nothing is built."""
    asked = await read_model(request, BuildRequest)
    return await run_in_threadpool(flag_form, service.blobs, asked)
