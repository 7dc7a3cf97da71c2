"""Words a build's commit status and its pull request's comment."""

from collections.abc import Iterator
from urllib.parse import quote

from cukiln.app.builds import views
from cukiln.app.ci import times
from cukiln.app.documents import Build, Compiles, HostCompiles, OneBuild
from cukiln.app.engine.records import read_steps
from cukiln.app.kernels import report
from cukiln.app.kernels.diff import Comparison
from cukiln.app.service import Service
from cukiln.core import wording
from cukiln.core.ci.events import Event
from cukiln.core.ci.markdown import block, code, table
from cukiln.core.kernels.compare import KernelChange
from cukiln.core.matrix import SKIPPED
from cukiln.core.problems import RefusedError
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, StepRole
from cukiln.store.blobs import BlobLostError
from cukiln.store.database import Record
from cukiln.store.tables.builds import steps

MOST_KERNELS = 25
MOST_PROBLEMS = 5
LONGEST_COMMENT = 60_000
_ENDINGS = {
    BuildStatus.SUCCEEDED: "passed",
    BuildStatus.FAILED: "failed",
    BuildStatus.CANCELLED: "was cancelled",
    BuildStatus.ERROR: "hit a fault of the service",
}
_FIGURES = {
    "registers": "Registers",
    "spills": "Spill bytes",
    "shared_bytes": "Shared bytes",
    "occupancy": "Occupancy %",
    "code_bytes": "Code bytes",
}


def commit_status(service: Service, build: Build) -> tuple[BuildStatus, str]:
    """The state and the description for a finished build. The description quotes nothing from
    the repository."""
    state, ending = _ending(service, build)
    return state, "; ".join((f"The build {ending}", *_details(build)))


def _could_not_fetch(service: Service, build: Build) -> bool:
    if build.status not in (BuildStatus.FAILED, BuildStatus.ERROR):
        return False
    seq = views.find_build(service, build.id).seq
    with service.database.read() as connection:
        fetches = read_steps(connection, seq, steps.c.role == StepRole.SOURCE)
    return any(each.result.repository_refused or each.result.blame == "service" for each in fetches)


def _ending(service: Service, build: Build) -> tuple[BuildStatus, str]:
    """The commit is not to blame if a worker cannot clone the project's own repository."""
    if _could_not_fetch(service, build):
        return BuildStatus.ERROR, "could not fetch its sources"
    return build.status, _ENDINGS[build.status]


def _compiles(counts: Compiles | HostCompiles) -> str:
    return f"{counts.done - counts.reused:,} compiled, {counts.reused:,} from the cache"


def _details(build: Build) -> list[str]:
    codes = dict.fromkeys(each.code for each in build.problems if each.severity == "error")
    passed = sum(each.status == BuildStatus.SUCCEEDED for each in build.builds)
    details = [f"{passed} of its {len(build.builds)} builds passed"] if build.builds else []
    details += [", ".join(codes)] if codes else []
    details += [_compiles(build.compiles)] if build.status == BuildStatus.SUCCEEDED else []
    details += [f"tests: {tests}"] if (tests := wording.tests(dict(build.tests))) else []
    details += [f"benchmarks: {t}"] if (t := wording.benchmarks(dict(build.benchmarks))) else []
    # Last, since a forge takes only the start of a long description.
    if build.status == BuildStatus.SUCCEEDED and (host := build.host_compiles).total:
        details.append(f"host: {_compiles(host)}")
    return details


def comment(service: Service, row: Record, build: Build, event: Event, project: str) -> str:
    _, ending = _ending(service, build)
    is_matrix = bool(build.combinations)
    parts = [
        f"### cukiln: the build of {code(project)} {ending}",
        f"[Build {build.id}]({_link(build)}) of {code(event.commit[:10])} on "
        f"{code(event.source_branch)}"
        + (", untrusted since it comes from a fork." if event.from_fork else "."),
        *(_matrix(service, build, event) if is_matrix else _kernels(service, row, build, event)),
        *([f"**Tests:** {tests}."] if (tests := wording.tests(dict(build.tests))) else []),
        *_problems(build),
    ]
    # Whole parts are dropped: cutting a code fence open would let its text act as Markdown.
    while sum(map(len, parts)) > LONGEST_COMMENT:
        parts.remove(max(parts, key=len))
    return "\n\n".join(parts)


def _link(build: OneBuild) -> str:
    return quote(build.url, safe=":/[]%")


def _matrix(service: Service, build: Build, event: Event) -> Iterator[str]:
    for each in build.builds:
        # The builds of a cancelled matrix run on until the next sweep cancels them.
        ending = _ENDINGS[each.status if each.status.is_final else BuildStatus.CANCELLED]
        yield f"#### {code(each.label or '')}: [build {each.id}]({_link(each)}) {ending}"
        yield from _kernels(service, views.find_build(service, each.id), each, event)
    yield from (block(each.message) for each in build.problems if each.code == SKIPPED)


def _kernels(service: Service, row: Record, build: OneBuild, event: Event) -> Iterator[str]:
    target, baseline = code(event.target_branch), Request.model_validate_json(row.request).baseline
    yield from times.comment_parts(service, row)
    if not report.is_complete(service, row):
        return
    if baseline is None:
        yield f"No kernels were compared, since {target} had no good build."
        return
    try:
        comparison = Comparison(service, baseline, build.id)
        changes, counts = comparison.kernels, comparison.summary
    except (RefusedError, BlobLostError):
        yield f"The kernels could not be compared with build {baseline} of {target}."
        return
    yield (
        f"**Kernels** against build {baseline} of {target}: {counts.changed:,} changed, "
        f"{counts.added:,} added, {counts.removed:,} removed, {counts.unchanged:,} unchanged."
    )
    if spilling := sum(map(_spills_more, changes)):
        yield f"**New spills** in {wording.count(spilling, 'kernel')}."
    elif any(map(_may_spill_more, changes)):
        yield "Some kernels' spills were not measured; the gate `new_spills` measures them."
    else:
        yield "No new spills."
    if changes:
        worst_first = sorted(changes, key=lambda change: not _spills_more(change))
        heading = ("Kernel", "Arch", "Variant", "Change", *_FIGURES.values())
        yield table(heading, map(_cells, worst_first[:MOST_KERNELS]))
    if len(changes) > MOST_KERNELS:
        yield f"`cukiln diff {baseline} {build.id}` shows all {len(changes):,}."


def _spills_more(change: KernelChange) -> bool:
    before = change.before.spills if change.before else 0
    after = change.after.spills if change.after else None
    return before is not None and after is not None and after > before


def _may_spill_more(change: KernelChange) -> bool:
    """A kernel that was removed, or spills nothing now, cannot spill more than it did."""
    return change.spills_unknown and change.after is not None and change.after.spills != 0


def _cells(change: KernelChange) -> tuple[str, ...]:
    sides = [kernel for kernel in (change.before, change.after) if kernel]
    figures = (
        " → ".join(dict.fromkeys(_number(getattr(kernel, name)) for kernel in sides))
        for name in _FIGURES
    )
    shown, what = sides[-1], "**spills more**" if _spills_more(change) else change.change
    return (code(shown.name), code(shown.arch), code(shown.variant), what, *figures)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{round(value):,}"


def _problems(build: Build) -> Iterator[str]:
    shown = [p for p in build.problems if p.severity == "error" or p.code.startswith("gate-")]
    for problem in shown[:MOST_PROBLEMS]:
        yield block(f"{problem.severity}: {problem.message}\n{problem.remedy}".strip())
    if len(shown) > MOST_PROBLEMS:
        yield f"The build's page has {len(shown) - MOST_PROBLEMS:,} more."
