"""What planning yields: steps, the files that they need, and what the user should know."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from cukiln.core.actions.action import Action, Result
from cukiln.core.digest import digest_of
from cukiln.core.limits import MAX_ACTIONS
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.sources import pages
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.states import StepRole

Finished = Mapping[str, Mapping[str, Entry]]
"""The outputs of the steps of earlier rounds, by step name."""


class Input(NamedTuple):
    """An earlier step's output, and the path that it takes in this step's tree."""

    step: str
    output: str
    path: str


class Cell(NamedTuple):
    """The unit in which compiles are counted."""

    variant: str
    source: str
    arch: str


class Step(BaseModel):
    """An action's place in one build."""

    model_config = ConfigDict(frozen=True)

    name: str
    variant: str
    action: Action
    """Its tree lacks the inputs until they exist."""
    source: str | None = None
    archs: tuple[str, ...] = ()
    inputs: tuple[Input, ...] = ()
    requires: str | None = None
    """What a worker must offer in order to take it."""
    artifacts: dict[str, str] = {}
    """Output files or folders, and the paths at which they are published."""
    links: dict[str, str] = {}
    """Those of the files that are published as links to other artifacts, with their targets."""
    why: str | None = None
    """Why it has to run, where whoever adds it knows better than the service's history."""
    # These two are stored in columns of their own.
    role: StepRole = Field(default=StepRole.BUILD, exclude=True)
    parent: str | None = Field(default=None, exclude=True)
    """The step that added this one while it ran, as a driver adds each call of nvcc."""

    @property
    def label(self) -> str:
        """Its name among its parent's children."""
        return self.name.removeprefix(f"{self.parent}@")

    def under(self, parent: "Step") -> "Step":
        """This step, which is named by its label, as a child of `parent`."""
        place = {"name": f"{parent.name}@{self.name}", "variant": parent.variant}
        return self.model_copy(update=place | {"parent": parent.name})

    @property
    def cells(self) -> list[Cell]:
        if self.source is None:
            return []
        return [Cell(self.variant, self.source, arch) for arch in self.archs]

    def published(self, result: Result) -> Iterator[tuple[str, Entry, str | None]]:
        """Each artifact's path and content, and its target if it is a link."""
        links = result.links | self.links
        for output, target in self.artifacts.items():
            for path, entry in result.outputs.items():
                if entry.is_file and (path == output or path.startswith(f"{output}/")):
                    yield target + path.removeprefix(output), entry, links.get(path)


class LeftOut(NamedTuple):
    kernels: str
    arch: str
    source: str


@dataclass
class Plan:
    steps: dict[str, Step] = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)
    """Trees and files that planning made, by name, to be stored before the steps run."""
    trees: dict[str, Tree] = field(default_factory=dict)
    """Those of its steps, by digest."""
    warnings: list[Problem] = field(default_factory=list)
    left_out: set[LeftOut] = field(default_factory=set)
    is_last: bool = True
    """False while these steps' results lead to more planning."""

    def add(self, step: Step) -> Step:
        if len(self.steps) >= MAX_ACTIONS:
            raise RefusedError(
                "too-many-actions",
                f"This request needs more than the limit of {MAX_ACTIONS:,} actions.",
                "Build fewer archs or variants at a time, or choose sources with --only.",
            )
        return self.steps.setdefault(step.name, step)

    def keep_tree(self, tree: Tree) -> str:
        self.trees[tree.digest] = tree
        # A paged tree came from the store, so it is there already.
        is_kept = tree.digest in self.blobs or tree.digest + pages.POINTER in self.blobs
        if not is_kept and not isinstance(tree, pages.PagedTree):
            # A worker would lay such a file out on its own machine, outside the workspace.
            if absolute := [path for path in tree if path.startswith("/")]:
                raise ValueError(f"A tree's paths are relative to /src, but one is {absolute[0]}")
            self.blobs |= pages.stored_form(tree)
        return tree.digest

    def keep_file(self, text: str) -> Entry:
        content = text.encode()
        digest = digest_of(content)
        self.blobs[digest] = content
        return Entry("file", digest, len(content))

    @property
    def cells(self) -> set[Cell]:
        return {cell for step in self.steps.values() for cell in step.cells}
