"""Shows how far a build is on stderr: a bar on a terminal, and now and then a line elsewhere."""

import sys
import time
from typing import TYPE_CHECKING, NamedTuple, Self

from cukiln.cli import terminal
from cukiln.client import Build
from cukiln.core import wording

if TYPE_CHECKING:
    from rich.progress import Progress

LINE_SECONDS = 5


class Stage(NamedTuple):
    title: str
    done: int = 0
    total: int = 0
    detail: str = ""


def totals_may_grow(build: Build) -> bool:
    """A project's own build asks for its compiles one by one."""
    return build.build_system is not None and not build.is_final


def so_far(build: Build) -> str:
    """How far a project's own build is. The only total is its tool's."""
    cuda, host, tool = build.compiles, build.host_compiles, build.tool_count
    parts = (
        wording.share(tool.done, tool.total, tool.is_per_cent) if tool else "",
        wording.compiles_so_far(cuda.done, host.done, cuda.reused + host.reused),
        f"about {wording.duration(build.seconds_left)} left" if build.seconds_left else "",
    )
    return ", ".join(filter(None, parts))


def stage_of(build: Build) -> Stage:
    if builds := build.builds:
        ended = sum(each.is_final for each in builds)
        doing_now = build.activity.text if build.activity else ""
        parts = (f"{ended}/{len(builds)} builds ended", so_far(build), doing_now)
        return Stage("Building", ended, len(builds), ", ".join(filter(None, parts)))
    if doing := build.activity:
        share = f"{doing.done / doing.total:.0%}" if doing.total else ""
        return Stage(doing.text, doing.done, doing.total, share)
    if totals_may_grow(build):
        return _stage_of_own_build(build)
    compiles = build.compiles
    if not compiles.total:
        return Stage("Queued" if build.status == "queued" else "Preparing")
    detail = f"{compiles.done}/{compiles.total}"
    if compiles.reused:
        detail += f", {compiles.reused} reused"
    if build.seconds_left:
        detail += f", about {wording.duration(build.seconds_left)} left"
    title = "Queued" if build.status == "queued" else "Compiling"
    return Stage(title, compiles.done, compiles.total, detail)


def _stage_of_own_build(build: Build) -> Stage:
    tool = build.tool_count
    has_begun = tool or build.compiles.total or build.host_compiles.total
    title = "Queued" if build.status == "queued" else "Building" if has_begun else "Preparing"
    return Stage(title, tool.done if tool else 0, tool.total if tool else 0, so_far(build))


class Display:
    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._shown = Stage("")
        self._shown_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def show(self, build: Build) -> None:
        stage = stage_of(build)
        is_new = stage.title != self._shown.title
        if terminal.can_draw(sys.stderr):
            self._draw(stage)
        elif is_new or (stage != self._shown and time.monotonic() > self._shown_at + LINE_SECONDS):
            terminal.note(f"{terminal.one_line(stage.title)} {stage.detail}".rstrip())
        else:
            return
        self._shown, self._shown_at = stage, time.monotonic()

    def clear(self) -> None:
        """Takes the bar away, so that a message can be printed; the next `show` brings it back."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _draw(self, stage: Stage) -> None:
        if (stage.title, stage.total) != (self._shown.title, self._shown.total):
            self.clear()
        if self._bar is None:
            self._bar = _new_bar()
            self._bar.add_task(terminal.one_line(stage.title), total=stage.total or None, detail="")
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=stage.done, detail=stage.detail)


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    return Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
