"""The `benchmark` step: holds one GPU, and runs the sides in turn until the trial is decided."""

import time
from contextlib import nullcontext

from cukiln.core.actions.action import Result
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.sources.tree import Entry
from cukiln.core.timing.results import ATTACHED, RESULTS, Results
from cukiln.core.timing.trial import Trial
from cukiln.store.blobs import BlobLostError
from cukiln_worker.jobs.job import Job
from cukiln_worker.test_runner.gpu_pool import holding_gpu
from cukiln_worker.timing.conditions import watching
from cukiln_worker.timing.sides import Demangler, Side


def run_trial(job: Job) -> Result:
    terms = job.action.trial
    assert terms
    trial, demangler, sides, failures = (
        Trial(terms),
        Demangler(),
        dict[int, Side](),
        dict[int, Problem](),
    )
    for number, action in enumerate(job.action.sides):
        try:
            sides[number] = Side(job, action, demangler)
        # A baseline's toolchain or files may be gone, and the others can be timed all the same.
        except (RefusedError, BlobLostError) as error:
            failures[number] = error.problem()
            trial.drop(number)
    with holding_gpu(job), watching(job.gpu) if job.gpu else nullcontext() as watch:
        started = time.monotonic()
        while not job.cancelled.is_set() and (
            order := trial.next_round(time.monotonic() - started)
        ):
            if watch:
                watch.count_others()
            for number in order:
                if job.cancelled.is_set():
                    break
                outcome = sides[number].run(terms.origins[number], trial.rounds)
                if isinstance(outcome, Problem):
                    failures[number] = outcome
                    trial.drop(number)
                else:
                    trial.add(number, outcome)
        seconds = round(time.monotonic() - started, 3)
    results = Results(
        rows=[] if job.cancelled.is_set() else trial.results(),
        failures=failures,
        rounds=trial.rounds,
        seconds=seconds,
        conditions=watch.conditions() if watch else None,
    )
    outputs = {
        f"{ATTACHED}/{number}/{path}": entry
        for number, side in sides.items()
        for path, entry in side.attachments.items()
    }
    outputs[RESULTS] = Entry("file", *job.blobs.put(results.model_dump_json().encode()))
    return Result(
        # The service says what the failure of a side means for the build.
        exit_status=int(len(failures) == len(terms.origins)),
        outputs=outputs,
        log=job.log.store(),
        seconds=seconds,
        peak_memory=job.meter.peak_memory,
    )
