"""One call of gcc or clang that compiles or links."""

import posixpath
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from cukiln.core.actions.action import Action
from cukiln.core.compilers import gcc
from cukiln.core.compilers.clangd import include_variables
from cukiln.core.compilers.tracing import why_untraceable
from cukiln.core.digest import key_of
from cukiln.core.drivers.journal import JournalCall
from cukiln.core.drivers.travel import variables_given
from cukiln.core.plan.steps import Step
from cukiln.core.sandbox import SOURCES
from cukiln_worker.driver.call_socket import Invocation


@dataclass
class Work:
    invocation: Invocation
    parsed: gcc.HostCall
    action: Action
    """With no tree, and only the variables that no trace shows."""
    variables: dict[str, str]
    plain: str | None
    """Why it is not cached."""
    why: str = ""

    @classmethod
    def of(
        cls, driver: Action, invocation: Invocation, parsed: gcc.HostCall, variables: dict[str, str]
    ) -> Self:
        action = Action(
            kind="host-compile" if parsed.sources else "host-link",
            toolchain=driver.toolchain,
            sandbox=driver.sandbox,
            tree="",
            argv=(invocation.name, *invocation.arguments),
            folder=invocation.folder,
            # The wrapper of the linker reads this one as Python does, which leaves no trace.
            environment=variables_given(variables, {"LD_RUN_PATH"}),
            outputs=(),
            paths=driver.paths,
            linker_sees_toolchain=driver.linker_sees_toolchain and parsed.links,
        )
        plain = parsed.why_plain() or why_untraceable(variables)
        if not f"{invocation.folder}/".startswith(f"{SOURCES}/"):
            plain = f"it ran in {invocation.folder}, outside {SOURCES}"
        return cls(invocation, parsed, action, variables, plain)

    @cached_property
    def key(self) -> str:
        return key_of("in place", self.invocation.program, self.action.command_key)

    @property
    def target(self) -> str:
        return self.parsed.output or (self.parsed.sources or self.parsed.inputs)[0]

    @property
    def language(self) -> str:
        return posixpath.splitext("".join(self.parsed.sources[:1]))[1]

    @cached_property
    def noted(self) -> JournalCall:
        """Its line in the driver's journal."""
        parsed = self.parsed
        return JournalCall(
            output=parsed.absolute(self.target),
            kind="host-compile" if parsed.sources else "host-link",
            argv=(self.invocation.name, *parsed.words) if parsed.sources else (),
            folder=parsed.folder,
            variables=include_variables(self.invocation.environment),
            inputs=tuple(map(parsed.absolute, parsed.inputs)),
            links=parsed.links,
        )

    def step(self, label: str, action: Action) -> Step:
        paths = map(self.parsed.absolute, self.parsed.sources)
        sources = " ".join(path.removeprefix(f"{SOURCES}/") for path in paths)
        return Step(name=label, variant="", action=action, source=sources or None)
