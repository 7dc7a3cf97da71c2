"""Says what a request means and what became of a build."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from cukiln.cli import progress, terminal
from cukiln.client import Artifact, Build, ResolvedRequest
from cukiln.core import wording

ARTIFACTS_LISTED = 16
VARIANTS_LISTED = 8
_EXIT_STATUS = {"succeeded": 0, "failed": 1, "cancelled": 1}


def exit_status(build: Build) -> int:
    return 2 if build.refused else _EXIT_STATUS.get(build.status, 3)


def print_request(request: ResolvedRequest) -> None:
    rows = [("source", request.source.name), ("recipe", request.recipe or "")]
    rows.append(("built by", request.build_system or ""))
    rows += [("ref", request.source.ref or ""), ("commit", request.source.commit or "")]
    if request.toolchain:
        pin = request.toolchain.digest[:12] + ("" if request.toolchain.pinned else ", not pinned")
        rows.append(("toolchain", f"{request.toolchain.name} ({pin})"))
    if request.wheel:
        rows += [("python", request.wheel.python), ("torch", request.wheel.torch or "")]
        rows.append(("requires", " ".join(request.wheel.requires)))
    rows += [("matrix", " ".join(request.combinations)), ("publish", request.publish or "")]
    rows += [("archs", " ".join(request.archs)), ("only", " ".join(request.only))]
    for name, flags in request.variants.items():
        settings = [
            f"{flag}={wording.flag_value(value)}"
            for flag, value in flags.items()
            if value is not False
        ]
        rows.append(("variant", f"{name}  {' '.join(settings)}"))
    totals = {"compiles": request.compiles.total}
    if isinstance(request, Build):
        totals["host compiles"] = request.host_compiles.total
    may_grow = isinstance(request, Build) and progress.totals_may_grow(request)
    rows += [(name, f"{total:,}") for name, total in totals.items() if total and not may_grow]
    terminal.print_table(row for row in rows if row[1])


def outcome(build: Build) -> str:
    status = {"error": "ended in a fault of the service", "cancelled": "was cancelled"}
    told = "was refused" if build.refused else status.get(build.status, build.status)
    of_commit = f" of {build.source.commit[:12]}" if build.source.commit else ""
    draft = " (draft)" if build.draft else ""
    text = f"Build {build.id}{of_commit}{draft} {told if build.is_final else f'is {told}'}"
    if build.finished_at:
        text += f" after {wording.duration((build.finished_at - build.created_at).total_seconds())}"
    if counts := progress.so_far(build) if progress.totals_may_grow(build) else _counts(build):
        text += f": {counts}"
    if build.toolchain and (build.archs or build.build_system):
        made_with = filter(None, (_archs(build), build.build_system, build.toolchain.name))
        text += f" ({'; '.join((*made_with, *_python_and_torch(build)))})"
    if build.toolchain and not build.toolchain.pinned:
        text += "; the toolchain is not pinned"
    tested, timed = wording.tests(build.tests.raw), wording.benchmarks(build.benchmarks.raw)
    text += f". Tests: {tested}" if tested else ""
    return f"{text}." + (f" Benchmarks: {timed}." if timed else "")


def print_builds(matrix: Build) -> None:
    """Nothing for a build that is no matrix."""
    rows = [(each.label, each.id, each.status, _counts(each)) for each in matrix.builds]
    terminal.print_table(rows)


def warn_of_draft(build: Build) -> None:
    if build.draft:
        taken = wording.count(build.likenesses, "compile")
        terminal.warn(f"Build {build.id} (draft) took {taken} on likeness.")


def _counts(build: Build) -> str:
    cuda, host = build.compiles, build.host_compiles
    of_nvcc = [f"{cuda.done}/{cuda.total} compiles, {cuda.reused} reused"] if cuda.total else []
    of_nvcc += [f"{build.plain_steps} as plain nvcc"] if build.plain_steps else []
    of_nvcc += [f"{build.likenesses} taken on likeness"] if build.draft else []
    of_host = f"{host.done}/{host.total} host compiles, {host.reused} reused" if host.total else ""
    return "; ".join(filter(None, (", ".join(of_nvcc), of_host)))


def _python_and_torch(build: Build) -> list[str]:
    versions = {"Python": build.wheel.python, "torch": build.wheel.torch} if build.wheel else {}
    return [f"{name} {version}" for name, version in versions.items() if version]


def _archs(build: Build) -> str:
    """A project's own build may well make others than were asked for."""
    if build.built_archs is not None:
        return " ".join(build.built_archs) or "no GPU code"
    if build.build_system and build.archs:
        return f"asked for {' '.join(build.archs)}"
    return " ".join(build.archs) or "the project's own archs"


def print_artifacts(artifacts: Sequence[Artifact], folder: Path | None) -> None:
    """Each artifact where they are few, and otherwise their number by variant and kind."""
    if not artifacts:
        return
    total = wording.size(sum(each.size for each in artifacts if not each.link))
    place = f" in {folder}" if folder else ""
    terminal.say(f"{wording.count(len(artifacts), 'artifact')} ({total}){place}:")
    if len(artifacts) <= ARTIFACTS_LISTED:
        rows = [
            (each.path, "link to", each.link)
            if each.link
            else (each.path, wording.size(each.size), each.sha256[:12])
            for each in artifacts
        ]
    else:
        groups: dict[str, list[Artifact]] = {}
        few_variants = len({each.path.partition("/")[0] for each in artifacts}) <= VARIANTS_LISTED
        for each in artifacts:
            variant = each.path.partition("/")[0] if few_variants else "*"
            kind = f"{variant}/**/*{posixpath.splitext(each.path)[1]}"
            groups.setdefault(kind, []).append(each)
        rows = [
            (
                kind if len(group) > 1 else group[0].path,
                wording.size(sum(each.size for each in group if not each.link)),
                wording.count(len(group), "file"),
            )
            for kind, group in sorted(groups.items())
        ]
    terminal.print_table(rows, indent="  ")
