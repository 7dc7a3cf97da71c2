"""Puts a report's rows together: kernels from the artifacts, spills from the compiles' logs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from cukiln.app.builds.logs import read_log
from cukiln.app.kernels.documents import ArtifactBytes
from cukiln.app.kernels.readings import FoundKernel, Readings
from cukiln.binaries.occupancy import DEFAULT_BLOCK_SIZE, occupancy
from cukiln.binaries.ptxas_log import Said
from cukiln.binaries.ptxas_log import read_log as read_ptxas_log
from cukiln.core.actions.action import Result
from cukiln.core.compilers import nvcc
from cukiln.core.kernels.rows import Kernel
from cukiln.core.kernels.spelling import short_name
from cukiln.core.plan.steps import Step
from cukiln.core.problems import Problem
from cukiln.core.states import StepRole, StepState
from cukiln.core.toolchains.arch import arch_named
from cukiln.store.blobs import BlobLostError, BlobStore
from cukiln.store.database import Record
from cukiln.store.tables.builds import artifacts, steps
from cukiln.store.tables.kernels import SORTED_FIGURES, UNKNOWN

_LARGEST_LISTED = 20


@dataclass
class NewReport:
    rows: list[dict[str, Any]]
    largest_artifacts: list[ArtifactBytes]
    problems: list[Problem]
    readings: Readings


class _Compile(NamedTuple):
    step: Step
    result: Result


class _Located(NamedTuple):
    found: FoundKernel
    artifact: Record
    variant: str
    source: str
    compile: _Compile | None


def gather(connection: Connection, blobs: BlobStore, seq: int) -> NewReport:
    # cuBLAS's thousands of kernels are not the project's.
    borrowed = select(steps.c.name).filter_by(build=seq, role=StepRole.LIBRARIES)
    made = select(artifacts).filter_by(build=seq).where(artifacts.c.step.not_in(borrowed))
    files = sorted(connection.execute(made), key=lambda file: (file.size, file.path))
    compiles = list(_compiles(connection, seq))
    outputs = [digest for each in compiles for digest in _outputs(each.result)]
    readings = Readings(connection, blobs, [*(file.sha256 for file in files), *outputs])
    if lost := {file.sha256 for file in files} - readings.keys():
        raise BlobLostError(min(lost))

    @cache
    def said_in(log: str | None) -> dict[tuple[str, str], Said]:
        return read_ptxas_log(read_log(blobs, log).decode(errors="replace"))

    rows = []
    for number, placed in enumerate(sorted(_locate(files, compiles, readings), key=_order), 1):
        found, compile = placed.found, placed.compile
        kernel = with_occupancy(_kernel(number, placed))
        if compile and (said := said_in(compile.result.log).get((found.arch, found.symbol))):
            kernel = with_spills(kernel, said, found.callees)
        origin = {"step": compile.step.name if compile else None, "image": found.image}
        rows.append(columns(kernel) | origin | {"build": seq, "callees": json.dumps(found.callees)})
    largest = [
        ArtifactBytes(path=file.path, size=file.size, bytes_by_arch=sizes)
        for file in reversed(files)
        if (sizes := readings[file.sha256].bytes_by_arch)
    ]
    problems = [
        Problem("warning", "unreadable-artifact", f"{file.path} is left out of the report. {fault}")
        for file in files
        if (fault := readings[file.sha256].fault)
    ]
    return NewReport(rows, largest[:_LARGEST_LISTED], problems[:_LARGEST_LISTED], readings)


def columns(kernel: Kernel) -> dict[str, Any]:
    figures = {name: getattr(kernel, name) for name in SORTED_FIGURES}
    return {name: UNKNOWN if figure is None else figure for name, figure in figures.items()} | {
        "number": kernel.number,
        "variant": kernel.variant,
        "arch": kernel.arch,
        "words": f"{kernel.name}\n{kernel.symbol}\n{kernel.source}".lower(),
        "document": kernel.model_dump_json(),
    }


def with_spills(kernel: Kernel, said: Said, callees: Sequence[str]) -> Kernel:
    spilling = {name: size for name in callees if (size := said.others.get(name))}
    notes = [f"It calls {name}, which spills {size:,} bytes." for name, size in spilling.items()]
    return kernel.model_copy(
        update={
            "spill_stores": said.spill_stores,
            "spill_loads": said.spill_loads,
            "callee_spill_stores": sum(spilling.values()),
            "notes": [*said.notes, *notes],
        }
    )


def with_occupancy(kernel: Kernel, block_size: int | None = None, dynamic: int = 0) -> Kernel:
    if kernel.registers is None:
        return kernel
    block_size, shared = block_size or kernel.block_size, (kernel.shared_bytes or 0) + dynamic
    number = arch_named(kernel.arch).number
    reached = occupancy(number, block_size, kernel.registers, shared, kernel.barriers)
    if reached is None:
        return kernel
    figures = {"occupancy": reached.percent, "limited_by": list(reached.limited_by)}
    return kernel.model_copy(update=figures | {"block_size": block_size})


def _compiles(connection: Connection, seq: int) -> Iterator[_Compile]:
    ended = select(steps.c.spec, steps.c.result).filter_by(build=seq, state=StepState.SUCCEEDED)
    ended = ended.where(steps.c.role != StepRole.PROBE)
    for spec, result in connection.execute(ended.order_by(steps.c.name)):
        step = Step.model_validate_json(spec)
        if step.action.kind == "compile":
            yield _Compile(step, Result.model_validate_json(result))


def _outputs(result: Result) -> list[str]:
    return [entry.content for entry in result.outputs.values() if entry.is_file]


def _also_links(compile: _Compile) -> bool:
    action = compile.step.action
    return nvcc.parse(action.argv[1:], action.folder).links


def _locate(
    files: Sequence[Record], compiles: Sequence[_Compile], readings: Readings
) -> list[_Located]:
    """One for each kernel, however many artifacts hold it."""
    makers: dict[tuple[str, ...], _Compile] = {}
    # A call that links also outputs the kernels of its objects, so their own compiles go first.
    for compile in sorted(compiles, key=_also_links):
        for reading in filter(None, map(readings.get, _outputs(compile.result))):
            for found in reading.kernels:
                for clue in (compile.step.name, found.image, found.code_digest, ""):
                    makers.setdefault(
                        (compile.step.variant, found.arch, found.symbol, clue), compile
                    )
    placed = defaultdict[tuple[str, ...], dict[str, _Located]](dict)
    for file in files:
        variant, _, path = file.path.partition("/")
        for found in readings[file.sha256].kernels:
            key = (variant, found.arch, found.symbol)
            # Device linking rewrites the code, so the last clue is the symbol alone.
            clues = (file.step, found.image, found.code_digest, "")
            maker = next(filter(None, (makers.get((*key, clue)) for clue in clues)), None)
            source = maker.step.source if maker else None
            label = source or (f"{path}({found.member})" if found.member else path)
            each = _Located(found, file, variant, label, maker)
            placed[*key, source or ""].setdefault(found.code_digest, each)
    return [
        each
        for copies in placed.values()
        for each in [c for c in copies.values() if not c.found.relocatable] or copies.values()
    ]


def _order(placed: _Located) -> tuple[object, ...]:
    found = placed.found
    name = short_name(found.name)
    return name.casefold(), found.name, arch_named(found.arch), placed.variant, placed.source


def _kernel(number: int, placed: _Located) -> Kernel:
    return Kernel(
        **{name: getattr(placed.found, name) for name in FoundKernel.__slots__},
        number=number,
        variant=placed.variant,
        source=placed.source,
        artifact=placed.artifact.path,
        block_size=placed.found.launch_bound or DEFAULT_BLOCK_SIZE,
        spill_stores=None,
        spill_loads=None,
        callee_spill_stores=0,
        occupancy=None,
        limited_by=[],
        notes=[],
    )
