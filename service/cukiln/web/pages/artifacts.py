"""A build's artifacts, where each one runs, and the downloads, which are the API's own."""

from fastapi import APIRouter, Response

from cukiln.api import artifacts, kernels, proof
from cukiln.api.access import TheBuild, TheService
from cukiln.app.browsing import artifact_search
from cukiln.app.builds import views
from cukiln.binaries.runs_on import Machine
from cukiln.core.problems import RefusedError
from cukiln.web.build_pages import ThePage, Words

router = APIRouter(prefix="/builds/{id}")
router.get("/bundle")(proof.get_bundle)
router.get("/provenance")(proof.get_provenance)
router.get("/sbom")(proof.get_sbom)


@router.get("/files/{path:path}")
def download(
    build: TheBuild, service: TheService, path: str, if_none_match: artifacts.KnownETag = ""
) -> Response:
    name = artifact_search.download_name(service, build, path)
    return artifacts.download(service, build, path, name, if_none_match)


@router.get("/artifacts")
def list_artifacts(page: ThePage, q: Words = "") -> Response:
    found, cursor = artifact_search.search(page.service, page.row.seq, q, page.paging)
    totals = artifact_search.totals(page.service, page.row.seq)
    return page.render("artifacts.html", artifacts=found, cursor=cursor, totals=totals)


@router.get("/artifacts/{path:path}")
def show_artifact(page: ThePage, path: str) -> Response:
    artifact = views.find_artifact(page.service, page.row.seq, path)
    try:
        runs_on, fault = kernels.get_runs_on(page.row, page.service, path, Machine()), None
    except RefusedError as error:
        runs_on, fault = None, error.cause
    return page.render(
        "artifact.html", artifact=artifact, runs_on=runs_on, fault=fault, is_live=False
    )
