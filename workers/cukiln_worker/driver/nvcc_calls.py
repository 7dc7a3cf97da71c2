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
from cukiln_worker.driver.call_socket import Caller, Invocation
from cukiln_worker.driver.journal import note_result
from cukiln_worker.driver.needs import Needs
from cukiln_worker.driver.relay import StepRequest
from cukiln_worker.driver.run import Run

_MOST_TRIES = 4


class NvccCalls:
    def __init__(self, run: Run) -> None:
        self._run, self._job = run, run.job
        self._checks = run.job.action.traits.checks_calls
        self._needs = Needs(run.job, run.snapshot.folder)

    def answer(self, caller: Caller, invocation: Invocation) -> None:
        run, invocation = self._run, self._spelled_out(invocation)
        forced = self._with_forced_archs(invocation)
        invocation = replace(invocation, arguments=forced or invocation.arguments)
        parsed = nvcc.parse(invocation.arguments, invocation.folder, run.snapshot.text_of)
        run.macros |= parsed.macros
        is_movable = (
            can_travel(parsed, invocation.environment) if self._checks else seems_to_travel(parsed)
        )
        if not parsed.inputs:
            caller.pass_through(forced)
            return
        noted = _for_the_journal(invocation, parsed, is_probe=not run.tracker.is_configured)
        if not (is_movable and run.tracker.has_room_for_steps):
            with run.journal.noting(noted):
                caller.pass_through(forced)
            return
        with run.journal.noting(noted), run.tracker.call(noted.output) as call:
            result, is_reused = self._as_a_step(invocation, parsed, noted)
            if result and result.succeeded:
                timed = run.timed(result, posixpath.normpath(parsed.absolute(parsed.inputs[0])))
                call.succeeded(result, timed, is_reused=is_reused)
            elif result:
                run.note_failure()
        if result is None:
            caller.pass_through(invocation.arguments)
        elif not run.deliver(caller, result):
            caller.pass_through(forced)

    def _as_a_step(
        self, invocation: Invocation, parsed: nvcc.NvccCall, noted: JournalCall
    ) -> tuple[Result | None, bool]:
        """Its result and whether that was reused, or None if the call must run in place."""
        run, new_label = self._run, cache(self._run.tracker.new_label)
        words = (*parsed.inputs, *parsed.options.get("include", ()))

        def step_on(tree: str) -> Step:
            sources = _shown(parsed, self._job.blobs.tree(tree))
            label = new_label(parsed.last("o") or sources or parsed.inputs[0])
            return self._step(label, invocation, parsed, sources, tree)

        for tries in range(1, _MOST_TRIES + 1):
            named = {*map(posixpath.basename, words), *self._needs.file_names.copy()}
            step, result, is_reused = run.relay.run(
                StepRequest(
                    step_on, named, invocation.mapped, parsed.links, noted.output in run.urgent
                )
            )
            with run.snapshot.lock:
                missing = self._needs.missing_input(step.action, invocation, result)
            if missing is None:
                run.step_reads.note(result)
                run.compiles.append(Compile(step=step, result=result))
                noted.place, noted.label = "step", step.name
                note_result(noted, result)
                return result, is_reused
            in_place = missing.needs_the_driver or tries == _MOST_TRIES
            run.withdraw(step, result, "in place" if in_place else "again", missing.reason)
            if in_place:
                break
        return None, False

    def _spelled_out(self, invocation: Invocation) -> Invocation:
        """nvcc's own variables reach it even where a build system clears the environment."""
        ours = self._job.action.environment
        environment = {
            k: v for k, v in ours.items() if k.startswith("NVCC_")
        } | invocation.environment
        arguments = nvcc.with_added_flags(invocation.arguments, environment)
        return replace(invocation, arguments=arguments, environment=environment)

    def _with_forced_archs(self, invocation: Invocation) -> tuple[str, ...]:
        """The call's new arguments, or none if it stays as it is."""
        if not (archs := parse_archs(self._job.action.forced_archs)):
            return ()
        call = nvcc.parse(invocation.arguments, invocation.folder, self._run.snapshot.text_of)
        return tuple(with_archs(call, archs)) if call.inputs else ()

    def _step(
        self, label: str, invocation: Invocation, parsed: nvcc.NvccCall, sources: str, tree: str
    ) -> Step:
        driver = self._job.action
        if self._checks:
            environment = self._needs.variables_for(parsed, invocation)
        else:
            environment = environment_that_matters(parsed, invocation.environment)
        action = Action(
            kind="compile",
            toolchain=driver.toolchain,
            sandbox=driver.sandbox,
            tree=tree,
            argv=("nvcc", *invocation.arguments),
            folder=invocation.folder,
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


def _for_the_journal(
    invocation: Invocation, parsed: nvcc.NvccCall, *, is_probe: bool
) -> JournalCall:
    def absolute(path: str) -> str:
        return posixpath.normpath(parsed.absolute(path))

    return JournalCall(
        output=absolute(parsed.last("o") or parsed.inputs[0]),
        kind="compile",
        argv=("nvcc", *parsed.spelled_out) if parsed.compiles and not is_probe else (),
        folder=parsed.folder,
        variables=include_variables(invocation.environment),
        inputs=tuple(map(absolute, parsed.inputs)),
        links=parsed.links,
    )


def _shown(parsed: nvcc.NvccCall, tree: Tree) -> str:
    """The call's device sources, by their paths in the tree."""

    def shown(path: str) -> str:
        inside = parsed.absolute(path).removeprefix(f"{sandbox.SOURCES}/")
        return path if inside.startswith("/") else tree.resolve(inside) or path

    return " ".join(map(shown, parsed.device_sources))
