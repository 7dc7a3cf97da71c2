"""Finds what a driver's call lacked on another worker, and sees that later calls have it."""

import os
import posixpath
from collections import defaultdict
from typing import NamedTuple

from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.why import in_a_line
from cukiln.core.compilers.nvcc import NvccCall
from cukiln.core.drivers.reach import ANY_VARIABLE, Reach
from cukiln.core.drivers.travel import (
    environment_that_matters,
    is_read_by_compilers,
    may_read_any_variable,
    variables_given,
)
from cukiln.core.sandbox import SOURCES
from cukiln.store.blobs import BlobLostError
from cukiln_worker.driver.call_socket import Invocation
from cukiln_worker.driver.live_folder import LiveFolder
from cukiln_worker.jobs.job import Job


class MissingInput(NamedTuple):
    reason: str
    needs_the_driver: bool = False
    """Otherwise it can be sent again, with what it lacked."""


class Needs:
    def __init__(self, job: Job, folder: LiveFolder) -> None:
        self.file_names: set[str] = set()
        """The bulky files that snapshots must no longer withhold."""
        self.parted = dict(job.action.parted)
        """Mtime offsets that tell identical headers apart, as their mtimes do in the driver."""
        self._variables = defaultdict[str, set[str]](set)
        """By the PATH, which decides whose code a call runs."""
        self._job, self._folder = job, folder

    def variables_for(self, parsed: NvccCall, invocation: Invocation) -> dict[str, str]:
        likely = set(environment_that_matters(parsed, invocation.environment))
        if may_read_any_variable(parsed):
            likely.add(ANY_VARIABLE)
        return self._given(invocation, likely)

    def variables_for_host(self, invocation: Invocation) -> dict[str, str]:
        return self._given(invocation, set(filter(is_read_by_compilers, invocation.environment)))

    def _given(self, invocation: Invocation, likely: set[str]) -> dict[str, str]:
        learnt = self._variables[invocation.environment.get("PATH", "")]
        return variables_given(self.environment(invocation), {*likely, "PWD", *learnt})

    def missing_input(
        self, action: Action, invocation: Invocation, result: Result
    ) -> MissingInput | None:
        """None if the call would have come to the same result in place."""
        if result.reach is None:
            return None
        try:
            reach = Reach.model_validate_json(self._job.blobs.get(result.reach))
        except BlobLostError:
            return MissingInput("the record of what it looked at was lost", needs_the_driver=True)
        if reach.misplaced:
            return MissingInput(reach.misplaced, needs_the_driver=True)
        for path in reach.scratch:
            # None stands for a link that leads elsewhere, such as to the toolchain.
            if (place := self._job.workspace.locate(path)) is None or os.path.lexists(place):
                return MissingInput(f"it looked for {path}", needs_the_driver=True)
        lacking = [
            *self._withheld(action, reach),
            *self._not_given(action, invocation, reach),
            *(f"the mtime of {path}" for each in reach.twins for path in self._part(action, each)),
        ]
        return MissingInput(f"it asked for {in_a_line(lacking)}") if lacking else None

    def _withheld(self, action: Action, reach: Reach) -> list[str]:
        tree = self._job.blobs.tree(action.tree)
        paths = (path.removeprefix(f"{SOURCES}/") for path in reach.bulky_files)
        found = [path for path in paths if path in self._folder.present and path not in tree]
        self.file_names.update(map(posixpath.basename, found))
        return found

    def _not_given(self, action: Action, invocation: Invocation, reach: Reach) -> list[str]:
        wanted = variables_given(self.environment(invocation), set(reach.variables))
        found = sorted(wanted.keys() - action.environment.keys())
        self._variables[invocation.environment.get("PATH", "")].update(found)
        return [f"${name}" for name in found]

    def _part(self, action: Action, twins: list[str]) -> list[str]:
        """Returns them all if the step did not tell the same ones apart as gcc would in place."""
        present = self._folder.present
        in_place = [present[path].modified_ns // 10**9 for path in twins if path in present]
        in_step = [action.parted.get(path, 0) for path in twins]
        kinds = list(map(in_place.index, in_place))
        if len(kinds) < len(twins) or kinds == list(map(in_step.index, in_step)):
            return []
        self.parted = self.parted | dict(zip(twins, kinds, strict=True))
        return twins

    def environment(self, invocation: Invocation) -> dict[str, str]:
        """PWD counts only as another name for the current folder: gcc and the shell check that."""
        name, locate = invocation.environment.get("PWD", ""), self._job.workspace.locate
        is_alias = name == "/proc/self/cwd" or (
            name.startswith("/")
            and name != invocation.folder
            and locate(name) == locate(invocation.folder)
        )
        return {k: v for k, v in invocation.environment.items() if k != "PWD" or is_alias}
