"""Turns a driver's nvcc calls into steps, and brings their results back.

One thread does it for all callers, so that calls that come together share one snapshot and one
transaction.
"""

import os
import posixpath
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue

from cukiln.core import sandbox
from cukiln.core.actions.action import Action, Result
from cukiln.core.compilers import nvcc
from cukiln.core.compilers.nvcc_archs import archs_of, with_archs
from cukiln.core.drivers.record import Compile
from cukiln.core.drivers.travel import can_travel, environment_that_matters, seems_to_travel
from cukiln.core.limits import MAX_ACTIONS, MIB
from cukiln.core.plan.steps import Step
from cukiln.core.polling import poll_interval
from cukiln.core.problems import Problem
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import parse_archs
from cukiln_worker.driver.needs import Needs
from cukiln_worker.driver.shim_socket import Answer, Asked
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.jobs.job import Job

_LONGEST_LABEL = 400
_MOST_TRIES = 4
_STOPPED = Result(problem=Problem("error", "cancelled", "The build was stopped."))


@dataclass(eq=False)
class _Call:
    asked: Asked
    """As nvcc is to get it."""
    in_place: tuple[str, ...]
    """The arguments of a run in place, where they are not the caller's own."""
    answer: Future[Answer] = field(default_factory=Future)
    label: str = ""
    tries: int = 0


class Relay:
    def __init__(self, job: Job, snapshot: Snapshot) -> None:
        self.compiles: list[Compile] = []
        self.macros: set[str] = set()
        self._job = job
        self._snapshot = snapshot
        self._checks = job.action.traits.checks_calls
        self._needs = Needs(job, snapshot.folder)
        self._steps = job.coordinator.children(job.lease)
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._waiting: dict[str, tuple[Step, _Call]] = {}
        self._unanswered: set[_Call] = set()
        self._labels = Counter[str]()
        self._submitted_at = 0.0
        self._fault: Exception | None = None
        self._closing = threading.Lock()
        self._is_closed = False

    def answer(self, asked: Asked) -> Answer:
        asked = self._spelled_out(asked)
        forced = self._with_forced_archs(asked)
        call = _Call(replace(asked, arguments=forced or asked.arguments), forced)
        with self._closing:
            if self._is_closed:
                return Answer(_STOPPED)
            self._unanswered.add(call)
        self._calls.put(call)
        return call.answer.result()

    @contextmanager
    def running(self) -> Iterator[None]:
        """A fault of the relay's is the worker's, so it is raised here and the run is retried."""
        self._steps.add([])
        thread = threading.Thread(target=self._serve, name="relay")
        thread.start()
        try:
            yield
        finally:
            self._calls.put(None)
            thread.join()
        if self._fault:
            raise self._fault

    def _serve(self) -> None:
        try:
            while (batch := self._next_batch()) is not None:
                if batch:
                    self._submit(batch)
                for label, result in self._steps.ended().items():
                    self._conclude(*self._waiting.pop(label), result)
        except Exception as error:
            self._fault = error
        with self._closing:
            self._is_closed = True
        for call in list(self._unanswered):
            self._reply(call, _STOPPED)

    def _conclude(self, step: Step, call: _Call, result: Result) -> None:
        if (lack := self._needs.lack_of(step.action, call.asked, result)) is None:
            self.compiles.append(Compile(step=step, result=result))
            self._reply(call, result)
            return
        self._steps.withdraw(step, result)
        call.tries += 1
        stays = lack.needs_the_driver or call.tries == _MOST_TRIES
        place = "in place" if stays else "again"
        notice = f"cukiln: the compile of {step.name} runs {place}, as {lack.reason}. "
        notice += "Its earlier run does not count.\n"
        self._job.log.write(os.fsencode(notice))
        if stays:
            call.in_place = call.asked.arguments
            self._reply(call, None)
        else:
            self._calls.put(call)

    def _reply(self, call: _Call, result: Result | None) -> None:
        self._unanswered.remove(call)
        call.answer.set_result(Answer(result, call.in_place))

    def _next_batch(self) -> list[_Call] | None:
        batch, pause = [], poll_interval(time.monotonic() - self._submitted_at, 0.03, 0.08)
        with suppress(Empty):
            call = self._calls.get(timeout=pause if self._waiting else None)
            while call is not None:
                batch.append(call)
                call = self._calls.get_nowait()
            return None
        return batch

    def _submit(self, batch: list[_Call]) -> None:
        travelling = {}
        for call in batch:
            asked = call.asked
            parsed = nvcc.parse(asked.arguments, asked.folder, self._options_file)
            self.macros |= parsed.macros
            can = can_travel(parsed, asked.environment) if self._checks else seems_to_travel(parsed)
            if can and self._labels.total() < MAX_ACTIONS:
                travelling[call] = parsed
            else:
                self._reply(call, None)
        if not travelling:
            return
        self._snapshot.refresh({inode for call in travelling for inode in call.asked.mapped})
        named = {
            posixpath.basename(word)
            for parsed in travelling.values()
            for word in (*parsed.inputs, *parsed.options.get("include", ()))
        }
        links = any(parsed.links for parsed in travelling.values())
        digest = self._snapshot.for_compile(named | self._needs.file_names, links=links)
        tree, new = self._job.blobs.tree(digest), []
        for call, parsed in travelling.items():
            sources = _shown(parsed, tree)
            call.label = call.label or self._new_label(parsed, sources)
            new.append(step := self._step(call, parsed, sources, digest))
            self._waiting[step.name] = (step, call)
        self._steps.add(new)
        self._submitted_at = time.monotonic()

    def _spelled_out(self, asked: Asked) -> Asked:
        """nvcc's own variables reach it even where a build system clears the environment."""
        ours = self._job.action.environment
        environment = {k: v for k, v in ours.items() if k.startswith("NVCC_")} | asked.environment
        arguments = nvcc.with_added_flags(asked.arguments, environment)
        return replace(asked, arguments=arguments, environment=environment)

    def _with_forced_archs(self, asked: Asked) -> tuple[str, ...]:
        """The call's new arguments, or none if it stays as it is."""
        if not (archs := parse_archs(self._job.action.forced_archs)):
            return ()
        call = nvcc.parse(asked.arguments, asked.folder, self._options_file)
        return tuple(with_archs(call, archs)) if call.inputs else ()

    def _options_file(self, path: str) -> str | None:
        inside = posixpath.normpath(path).removeprefix(f"{sandbox.SOURCES}/")
        if not inside.startswith("/"):
            with suppress(OSError), self._snapshot.folder.open(inside) as file:
                return file.read(MIB).decode(errors="replace")
        return None

    def _new_label(self, parsed: nvcc.NvccCall, sources: str) -> str:
        label = parsed.last("o") or sources or parsed.inputs[0]
        label = label.removeprefix(f"{sandbox.SOURCES}/").replace("#", "_")[-_LONGEST_LABEL:]
        self._labels[label] += 1
        return label if self._labels[label] == 1 else f"{label}#{self._labels[label]}"

    def _step(self, call: _Call, parsed: nvcc.NvccCall, sources: str, tree: str) -> Step:
        driver, asked = self._job.action, call.asked
        if self._checks:
            environment = self._needs.variables_for(parsed, asked)
        else:
            environment = environment_that_matters(parsed, asked.environment)
        action = Action(
            kind="compile",
            toolchain=driver.toolchain,
            sandbox=driver.sandbox,
            tree=tree,
            argv=("nvcc", *asked.arguments),
            folder=asked.folder,
            environment=environment,
            outputs=(),
            paths=driver.paths,
            linker_sees_toolchain=driver.linker_sees_toolchain and parsed.links,
            parted=self._needs.parted,
        )
        return Step(
            name=call.label,
            variant="",
            action=action,
            source=sources or None,
            archs=archs_of(parsed, self._job.lock.archs) if sources else (),
        )


def _shown(parsed: nvcc.NvccCall, tree: Tree) -> str:
    """The call's device sources, by their paths in the tree."""

    def shown(path: str) -> str:
        inside = parsed.absolute(path).removeprefix(f"{sandbox.SOURCES}/")
        return path if inside.startswith("/") else tree.resolve(inside) or path

    return " ".join(map(shown, parsed.device_sources))
