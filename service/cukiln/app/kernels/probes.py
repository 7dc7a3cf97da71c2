"""Spills where a compile lacked -Xptxas=-v: it is repeated with it, and only its log is used."""

import json
from collections.abc import Mapping

from sqlalchemy import bindparam, select, update

from cukiln.app.builds.logs import read_log
from cukiln.app.caches.compile_cache import repeatable
from cukiln.app.engine.records import read_steps
from cukiln.app.kernels import report
from cukiln.app.kernels.gather import columns, with_spills
from cukiln.app.service import Service
from cukiln.binaries import ptxas_log
from cukiln.core.actions.action import Action, Result
from cukiln.core.kernels.rows import Kernel
from cukiln.store.tables.builds import steps
from cukiln.store.tables.kernels import UNKNOWN, kernels

_UNMEASURED = (kernels.c.spills == UNKNOWN) & (kernels.c.registers != UNKNOWN)


def can_measure(service: Service, seq: int) -> bool:
    """Whether the build itself compiled any of the kernels whose spills are unknown."""
    own = (
        select(kernels.c.step).filter_by(build=seq).where(_UNMEASURED, kernels.c.step.is_not(None))
    )
    with service.database.read() as connection:
        return connection.scalar(own.limit(1)) is not None


def needed(service: Service, seq: int) -> dict[str, Action]:
    """What to run, by the name of the step that it repeats."""
    lacking = select(kernels.c.step).filter_by(build=seq).where(_UNMEASURED)
    with service.database.read() as connection:
        found = read_steps(connection, seq, steps.c.name.in_(lacking))
    probes = {}
    for each in found:
        step = each.step
        if not step.inputs and (action := repeatable(service.blobs, step.action, each.result)):
            program, *options = action.argv
            probes[step.name] = action.changed(argv=(program, "-Xptxas=-v", *options))
    return probes


def record(service: Service, seq: int, results: Mapping[str, Result]) -> None:
    """Fills in the report from the results of `needed`, by the same names."""
    said = {
        name: ptxas_log.read_log(read_log(service.blobs, result.log).decode(errors="replace"))
        for name, result in results.items()
    }
    with service.database.read() as connection:
        unmeasured = connection.execute(
            select(kernels).filter_by(build=seq).where(_UNMEASURED)
        ).all()
    changes = []
    for row in unmeasured:
        kernel = Kernel.model_validate_json(row.document)
        if figures := said.get(row.step, {}).get((kernel.arch, kernel.symbol)):
            measured = with_spills(kernel, figures, json.loads(row.callees))
            changes.append(columns(measured) | {"place": row.number})
    if changes:
        the_row = update(kernels).filter_by(build=seq).where(kernels.c.number == bindparam("place"))
        with service.database.write(report.lock_of(seq)) as connection:
            connection.execute(the_row, changes)
            report.save_summary(connection, seq, report.stored_summary(connection, seq))
