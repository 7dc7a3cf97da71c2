"""Workers, the queue, toolchains, storage and savings."""

from fastapi import APIRouter, Request, Response

from cukiln import catalog
from cukiln.api.access import TheService
from cukiln.app.browsing import usage
from cukiln.app.engine import fleet
from cukiln.web.rendering import render

router = APIRouter()


@router.get("/fleet")
def show_fleet(request: Request, service: TheService) -> Response:
    return render(
        request,
        "fleet.html",
        workers=fleet.live_workers(service),
        running=usage.running(service),
        queue=usage.queue(service),
        savings=usage.savings(service),
        days=usage.DAYS,
        storage=usage.storage(service),
        toolchains=catalog.toolchains().values(),
    )
