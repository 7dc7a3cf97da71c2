"""What the engine does with the steps that a new stage adds."""

import json

import pytest

from cukiln.app.coordinator import DatabaseCoordinator
from cukiln.app.engine.stage import Change, Stage
from cukiln.core.plan.steps import Input, Plan
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.states import StepRole


class NeedsAnEndedStep(Stage):
    def next_steps(self, build):
        if build.steps_with(StepRole.PROBE):
            return None
        ended = build.steps_with(StepRole.BUILD)[0].step
        needed = Input(ended.name, ended.action.outputs[0], "earlier")
        late = ended.model_copy(
            update={"name": "late", "role": StepRole.PROBE, "inputs": (needed,)}
        )
        return Change(Plan({late.name: late}))


def test_a_step_that_nothing_would_release_ends_the_build_with_the_cause(engine):
    engine.worker = DatabaseCoordinator(engine.service, [NeedsAnEndedStep()])
    seq = engine.submit("late input")
    engine.drain()
    build = engine.build(seq)
    assert build.status == "error"
    assert "would wait forever for default/k/" in json.loads(build.errors)[0]["message"]


def test_an_output_cannot_enter_a_tree_under_its_sandbox_path():
    with pytest.raises(ValueError, match="relative to /src, but one is /out/k"):
        Plan().keep_tree(Tree({"/out/k": Entry("file", "a")}))
