"""Answers a driver's nvcc calls: each compile becomes a step, and the rest run in place."""

import posixpath
from dataclasses import replace
from functools import cache

from cukiln.core import sandbox
from cukiln.core.actions.action import Action, Result
from cukiln.core.compilers import nvcc
from cukiln.core.compilers.clangd import include_variables
from cukiln.core.compilers.nvcc_archs import archs_of, with_archs
from cukiln.core.drivers.journal import JournalCall
from cukiln.core.drivers.record import Compile
from cukiln.core.drivers.travel import can_travel, environment_that_matters, seems_to_travel
from cukiln.core.plan.steps import Step
from cukiln.core.sources.tree import Tree
from cukiln.core.toolchains.arch import parse_archs
from cukiln_worker.driver.call_socket import Asked, Caller
from cukiln_worker.driver.journal import note_result
from cukiln_worker.driver.needs import Needs
from cukiln_worker.driver.relay import Trip
from cukiln_worker.driver.run import Run

_MOST_TRIES = 4


class NvccCalls:
    def __init__(self, run: Run) -> None:
        self._run, self._job = run, run.job
        self._checks = run.job.action.traits.checks_calls
        self._needs = Needs(run.job, run.snapshot.folder)

    def answer(self, caller: Caller, asked: Asked) -> None:
        run, asked = self._run, self._spelled_out(asked)
        forced = self._with_forced_archs(asked)
        asked = replace(asked, arguments=forced or asked.arguments)
        parsed = nvcc.parse(asked.arguments, asked.folder, run.snapshot.text_of)
        run.macros |= parsed.macros
        can = can_travel(parsed, asked.environment) if self._checks else seems_to_travel(parsed)
        if not parsed.inputs:
            caller.leave_to_itself(forced)
            return
        noted = _for_the_journal(asked, parsed, is_probe=not run.course.has_begun)
        if not (can and run.course.has_room_for_steps):
            with run.journal.noting(noted):
                caller.leave_to_itself(forced)
            return
        with run.journal.noting(noted), run.course.call(noted.output) as call:
            result, is_reused = self._as_a_step(asked, parsed, noted)
            if result and result.succeeded:
                timed = run.timed(result, posixpath.normpath(parsed.absolute(parsed.inputs[0])))
                call.succeeded(result, timed, is_reused=is_reused)
            elif result:
                run.note_failure()
        if result is None:
            caller.leave_to_itself(asked.arguments)
        elif not run.deliver(caller, result):
            caller.leave_to_itself(forced)

    def _as_a_step(
        self, asked: Asked, parsed: nvcc.NvccCall, noted: JournalCall
    ) -> tuple[Result | None, bool]:
        """Its result and whether that was reused, or None if the call must run in place."""
        run, new_label = self._run, cache(self._run.course.new_label)
        words = (*parsed.inputs, *parsed.options.get("include", ()))

        def step_on(tree: str) -> Step:
            sources = _shown(parsed, self._job.blobs.tree(tree))
            label = new_label(parsed.last("o") or sources or parsed.inputs[0])
            return self._step(label, asked, parsed, sources, tree)

        for tries in range(1, _MOST_TRIES + 1):
            named = {*map(posixpath.basename, words), *self._needs.file_names.copy()}
            step, result, is_reused = run.relay.run(
                Trip(step_on, named, asked.mapped, parsed.links, noted.output in run.urgent)
            )
            with run.snapshot.lock:
                lack = self._needs.lack_of(step.action, asked, result)
            if lack is None:
                run.step_reads.note(result)
                run.compiles.append(Compile(step=step, result=result))
                noted.place, noted.label = "step", step.name
                note_result(noted, result)
                return result, is_reused
            stays = lack.needs_the_driver or tries == _MOST_TRIES
            run.withdraw(step, result, "in place" if stays else "again", lack.reason)
            if stays:
                break
        return None, False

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
        call = nvcc.parse(asked.arguments, asked.folder, self._run.snapshot.text_of)
        return tuple(with_archs(call, archs)) if call.inputs else ()

    def _step(
        self, label: str, asked: Asked, parsed: nvcc.NvccCall, sources: str, tree: str
    ) -> Step:
        driver = self._job.action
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
            name=label,
            variant="",
            action=action,
            source=sources or None,
            archs=archs_of(parsed, self._job.lock.archs) if sources else (),
        )


def _for_the_journal(asked: Asked, parsed: nvcc.NvccCall, *, is_probe: bool) -> JournalCall:
    def absolute(path: str) -> str:
        return posixpath.normpath(parsed.absolute(path))

    return JournalCall(
        output=absolute(parsed.last("o") or parsed.inputs[0]),
        kind="compile",
        argv=("nvcc", *parsed.spelled_out) if parsed.compiles and not is_probe else (),
        folder=parsed.folder,
        variables=include_variables(asked.environment),
        inputs=tuple(map(absolute, parsed.inputs)),
        links=parsed.links,
    )


def _shown(parsed: nvcc.NvccCall, tree: Tree) -> str:
    """The call's device sources, by their paths in the tree."""

    def shown(path: str) -> str:
        inside = parsed.absolute(path).removeprefix(f"{sandbox.SOURCES}/")
        return path if inside.startswith("/") else tree.resolve(inside) or path

    return " ".join(map(shown, parsed.device_sources))
