"""Finds what a driver's call lacked on another worker, and sees that later calls have it."""

import os
import posixpath
from typing import NamedTuple

from cukiln.core.actions.action import Action, Result
from cukiln.core.actions.why import in_a_line
from cukiln.core.compilers.nvcc import NvccCall
from cukiln.core.drivers.reach import Reach
from cukiln.core.drivers.travel import environment_that_matters, variables_given
from cukiln.core.sandbox import SOURCES
from cukiln.store.blobs import BlobLostError
from cukiln_worker.driver.live_folder import LiveFolder
from cukiln_worker.driver.shim_socket import Asked
from cukiln_worker.jobs.job import Job


class Lack(NamedTuple):
    reason: str
    needs_the_driver: bool = False
    """Otherwise it can be sent again, with what it lacked."""


class Needs:
    def __init__(self, job: Job, folder: LiveFolder) -> None:
        self.file_names: set[str] = set()
        """The bulky files that snapshots must no longer withhold."""
        self._variables: set[str] = set()
        self._job, self._folder = job, folder

    def variables_for(self, parsed: NvccCall, asked: Asked) -> dict[str, str]:
        environment = self._environment(asked)
        likely = environment_that_matters(parsed, environment).keys()
        return variables_given(environment, {*likely, "PWD", *self._variables})

    def lack_of(self, action: Action, asked: Asked, result: Result) -> Lack | None:
        """None if the call would have come to the same result in place."""
        if result.reach is None:
            return None
        try:
            reach = Reach.model_validate_json(self._job.blobs.get(result.reach))
        except BlobLostError:
            return Lack("the record of what it looked at was lost", needs_the_driver=True)
        if reach.misplaced:
            return Lack(reach.misplaced, needs_the_driver=True)
        for path in reach.scratch:
            if os.path.lexists(self._job.workspace.root / path[1:]):
                return Lack(f"it looked for {path}", needs_the_driver=True)
        lacking = [*self._withheld(action, reach), *self._not_given(action, asked, reach)]
        return Lack(f"it asked for {in_a_line(lacking)}") if lacking else None

    def _withheld(self, action: Action, reach: Reach) -> list[str]:
        tree = self._job.blobs.tree(action.tree)
        paths = (path.removeprefix(f"{SOURCES}/") for path in reach.bulky_files)
        found = [path for path in paths if path in self._folder.present and path not in tree]
        self.file_names.update(map(posixpath.basename, found))
        return found

    def _not_given(self, action: Action, asked: Asked, reach: Reach) -> list[str]:
        wanted = variables_given(self._environment(asked), set(reach.variables))
        found = sorted(wanted.keys() - action.environment.keys())
        self._variables.update(found)
        return [f"${name}" for name in found]

    def _environment(self, asked: Asked) -> dict[str, str]:
        """PWD counts only as another name for the current folder: gcc and the shell check that."""
        name, locate = asked.environment.get("PWD", ""), self._job.workspace.locate
        is_alias = name == "/proc/self/cwd" or (
            name.startswith("/") and name != asked.folder and locate(name) == locate(asked.folder)
        )
        return {k: v for k, v in asked.environment.items() if k != "PWD" or is_alias}
