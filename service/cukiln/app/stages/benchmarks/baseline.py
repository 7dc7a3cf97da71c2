"""The baseline's side of a trial: its stored programs, which are never built again."""

from typing import NamedTuple

from cukiln.app.engine.records import Build
from cukiln.app.kernels.baselines import baseline_of
from cukiln.app.running.built import built_variants
from cukiln.app.running.gpu_choice import place_for
from cukiln.core.actions.action import Action
from cukiln.core.kernels.compare import pair_variants
from cukiln.core.plan.benchmarks import flags_changed
from cukiln.core.plan.steps import Plan
from cukiln.core.plan.tests.names import RUNTIME_STEP, program_step
from cukiln.core.plan.tests.programs import Built
from cukiln.core.plan.tests.runs import run_action
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.test_reports.cases import GpuKind
from cukiln.core.timing.results import Origin
from cukiln.core.wording import some
from cukiln.store.blobs import BlobLostError

NOT_COMPARED = "benchmark-not-compared"
_NAMES_SHOWN = 8


class OldSide(NamedTuple):
    origin: Origin
    action: Action
    built: Built


class Baseline:
    def __init__(self, of: Build, plan: Plan) -> None:
        self._of, self._plan = of, plan
        self._unpaired: dict[str, list[str]] = {}
        """The benchmarks that it has no side for, by the reason."""
        self._built: dict[str, Built] = {}
        self._build = self._find() if of.request.baseline else ""

    def side(self, name: str, variant: str, gpu: GpuKind | None) -> OldSide | None:
        found = self._side(name, variant, gpu)
        if not isinstance(found, str):
            return found
        if found:
            self._unpaired.setdefault(found, []).append(f"{name} ({variant})")
        return None

    def warnings(self) -> list[Problem]:
        remedy = "Name a build that has the benchmark with --baseline ID."
        causes = (
            f"The benchmark {some(names, _NAMES_SHOWN)} is not compared, since {why}."
            for why, names in self._unpaired.items()
        )
        return [Problem("warning", NOT_COMPARED, cause, remedy) for cause in causes]

    def _find(self) -> Build | str:
        if isinstance(row := baseline_of(self._of), str):
            return row
        request = Request.model_validate_json(row.request)
        if request.untrusted and not self._of.request.untrusted:
            return f"the baseline {row.id} is untrusted"
        if not (request.recipe.benchmarks and row.benchmarks) or request.only:
            return f"the baseline {row.id} built no benchmark"
        build = Build(self._of.service, row.seq, row.id, request, True, row.created_at)
        try:
            self._built = {each.variant: each for each in built_variants(build)}
        except BlobLostError:
            return f"the files of the baseline {row.id} are no longer stored"
        return build

    def _side(self, name: str, variant: str, gpu: GpuKind | None) -> OldSide | str:
        if isinstance(old := self._build, str):
            return old
        if (built := self._built.get(self._counterpart(old, variant))) is None:
            return f"the baseline {old.id} lacks that variant"
        table, own = (
            self._of.request.recipe.benchmarks[name],
            old.request.recipe.benchmarks.get(name),
        )
        has_program = program_step(built.variant, name, table) in old.finished
        if own is None or has_program != bool(table.sources):
            return f"the baseline {old.id} did not build it"
        # With this build's command, arguments and variables, or an edit to those would pass
        # for a change in the kernels.
        if table.is_bare and RUNTIME_STEP not in old.finished:
            table = table.model_copy(update={"bare": False})
        if gpu and isinstance(place_for(old, built, name, table, [gpu]), Problem):
            return f"the baseline {old.id} has no code for {gpu.name}"
        action = run_action(self._plan, old.request, built, name, table, old.finished, gpu)
        return OldSide(Origin(variants=(built.variant,), baseline=old.id), action, built)

    def _counterpart(self, baseline: Build, variant: str) -> str:
        request = self._of.request
        if request.baseline_variant:
            return request.baseline_variant
        pairs = pair_variants(self._built, [variant] if request.timed_variant else request.variants)
        olds = [old for old, new in pairs if new == variant]
        return min(olds, key=lambda old: flags_changed(baseline.request, old), default="")
