"""A driver's compiles in a build's books: which failures count, and what a reused driver did."""

import json
from collections.abc import Iterator, Sequence

from sqlalchemy import case, delete, func, select

from cukiln.app.builds.ledger import Ledger, Outcome, decode_problems, encode_problems
from cukiln.app.intake.gathering import files_of
from cukiln.core.actions.action import Result
from cukiln.core.drivers import archs, effects
from cukiln.core.drivers.options import misspelt_variables
from cukiln.core.drivers.record import RECORD, DriverRecord, driver_step_of, under
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.request import Request
from cukiln.core.sources.file_names import RECIPE_FILE
from cukiln.core.states import OPEN_STEPS, Reuse, StepState
from cukiln.core.toolchains.arch import Arch, arch_named
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record, batches
from cukiln.store.tables.builds import cells, steps

_LARGEST_BUILD_FILE = 1 << 20
_NOT_BUILD_FILES = (".cu", ".cuh", ".h", ".hpp", ".c", ".cc", ".cpp", ".md", RECIPE_FILE)


def failures(ledger: Ledger) -> Sequence[Record]:
    """A driver judges its own compiles, since a probe fails on purpose."""
    failed = ledger.steps_in(StepState.FAILED)
    counted = {None, *(row.name for row in failed)}
    return [row for row in failed if driver_step_of(row.name) in counted]


def close_drivers(blobs: BlobStore, ledger: Ledger, request: Request) -> bool:
    """For a build whose steps have all ended well. False if the request did not take effect."""
    if (found := driver_of(request.recipe)) is None:
        return True
    system, problems, built = found[0], list[Problem](), set[Arch]()
    files = files_of(blobs, request)
    ours = select(steps.c.name, steps.c.result).where(steps.c.build == ledger.seq)
    results = {row.name: row.result for row in ledger.connection.execute(ours)}
    for variant in request.variants:
        driver = f"{variant}/{system}"
        stored = Result.model_validate_json(results[driver]).outputs[RECORD]
        record = DriverRecord.model_validate_json(blobs.get(stored.content))
        adopted = [
            Outcome(under(driver, one.step), one.result, Reuse.ACTION)
            for one in record.compiles
            if f"{driver}@{one.step.name}" not in results
        ]
        if adopted:
            ledger.add_steps([outcome.step for outcome in adopted])
            ledger.settle(adopted)
        problems += archs.concluded_archs(request, files, driver, record)
        built |= set(map(arch_named, record.archs))
        problems += effects.undefined_macros(request, variant, record)
    problems += effects.unread_variables(request, lambda: _build_files(blobs, request))
    problems += misspelt_variables(found[1], files)
    ledger.row["built_archs"] = json.dumps(list(map(str, sorted(built))))
    # What was said of the compiles under way is now said of them all.
    early = decode_problems(ledger.row["warnings"])
    kept = (each for each in early if each.code not in (archs.EXTRA, archs.NATIVE))
    ledger.row["warnings"] = encode_problems(kept)
    # What still waits is a probe's, which failed and is no compile of the project.
    ledger.connection.execute(delete(cells).where(cells.c.build == ledger.seq, cells.c.pending > 0))
    _recount(ledger)
    return ledger.report(problems)


def _build_files(blobs: BlobStore, request: Request) -> Iterator[bytes]:
    tree = blobs.tree(request.source)
    for path in sorted(tree, key=lambda path: path.count("/")):
        entry = tree[path]
        is_small = entry.is_file and entry.size <= _LARGEST_BUILD_FILE
        if is_small and not path.endswith(_NOT_BUILD_FILES):
            yield blobs.get(entry.content)


def forget_compiles(ledger: Ledger, driver: str) -> None:
    """Removes the compiles that an earlier attempt at this driver step left in the build."""
    connection = ledger.connection
    theirs = (steps.c.build == ledger.seq) & steps.c.name.startswith(f"{driver}@", autoescape=True)
    rows = connection.execute(select(steps).where(theirs)).all()
    if not rows:
        return
    connection.execute(delete(steps).where(theirs))
    left = [row for row in rows if row.state in OPEN_STEPS]
    # The total stays as it is, since the count of settled steps also orders the log.
    ledger.row["steps_settled"] += len(left)
    ledger.row["cost_left"] -= sum(row.cost for row in left)
    ledger.cancel_unwanted(left)
    variant = driver.partition("/")[0]
    for batch in batches({Step.model_validate_json(row.spec).source or "" for row in rows}):
        connection.execute(
            delete(cells).where(
                cells.c.build == ledger.seq, cells.c.variant == variant, cells.c.source.in_(batch)
            )
        )
    _recount(ledger)


def _recount(ledger: Ledger) -> None:
    done = cells.c.pending == 0
    counts = select(
        func.count(), func.count(case((done, 1))), func.count(case((done & ~cells.c.compiled, 1)))
    ).where(cells.c.build == ledger.seq)
    total, finished, reused = ledger.connection.execute(counts).one()
    ledger.row.update(compiles_total=total, compiles_done=finished, compiles_reused=reused)
