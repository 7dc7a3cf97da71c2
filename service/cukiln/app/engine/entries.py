"""Prepares rows for the ledger, so that encoding them takes none of a transaction's time."""

from collections import Counter
from collections.abc import Iterable

from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Cell, Step
from cukiln.core.request import Request
from cukiln.core.states import Reuse, StepState
from cukiln.core.toolchains.choice import requirement


class NewSteps:
    """A step's inputs must be among the steps that are added with it."""

    def __init__(self, request: Request, new: Iterable[Step]) -> None:
        self.rows: list[dict[str, object]] = []
        self.needs: list[dict[str, object]] = []
        self.cells = Counter[Cell]()
        for step in new:
            needed, toolchain = {source.step for source in step.inputs}, step.action.toolchain
            self.rows.append(
                {
                    "name": step.name,
                    "state": StepState.WAITING if needed else StepState.RELEASED,
                    "spec": step.model_dump_json(exclude_defaults=True),
                    "role": step.role,
                    "parent": step.parent,
                    "lane": step.action.lane,
                    "toolchain": toolchain,
                    "requires": step.requires or requirement(request.toolchain_name, toolchain),
                    "waiting_for": len(needed),
                }
            )
            self.needs += ({"needed": other, "step": step.name} for other in needed)
            self.cells.update(step.cells)
        names = {row["name"] for row in self.rows}
        if absent := [need["needed"] for need in self.needs if need["needed"] not in names]:
            # Only a step's end releases those that need it, and an earlier step has ended already.
            raise ValueError(f"A step would wait forever for {absent[0]}, which its plan lacks")


class Outcome:
    """How a step ends. One that is `skipped` was not run, for the problem in its result."""

    def __init__(
        self,
        step: Step,
        result: Result,
        reuse: Reuse | None = None,
        *,
        skipped: bool = False,
        why: str | None = None,
    ) -> None:
        self.step, self.result = step, result
        state = StepState.SUCCEEDED if result.succeeded else StepState.FAILED
        self.row: dict[str, object] = {
            "step": step.name,
            "state": state,
            "result": result.model_dump_json(exclude_defaults=True),
            "reuse": reuse,
        }
        if why:
            self.row["why"] = why
        if skipped and result.problem:
            self.row |= {"state": StepState.SKIPPED, "why": result.problem.message}
        archs = () if reuse else result.compiled
        self.compiled = [cell for cell in step.cells if archs is None or cell.arch in archs]
        # A failed driver has outputs too: the files that its recipe names, such as a log.
        self.artifacts = {
            path: {
                "path": path,
                "sha256": entry.content,
                "size": entry.size,
                "executable": entry.kind == "executable",
                "step": step.name,
                "link": link,
            }
            for path, entry, link in step.published(result)
        }
