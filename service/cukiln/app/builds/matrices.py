"""A matrix is a build that stands for others, and has no artifacts of its own."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, select

from cukiln.app.documents import Build
from cukiln.core.problems import ConflictError
from cukiln.core.request import Request
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds


def members(connection: Connection, seq: int) -> Sequence[Record]:
    return connection.execute(select(builds).filter_by(matrix=seq).order_by(builds.c.seq)).all()


def is_matrix(build: Record) -> bool:
    return Request.model_validate_json(build.request).matrix is not None


def refuse_matrix(build: Record, lacked: str) -> None:
    if is_matrix(build):
        raise ConflictError(
            "is-a-matrix",
            f"Build {build.id} is a matrix, and only its builds have {lacked}.",
            f"Name one of them: `cukiln show {build.id}` lists them.",
        )


def counterpart(connection: Connection, request: Request) -> str | None:
    """Of a baseline that is a matrix, the build with this toolchain and Python.

    One that also has this torch series is preferred.
    """
    whole = connection.scalar(select(builds.c.seq).filter_by(id=request.baseline))
    others = {
        each.id: Request.model_validate_json(each.request)
        for each in members(connection, whole or 0)
    }
    alike = [
        name for name, other in others.items() if _versions(other)[:2] == _versions(request)[:2]
    ]
    return max(alike, key=lambda name: _versions(others[name]) == _versions(request), default=None)


def torch_series(request: Request) -> str:
    """Such as "2.9" for torch 2.9.1. Empty without torch."""
    return ".".join((request.torch or "").split(".")[:2])


def _versions(request: Request) -> tuple[object, ...]:
    python = request.recipe.wheel.python if request.recipe.wheel else None
    return request.toolchain_name, python, torch_series(request)


def summed(whole: Build, parts: Sequence[Build]) -> Build:
    """The matrix's document, with the counts and the warnings of its builds."""
    warnings = (each for part in parts for each in part.problems if each.severity == "warning")
    unfinished = [part for part in parts if not part.status.is_final]
    left = [part.seconds_left for part in unfinished if part.seconds_left]
    changes: dict[str, Any] = {
        name: _sum([getattr(each, name) for each in (whole, *parts)])
        for name in ("compiles", "host_compiles", "tests", "benchmarks")
    }
    changes |= {
        "builds": list(parts),
        "build_system": next((part.build_system for part in parts), None),
        "problems": list(dict.fromkeys([*whole.problems, *warnings])),
        "plain_steps": sum(part.plain_steps for part in parts),
        "likenesses": sum(part.likenesses for part in parts),
        "draft": any(part.draft for part in parts),
        "activity": next(filter(None, (each.activity for each in (whole, *parts))), None),
        "seconds_left": max(left) if left and len(left) == len(unfinished) else None,
    }
    return whole.model_copy(update=changes)


def _sum(counts: Sequence[BaseModel]) -> BaseModel:
    kind = type(counts[0])
    return kind(**{name: sum(getattr(each, name) for each in counts) for name in kind.model_fields})
