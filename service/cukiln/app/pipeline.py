"""A build's features, in the order in which the engine asks them."""

from cukiln.app.engine.stage import Stage
from cukiln.app.stages.benchmarks.stage import Benchmarks
from cukiln.app.stages.drivers import Drivers
from cukiln.app.stages.failures.stage import Failures
from cukiln.app.stages.flags import IdleFlags
from cukiln.app.stages.gates import GateChecks
from cukiln.app.stages.libraries import Libraries
from cukiln.app.stages.matrices import Matrices
from cukiln.app.stages.must_equal import CommittedFiles
from cukiln.app.stages.planning import Planning
from cukiln.app.stages.publishing import Publishing
from cukiln.app.stages.sources import Sources
from cukiln.app.stages.stranded import StrandedSteps
from cukiln.app.stages.tests.stage import Tests
from cukiln.app.stages.toolchain import Toolchain
from cukiln.app.stages.unstable import UnstableBytes
from cukiln.app.stages.wheels.requirements import Requirements
from cukiln.app.stages.wheels.stage import Wheels

STAGES: tuple[Stage, ...] = (
    Sources(),
    Matrices(),
    Requirements(),
    Toolchain(),
    Planning(),
    Wheels(),
    Tests(),
    Drivers(),
    IdleFlags(),
    UnstableBytes(),
    CommittedFiles(),
    Libraries(),
    Benchmarks(),
    GateChecks(),
    Publishing(),
    StrandedSteps(),
    Failures(),
)
