"""The service's own time for each action, in builds of 100 to 10,000.

No compiler runs: this process claims each run and hands in the same result, as a worker would.
"""

import logging
import tempfile
import time
from pathlib import Path

from cukiln.app.builds import submit, views
from cukiln.app.service import Service
from cukiln.app.work import leases
from cukiln.app.work.scheduling import Claimant
from cukiln.core.actions.action import Result
from cukiln.core.request import BuildRequest
from cukiln.core.sources.tree import Entry
from cukiln.settings import Settings


def measure(actions: int, home: Path) -> tuple[float, float, float]:
    """Milliseconds for each action: to submit, to claim and finish, and to submit again."""
    service = Service.open(Settings(home=home))
    files = {f"k{n}.cu": f"// {n}" for n in range(actions)}
    asked = BuildRequest.model_validate({"source": {"files": files}, "archs": ["80"]})
    output = Entry("file", *service.blobs.put(b"output"))
    marks = [time.perf_counter()]
    first = submit.submit(service, asked, None)
    marks.append(time.perf_counter())
    while lease := leases.claim(service, Claimant("benchmark", "none", "compile")):
        leases.finish(
            service, lease, Result(exit_status=0, outputs={lease.action.outputs[0]: output})
        )
    marks.append(time.perf_counter())
    again = submit.submit(service, asked, None)
    marks.append(time.perf_counter())
    if {views.find_build(service, build).compiles_done for build in (first, again)} != {actions}:
        raise SystemExit("A build did not finish.")
    a, b, c = ((marks[n + 1] - marks[n]) * 1000 / actions for n in range(3))
    return a, b, c


def main() -> None:
    logging.disable(logging.WARNING)
    print("| Actions | Submit, ms | Claim and finish, ms | Submit again, ms |\n|---|---|---|---|")
    for actions in (100, 1000, 10_000):
        with tempfile.TemporaryDirectory() as home:
            figures = " | ".join(f"{figure:.2f}" for figure in measure(actions, Path(home)))
        print(f"| {actions:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
