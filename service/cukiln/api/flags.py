"""The route behind `cukiln build --ask` and any form for a recipe's flags."""

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool

from cukiln.api.access import TheService, builder
from cukiln.api.bodies import json_body, read_model
from cukiln.app.intake.flag_form import FlagForm, flag_form
from cukiln.core.request import BuildRequest

router = APIRouter(tags=["service"], dependencies=[Depends(builder)])


@router.post("/recipes/flags", openapi_extra=json_body(BuildRequest))
async def get_flag_form(request: Request, service: TheService) -> FlagForm:
    """The body is that of POST /builds, as far as it is known. Nothing is built."""
    asked = await read_model(request, BuildRequest)
    return await run_in_threadpool(flag_form, service.blobs, asked)
