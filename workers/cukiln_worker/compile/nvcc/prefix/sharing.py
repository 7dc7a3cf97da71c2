"""Runs a command's preprocessors, each with a shared prefix where it can have one."""

import posixpath
import re
from collections.abc import Sequence

from cukiln.core.compilers.shortcuts import Shortcut
from cukiln.core.digest import digest_of, key_of
from cukiln.core.limits import MIB
from cukiln.core.sandbox import SOURCES
from cukiln_worker.compile.nvcc.dryrun import Phase
from cukiln_worker.compile.nvcc.phase_keys import context_of
from cukiln_worker.compile.nvcc.prefix.prefixes import Prefix, Prefixes
from cukiln_worker.compile.nvcc.prefix.seam import head_of
from cukiln_worker.compile.nvcc.prefix.shared_phase import SharedPhase
from cukiln_worker.compile.nvcc.preprocessed import Preprocessed, read_preprocessed
from cukiln_worker.compile.nvcc.runner import Runner
from cukiln_worker.compile.trace import LOOKED_AT, VARIABLE
from cukiln_worker.jobs.job import Job

_PLAIN_PATH = re.compile(r"[\w+=,@./ -]+", re.ASCII)
"""gcc writes such a path into its markers as it is."""
_SPOILING_OPTION = re.compile(r"-w|-W.*unused-macros|-f(directives-only|preprocessed|input-char).*")
_LARGEST_SOURCE = MIB
"""A larger one takes long enough by itself."""
_STEPS_PER_SLOT = 1.5
"""With fewer left, the rest of a build has started before a listing is ready."""
_prefixes = Prefixes()


def preprocess(
    job: Job, runner: Runner, phases: Sequence[Phase], source: str
) -> dict[str, Preprocessed]:
    """Returns the texts by their paths."""
    tree, shared = job.blobs.tree(job.action.tree), _by_key(job, runner, phases, source)
    known = {shared[key]: found for key in shared if (found := _prefixes.find(key, tree))}
    listers = [each for each, prefix in known.items() if _is_to_list(job, each, prefix)]
    runner.run([], [each.listing for each in listers])
    for each in listers:
        known[each].macros = each.make_macros(known[each])
    for each, prefix in known.items():
        if prefix.macros:
            each.use(prefix, prefix.macros)
    with runner.trace.noting(LOOKED_AT) as paths, runner.trace.noting(VARIABLE) as variables:
        runner.run([phase for phase in phases if phase.status is None])
    texts = {phase: read_preprocessed(runner, phase.value("-o")) for phase in phases}
    for key, each in shared.items():
        is_new = each not in known and not _prefixes.find(key, tree)
        if is_new and (made := each.make_prefix(tree, texts[each.phase], paths, variables)):
            _prefixes.add(key, made)
    return {phase.value("-o"): text for phase, text in texts.items()}


def _is_to_list(job: Job, each: SharedPhase, prefix: Prefix) -> bool:
    # A project's own build asks for its compiles one by one, so how many will come is not known.
    has_more = job.action.is_call or job.lease.open_steps > _STEPS_PER_SLOT * job.settings.jobs
    may_serve_more = has_more and each.name != prefix.name
    return prefix.claim_listing(job.lease.build_id, may_serve_more=may_serve_more)


def _by_key(
    job: Job, runner: Runner, phases: Sequence[Phase], source: str
) -> dict[str, SharedPhase]:
    """Those of the phases that may have a prefix."""
    # An untrusted build must leave nothing for another to use.
    if Shortcut.SHARED_PREFIX not in runner.shortcuts or not job.lease.writes_cache:
        return {}
    absolute = runner.absolute(source)
    if not (_PLAIN_PATH.fullmatch(source) and absolute.startswith(f"{SOURCES}/")):
        return {}
    entry = job.blobs.tree(job.action.tree).file_at(absolute.removeprefix(f"{SOURCES}/"))
    if entry is None or entry.size > _LARGEST_SOURCE:
        return {}
    if (head := head_of(content := job.blobs.get(entry.content))) is None:
        return {}
    context = context_of(job.action)
    shared = {}
    for phase in phases:
        if phase.argv.count(source) == 1 and not any(map(_SPOILING_OPTION.fullmatch, phase.argv)):
            command = phase.changed({source: posixpath.dirname(source), phase.value("-o"): ""})
            key = key_of(context, command.argv, digest_of(head))
            shared[key] = SharedPhase(runner, phase, source, content, head)
    return shared
