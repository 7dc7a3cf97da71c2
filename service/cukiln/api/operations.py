"""Routes for those who run the service: readiness, metrics and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from cukiln import __version__
from cukiln.api import errors
from cukiln.api.access import ThePaging, TheService, admin, viewer
from cukiln.app.access import audit
from cukiln.app.access.audit import AuditEntry
from cukiln.app.documents import Health, Page
from cukiln.core.problems import ServiceError

router = APIRouter(tags=["service"])
outer_router = APIRouter(tags=["service"], responses=errors.RESPONSES)


@router.get("/audit", dependencies=[Depends(admin)])
def list_audit(
    service: TheService,
    page: ThePaging,
    token: Annotated[str | None, Query(description="Only what this token (by id) did.")] = None,
) -> Page[AuditEntry]:
    """Who changed what, or tried to. The newest first."""
    return audit.list_entries(service, page, token)


@outer_router.get("/readyz")
def readiness(request: Request) -> Health:
    """503 unless the database, the blob store and the broker answer. It needs no token."""
    if parts := request.state.readiness.unusable_parts():
        cause = f"The service cannot use its {' or its '.join(parts)}."
        raise ServiceError("not-ready", cause, "Its log says why.")
    return Health(version=__version__)


@outer_router.get("/metrics", dependencies=[Depends(viewer)], response_class=Response)
def get_metrics(request: Request, service: TheService) -> Response:
    """In Prometheus's text format. Every API process reports on the whole service."""
    # Imported late, so that a service which nobody scrapes starts no slower for it.
    from prometheus_client import generate_latest

    from cukiln.app.monitoring.metrics import Metrics

    request.state.traffic.store()
    return Response(generate_latest(Metrics(service)), media_type="text/plain; version=0.0.4")
