"""Words a build's commit status and its pull request's comment."""

from collections.abc import Iterator
from urllib.parse import quote

from cukiln.app.builds import views
from cukiln.app.ci import times
from cukiln.app.documents import Build, Compiles, HostCompiles, OneBuild, Tests
from cukiln.app.engine.records import read_steps
from cukiln.app.kernels.diff import Comparison
from cukiln.app.service import Service
from cukiln.app.stages import gates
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


def verdict(service: Service, build: Build) -> BuildStatus:
    """For the commit, which is not to blame if the project's own repository refuses a worker."""
    return BuildStatus.ERROR if _is_unfetched(service, build) else build.status


def _is_unfetched(service: Service, build: Build) -> bool:
    if build.status not in (BuildStatus.FAILED, BuildStatus.ERROR):
        return False
    seq = views.find_build(service, build.id).seq
    with service.database.read() as connection:
        fetches = read_steps(connection, seq, steps.c.role == StepRole.SOURCE)
    return any(each.result.repository_refused or each.result.blame == "service" for each in fetches)


def _ending(service: Service, build: Build) -> str:
    is_unfetched = _is_unfetched(service, build)
    return "could not fetch its sources" if is_unfetched else _ENDINGS[build.status]


def _compiles(counts: Compiles | HostCompiles) -> str:
    return f"{counts.done - counts.reused:,} compiled, {counts.reused:,} from the cache"


def description(service: Service, build: Build) -> str:
    """Of a finished build. It holds none of the repository's own text."""
    codes = dict.fromkeys(each.code for each in build.problems if each.severity == "error")
    passed = sum(each.status == BuildStatus.SUCCEEDED for each in build.builds)
    details = [f"{passed} of its {len(build.builds)} builds passed"] if build.builds else []
    details += [", ".join(codes)] if codes else []
    details += [_compiles(build.compiles)] if build.status == BuildStatus.SUCCEEDED else []
    details += [f"tests: {tests}"] if (tests := _tests(build.tests)) else []
    details += [f"benchmarks: {t}"] if (t := wording.benchmarks(dict(build.benchmarks))) else []
    # Last, since a forge takes only the start of a long description.
    if build.status == BuildStatus.SUCCEEDED and (host := build.host_compiles).total:
        details.append(f"host: {_compiles(host)}")
    return "; ".join((f"The build {_ending(service, build)}", *details))


def comment(service: Service, row: Record, build: Build, event: Event, project: str) -> str:
    link = quote(build.url, safe=":/[]%")
    parts = [
        f"### cukiln: the build of {code(project)} {_ending(service, build)}",
        f"[Build {build.id}]({link}) of {code(event.commit[:10])} on {code(event.source_branch)}"
        + (", untrusted since it comes from a fork." if event.from_fork else "."),
        *(_matrix(service, build, event) if build.builds else _kernels(service, row, build, event)),
        *([f"**Tests:** {tests}."] if (tests := _tests(build.tests)) else []),
        *_problems(build),
    ]
    # Whole parts are dropped: cutting a code fence open would let its text act as Markdown.
    while sum(map(len, parts)) > LONGEST_COMMENT:
        parts.remove(max(parts, key=len))
    return "\n\n".join(parts)


def _matrix(service: Service, build: Build, event: Event) -> Iterator[str]:
    for each in build.builds:
        link = quote(each.url, safe=":/[]%")
        yield f"#### {code(each.label or '')}: [build {each.id}]({link}) {_ENDINGS[each.status]}"
        yield from _kernels(service, views.find_build(service, each.id), each, event)
    yield from (block(each.message) for each in build.problems if each.code == SKIPPED)


def _kernels(service: Service, row: Record, build: OneBuild, event: Event) -> Iterator[str]:
    target, baseline = code(event.target_branch), Request.model_validate_json(row.request).baseline
    yield from times.comment_parts(service, row)
    is_whole = build.status == BuildStatus.SUCCEEDED or build.tests.failed or row.benchmarks
    if not is_whole and gates.show(service, row).status == "not-run":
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
        yield f"**New spills** in {spilling:,} kernel{'s' * (spilling > 1)}."
    elif any(map(_is_unmeasured, changes)):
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


def _is_unmeasured(change: KernelChange) -> bool:
    before, after = change.before, change.after
    if after is None or after.is_ptx or after.spills == 0:
        return False
    return after.spills is None or (before is not None and before.spills is None)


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


def _tests(tests: Tests) -> str:
    counts = {name: getattr(tests, name) for name in ("passed", "failed", "skipped", "not_run")}
    return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n)


def _problems(build: Build) -> Iterator[str]:
    shown = [p for p in build.problems if p.severity == "error" or p.code.startswith("gate-")]
    for problem in shown[:MOST_PROBLEMS]:
        yield block(f"{problem.severity}: {problem.message}\n{problem.remedy}".strip())
    if len(shown) > MOST_PROBLEMS:
        yield f"The build's page has {len(shown) - MOST_PROBLEMS:,} more."
