"""Says what was in a step's sandbox, as it ended or as it started."""

import json
import posixpath
from collections.abc import Mapping
from contextlib import suppress

from cukiln.app.builds.journals import journal_of
from cukiln.app.engine.records import StepRecord
from cukiln.app.service import Service
from cukiln.app.verification.provenance import artifact_entries, artifact_links
from cukiln.app.workstation.step_choice import choose_step
from cukiln.core import wording
from cukiln.core.actions.action import Action
from cukiln.core.actions.reads import observed_by, part_seen
from cukiln.core.actions.remains import Left, Remains
from cukiln.core.drivers.record import RECORD
from cukiln.core.sandbox import SOURCES
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.states import StepState
from cukiln.core.test_reports.cases import BUILT, CASES
from cukiln.protocol.workstation import ARTIFACTS, StepSandbox
from cukiln.store.blobs import BlobLostError
from cukiln.store.database import Record

_FOLDER = Entry("folder")
_MOST_NAMED = 3
_NO_BUILD_FOLDER = (
    "Of what the build made, only its artifacts and generated sources are here. "
    "The command above makes the rest again."
)


def describe(
    service: Service, build: Record, name: str | None, *, fresh: bool, artifacts: bool
) -> StepSandbox:
    build, record, steps = choose_step(service, build, name)
    action, files = record.step.action, _Files(service)
    action = action.sides[-1] if action.sides else action
    if record.parent:
        driver = steps[record.parent]
        files.of_call(record, driver, fresh)
        if action.tree == driver.step.action.tree:
            action = action.changed(environment=driver.step.action.environment | action.environment)
    else:
        files.of_step(record, action, steps, fresh)
    if artifacts:
        files.add_artifacts(build)
    files.written.setdefault(action.folder, _written(_FOLDER))
    files.drop_lost()
    return StepSandbox(
        build=build.id,
        lock=json.loads(service.blobs.get(action.toolchain)),
        notes=[*files.notes, *_differences(action)],
        step=record.name,
        state=record.state,
        exit_status=record.result.exit_status,
        command=list(action.whole_command),
        folder=action.folder,
        environment=action.environment,
        action=action.model_dump(mode="json", exclude_defaults=True),
        sources=dict(files.sources),
        removed=files.removed,
        written=files.written,
    )


def _differences(action: Action) -> list[str]:
    notes = []
    if action.test and action.test.runtime:
        notes.append("The step itself ran with no toolchain in its sandbox. This shell has one.")
    if action.test and action.test.gpu:
        notes.append("The step ran on a GPU. With --gpu, this shell shows this machine's.")
    if action.forced_archs:
        notes.append("The build forced its archs on every nvcc call. This shell does not.")
    return notes


class _Files:
    def __init__(self, service: Service) -> None:
        self._service, self._blobs = service, service.blobs
        self.sources = Tree()
        self.removed: list[str] = []
        self.written: dict[str, Left] = {}
        self.notes: list[str] = []

    def of_step(
        self, record: StepRecord, action: Action, steps: Mapping[str, StepRecord], fresh: bool
    ) -> None:
        made = {i.path: steps[i.step].result.outputs.get(i.output) for i in record.step.inputs}
        self.sources = self._blobs.tree(action.tree).overlaid({p: e for p, e in made.items() if e})
        if never := [path for path, entry in made.items() if entry is None]:
            self.notes.append(f"These inputs were not made: {wording.some(never, _MOST_NAMED)}.")
        if not (fresh or self._add_remains(record)):
            self._add_generated(record)
            self._add_outputs(record)
            if action.kind == "driver":
                self.notes.append(_NO_BUILD_FOLDER)

    def of_call(self, record: StepRecord, driver: StepRecord, fresh: bool) -> None:
        """A call that ran in its driver's sandbox has no snapshot, only the driver's tree."""
        self.sources, snapshot = self._blobs.tree(driver.step.action.tree), None
        if record.step.action.tree != self.sources.digest:
            with suppress(BlobLostError):
                snapshot = Tree(self._blobs.tree(record.step.action.tree))
        if not fresh and self._add_remains(driver):
            self._restore_inputs(record, snapshot or Tree())
            return
        if snapshot:
            self.sources = snapshot
        elif record.step.action.kind != "configure":
            self._add_generated(driver)
            self.notes.append(
                "Of the files that the build had made by then, only headers and sources are kept."
            )
            journal = journal_of(self._blobs, driver.result)
            for call in journal.calls if journal else ():
                if call.label == record.step.label and call.output.startswith(f"{SOURCES}/"):
                    self.written.setdefault(posixpath.dirname(call.output), _written(_FOLDER))
        if not fresh:
            self._add_outputs(record)

    def add_artifacts(self, build: Record) -> None:
        with self._service.database.read() as connection:
            entries = artifact_entries(connection, build.seq)
            links = artifact_links(connection, build.seq)
        for path, entry in entries.items():
            shown = Entry("link", links[path]) if path in links else entry
            self.written[f"{ARTIFACTS}/{path}"] = _written(shown)
        self.written[ARTIFACTS] = _written(_FOLDER)

    def drop_lost(self) -> None:
        files = {f"{SOURCES}/{path}": entry for path, entry in self.sources.items()}
        files |= {path: left.entry for path, left in self.written.items()}
        named = {entry.content for entry in files.values() if entry.is_file}
        lost = self._blobs.missing(named | self.sources.blobs)
        self.sources = self.sources.where(lambda path: self.sources[path].content not in lost)
        self.written = {
            p: left for p, left in self.written.items() if left.entry.content not in lost
        }
        if gone := sorted(path for path, entry in files.items() if entry.content in lost):
            self.notes.append(f"No longer stored: {wording.some(gone, _MOST_NAMED)}.")

    def _add_remains(self, record: StepRecord) -> bool:
        if record.state != StepState.FAILED or not record.step.action.policy.keeps_remains:
            return False
        if not record.result.remains:
            self.notes.append(f"The files that {record.name} left were not kept.")
            return False
        try:
            remains = Remains.model_validate_json(self._blobs.get(record.result.remains))
        except BlobLostError:
            days = self._service.settings.remains_days
            self.notes.append(
                f"The files that {record.name} left are gone: they are kept for {days:g} days. "
                "Build again to have them."
            )
            return False
        self.removed, self.written = remains.removed, remains.entries
        if count := remains.omitted_count:
            self.notes.append(
                f"Past the limit of {wording.size(remains.limit_bytes)} (CUKILN_REMAINS_MB), "
                f"{wording.count(count, 'file')} could not be kept, such as {remains.omitted[0]}."
            )
        return True

    def _restore_inputs(self, record: StepRecord, snapshot: Tree) -> None:
        """The driver may have changed or removed them after the call."""
        if reads := record.result.reads:
            with suppress(BlobLostError):
                snapshot = part_seen(snapshot, observed_by(self._blobs.get, reads))
        removed = set(self.removed)
        for path, entry in snapshot.items():
            left = self.written.get(absolute := f"{SOURCES}/{path}")
            at_end = left.entry if left else None if absolute in removed else self.sources.get(path)
            if at_end != entry:
                self.written[absolute] = _written(entry)

    def _add_generated(self, driver: StepRecord) -> None:
        if journal := journal_of(self._blobs, driver.result):
            self.written |= {f"{SOURCES}/{p}": _written(e) for p, e in journal.generated.items()}

    def _add_outputs(self, record: StepRecord) -> None:
        links = record.result.links
        for path, entry in record.result.outputs.items():
            if path not in (RECORD, CASES) and not path.startswith(f"{BUILT}/"):
                self.written[path] = _written(
                    Entry("link", links[path]) if path in links else entry
                )


def _written(entry: Entry) -> Left:
    return Left(entry, 0o644 if entry.kind == "file" else 0o755, 0)
