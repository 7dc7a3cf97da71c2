"""Spills where a compile lacked -Xptxas=-v: it is repeated with it, and only its log is used."""

import json
from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, select, update

from cukiln.app.builds.logs import read_log
from cukiln.app.kernels import report
from cukiln.app.kernels.gather import columns, with_said
from cukiln.binaries import ptxas_log
from cukiln.core.actions.action import Action, Result
from cukiln.core.kernels.rows import Kernel
from cukiln.core.plan.steps import Step
from cukiln.store.blobs import BlobStore
from cukiln.store.database import batches
from cukiln.store.tables.builds import steps
from cukiln.store.tables.kernels import UNKNOWN, kernels

_UNMEASURED = (kernels.c.spills == UNKNOWN) & (kernels.c.registers != UNKNOWN)


def needed(connection: Connection, blobs: BlobStore, seq: int) -> dict[str, Action]:
    """What to run, by the name of the step that it repeats."""
    lacking = select(kernels.c.step).filter_by(build=seq).where(_UNMEASURED).distinct()
    probes = {}
    for batch in batches(filter(None, connection.scalars(lacking).all())):
        specs = select(steps.c.spec).filter_by(build=seq).where(steps.c.name.in_(batch))
        for step in map(Step.model_validate_json, connection.scalars(specs)):
            if not step.inputs and blobs.is_intact(step.action.tree):
                program, *options = step.action.argv
                probes[step.name] = step.action.changed(argv=(program, "-Xptxas=-v", *options))
    return probes


def record(
    connection: Connection, blobs: BlobStore, seq: int, results: Mapping[str, Result]
) -> None:
    """Fills in the report from the results of `needed`, by the same names."""
    said = {
        name: ptxas_log.read_log(read_log(blobs, result.log).decode(errors="replace"))
        for name, result in results.items()
    }
    changes = []
    for row in connection.execute(select(kernels).filter_by(build=seq).where(_UNMEASURED)):
        kernel = Kernel.model_validate_json(row.document)
        if figures := said.get(row.step, {}).get((kernel.arch, kernel.symbol)):
            measured = with_said(kernel, figures, json.loads(row.callees))
            changes.append(columns(measured) | {"place": row.number})
    if changes:
        the_row = update(kernels).filter_by(build=seq).where(kernels.c.number == bindparam("place"))
        connection.execute(the_row, changes)
        report.save_summary(connection, seq, report.stored_summary(connection, seq))
