"""Compares two builds, or two variants of one. A side is written ID or ID:variant."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

from sqlalchemy import select

from cukiln.app.builds import views
from cukiln.app.kernels import probes, report
from cukiln.app.kernels.documents import Diff, DiffSide, FileChange
from cukiln.app.service import Service
from cukiln.core.kernels import compare
from cukiln.core.kernels.compare import KernelChange
from cukiln.core.kernels.rows import Kernel
from cukiln.core.problems import RefusedError
from cukiln.core.request import Request
from cukiln.store.tables.builds import artifacts

_MOST_SOURCES = 200
_SUMMED = ("spill_stores", "spill_loads", "code_bytes")
_Files = Mapping[str, tuple[str, int]]
"""Each path's digest and size."""


class _Side:
    def __init__(self, service: Service, spelling: str) -> None:
        build_id, colon, variant = spelling.partition(":")
        self._service = service
        self.build = views.find_build(service, build_id)
        report.ensure(service, self.build)
        self.is_complete = report.is_complete(service, self.build)
        self.request = Request.model_validate_json(self.build.request)
        if self.request.pending:
            cause = f"Build {self.build.id} ended before its sources were read."
            raise RefusedError("no-common-variant", cause, "Choose a build that got further.")
        if colon:
            report.check_variant(self.build, variant)
        self.variants = [variant] if colon else list(self.request.variants)

    def kernels(self, variant: str) -> list[Kernel]:
        return report.all_kernels(self._service, self.build, report.Selection(variant=variant))

    def artifacts(self, variant: str) -> _Files:
        with self._service.database.read() as connection:
            rows = connection.execute(select(artifacts).filter_by(build=self.build.seq)).all()
        ours = (row for row in rows if row.path.startswith(f"{variant}/"))
        return {row.path.removeprefix(f"{variant}/"): (row.sha256, row.size) for row in ours}

    def sources(self) -> _Files:
        tree = self._service.blobs.tree(self.request.source) if self.request.source else {}
        return {path: (entry.content, entry.size) for path, entry in tree.items()}

    def document(self, paired: list[str]) -> DiffSide:
        left = [name for name in self.variants if name not in paired]
        return DiffSide(
            build=self.build.id,
            variants=paired,
            unpaired_variants=left,
            draft=self.build.likenesses > 0,
            complete=self.is_complete,
        )


class Comparison:
    """`summary`, `kernels` and `artifacts` are the answers; each is worked out once."""

    def __init__(self, service: Service, before: str, after: str) -> None:
        self._service = service
        self._before, self._after = _Side(service, before), _Side(service, after)
        self._variants = compare.pair_variants(self._before.variants, self._after.variants)
        if not self._variants:
            raise RefusedError(
                "no-common-variant",
                "The two builds have no variant of the same name.",
                f"Name a variant of each, as {self._before.build.id}:VARIANT and "
                f"{self._after.build.id}:VARIANT.",
            )

    @property
    def can_measure_spills(self) -> bool:
        sides = (self._before, self._after) if self.summary.spills_unknown else ()
        return any(probes.can_measure(self._service, side.build.seq) for side in sides)

    @cached_property
    def kernels(self) -> list[KernelChange]:
        """Those that came, went or changed: the most new spills first, then the most new code."""

        def harm(change: KernelChange) -> tuple[float, ...]:
            figures = ("spill_stores", "registers", "code_bytes")
            return tuple(-_moved(change, figure) for figure in figures)

        changes = (compare.kernel_change(*pair) for pair in self._compared)
        return sorted(filter(None, changes), key=harm)

    @cached_property
    def artifacts(self) -> list[FileChange]:
        return [
            change.model_copy(
                update={"path": f"{old if change.change == 'removed' else new}/{change.path}"}
            )
            for old, new in self._variants
            for change in _file_changes(self._before.artifacts(old), self._after.artifacts(new))
            if self._is_known(change.size_before, change.size_after)
        ]

    @cached_property
    def summary(self) -> Diff:
        before, after = self._before, self._after
        is_same = before.request.source == after.request.source
        sources = [] if is_same else list(_file_changes(before.sources(), after.sources()))
        counts = Counter(change.change for change in self.kernels)
        return Diff(
            before=before.document([old for old, _ in self._variants]),
            after=after.document([new for _, new in self._variants]),
            request=compare.request_changes(before.request, after.request, self._variants),
            sources=sources[:_MOST_SOURCES],
            sources_changed=len(sources),
            artifacts_changed=len(self.artifacts),
            added=counts["added"],
            removed=counts["removed"],
            changed=counts["changed"],
            unchanged=len(self._compared) - len(self.kernels),
            not_compared=len(self._pairs) - len(self._compared),
            spills_unknown=sum(change.spills_unknown for change in self.kernels),
            deltas={name: sum(_moved(change, name) for change in self.kernels) for name in _SUMMED},
        )

    def _is_known(self, before: object | None, after: object | None) -> bool:
        """What an incomplete build lacks has neither come nor gone."""
        sides = ((self._before, before), (self._after, after))
        return all(side.is_complete or found is not None for side, found in sides)

    @cached_property
    def _compared(self) -> list[compare.Pair]:
        return [pair for pair in self._pairs if self._is_known(*pair)]

    @cached_property
    def _pairs(self) -> list[compare.Pair]:
        return [
            pair
            for old, new in self._variants
            for pair in compare.pair_kernels(self._before.kernels(old), self._after.kernels(new))
        ]


def _moved(change: KernelChange, figure: str) -> float:
    if change.before and change.after:
        return change.deltas.get(figure, 0)
    size = getattr(change.after or change.before, figure) or 0
    return size if change.after else -size


def _file_changes(before: _Files, after: _Files) -> Iterator[FileChange]:
    for path in sorted({*before, *after}):
        old, new = before.get(path), after.get(path)
        if old != new:
            yield FileChange(
                path=path,
                change="added" if old is None else "removed" if new is None else "changed",
                size_before=old[1] if old else None,
                size_after=new[1] if new else None,
            )
