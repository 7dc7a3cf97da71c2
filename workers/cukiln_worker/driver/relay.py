"""Turns a driver's nvcc calls into steps, and brings their results back.

One thread does it for all callers, so that calls that come together share one snapshot and one
transaction.
"""

import posixpath
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from cukiln.core import sandbox
from cukiln.core.actions.action import Action, Result
from cukiln.core.compilers import nvcc
from cukiln.core.compilers.nvcc_archs import archs_of, with_archs
from cukiln.core.drivers.record import Compile
from cukiln.core.drivers.travel import can_travel, environment_that_matters
from cukiln.core.limits import MAX_ACTIONS, MIB
from cukiln.core.plan.steps import Step
from cukiln.core.polling import poll_interval
from cukiln.core.problems import Problem
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import parse_archs
from cukiln_worker.driver.shim_socket import Answer, Asked
from cukiln_worker.driver.snapshot import Snapshot
from cukiln_worker.jobs.job import Job

_LONGEST_LABEL = 400
_STOPPED = Result(problem=Problem("error", "cancelled", "The build was stopped."))

_Answer = Future[Result | None]


class Relay:
    def __init__(self, job: Job, snapshot: Snapshot) -> None:
        self.compiles: list[Compile] = []
        self.macros: set[str] = set()
        self._job = job
        self._snapshot = snapshot
        self._steps = job.coordinator.children(job.lease)
        self._calls: SimpleQueue[tuple[Asked, _Answer] | None] = SimpleQueue()
        self._waiting: dict[str, tuple[Step, _Answer]] = {}
        self._unanswered: set[_Answer] = set()
        self._labels = Counter[str]()
        self._submitted_at = 0.0
        self._fault: Exception | None = None
        self._closing = threading.Lock()
        self._is_closed = False

    def answer(self, asked: Asked) -> Answer:
        asked, answer = self._spelled_out(asked), _Answer()
        forced = self._with_forced_archs(asked)
        with self._closing:
            if self._is_closed:
                return Answer(_STOPPED)
            self._unanswered.add(answer)
        self._calls.put((replace(asked, arguments=forced or asked.arguments), answer))
        return Answer(answer.result(), forced)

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
                    step, answer = self._waiting.pop(label)
                    self.compiles.append(Compile(step=step, result=result))
                    self._reply(answer, result)
        except Exception as error:
            self._fault = error
        with self._closing:
            self._is_closed = True
        for answer in list(self._unanswered):
            self._reply(answer, _STOPPED)

    def _reply(self, answer: _Answer, result: Result | None) -> None:
        self._unanswered.remove(answer)
        answer.set_result(result)

    def _next_batch(self) -> list[tuple[Asked, _Answer]] | None:
        batch, pause = [], poll_interval(time.monotonic() - self._submitted_at, 0.03, 0.08)
        with suppress(Empty):
            call = self._calls.get(timeout=pause if self._waiting else None)
            while call is not None:
                batch.append(call)
                call = self._calls.get_nowait()
            return None
        return batch

    def _submit(self, batch: list[tuple[Asked, _Answer]]) -> None:
        travelling = []
        for asked, answer in batch:
            call = nvcc.parse(asked.arguments, asked.folder, self._options_file)
            self.macros |= call.macros
            if can_travel(call) and self._labels.total() < MAX_ACTIONS:
                travelling.append((asked, call, answer))
            else:
                self._reply(answer, None)
        if not travelling:
            return
        self._snapshot.refresh({inode for asked, _, _ in travelling for inode in asked.mapped})
        named = {
            posixpath.basename(word)
            for _, call, _ in travelling
            for word in (*call.inputs, *call.options.get("include", ()))
        }
        links = any(call.links for _, call, _ in travelling)
        digest = self._snapshot.for_compile(named, links=links)
        tree, new = self._job.blobs.tree(digest), []
        for asked, call, answer in travelling:
            new.append(step := self._step(asked, call, tree, digest))
            self._waiting[step.name] = (step, answer)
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

    def _step(self, asked: Asked, call: nvcc.NvccCall, tree: Tree, digest: str) -> Step:
        def shown(path: str) -> str:
            inside = posixpath.join(call.folder, path).removeprefix(f"{sandbox.SOURCES}/")
            return path if inside.startswith("/") else tree.resolve(inside) or path

        sources = " ".join(map(shown, call.device_sources))
        label = call.last("o") or sources or call.inputs[0]
        label = label.removeprefix(f"{sandbox.SOURCES}/").replace("#", "_")[-_LONGEST_LABEL:]
        self._labels[label] += 1
        count, driver = self._labels[label], self._job.action
        action = Action(
            kind="compile",
            toolchain=driver.toolchain,
            sandbox=driver.sandbox,
            tree=digest,
            argv=("nvcc", *asked.arguments),
            folder=asked.folder,
            environment=environment_that_matters(call, asked.environment),
            outputs=(),
            paths=driver.paths,
            linker_sees_toolchain=driver.linker_sees_toolchain and call.links,
        )
        return Step(
            name=label if count == 1 else f"{label}#{count}",
            variant="",
            action=action,
            source=sources or None,
            archs=archs_of(call, self._job.lock.archs) if sources else (),
        )
