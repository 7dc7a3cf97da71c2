"""Finds the build that gates and benchmarks compare with."""

from sqlalchemy import select

from cukiln.app.builds.matrices import counterpart, is_matrix
from cukiln.app.engine.records import Build
from cukiln.app.kernels import report
from cukiln.core.states import BuildStatus
from cukiln.store.blobs import BlobLostError
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds


def baseline_of(of: Build) -> Record | str:
    """Its row, with its kernel report made. Or else why there is none, as a clause."""
    with of.service.database.read() as connection:
        build_id = of.request.baseline and (
            counterpart(connection, of.request) or of.request.baseline
        )
        build = connection.execute(select(builds).filter_by(id=build_id)).first()
    if build is None:
        return f"the baseline {build_id} no longer exists" if build_id else "there is no baseline"
    if not BuildStatus(build.status).is_final:
        return f"the baseline {build.id} has not ended"
    if is_matrix(build):
        return f"the baseline {build.id} is a matrix with no build like this one"
    if build.likenesses:
        return f"the baseline {build.id} is a draft"
    if not report.is_complete(of.service, build):
        return f"the baseline {build.id} did not build ({build.status})"
    try:
        report.make(of.service, build.seq)
    except BlobLostError:
        return f"the artifacts of the baseline {build.id} are no longer stored"
    return build
