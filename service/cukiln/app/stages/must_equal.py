"""Checks that artifacts equal their committed copies among the request's sources."""

import posixpath
from collections.abc import Iterator

from cukiln.app.engine.records import Build
from cukiln.app.engine.stage import Conclusion, Stage
from cukiln.core.checks import difference
from cukiln.core.limits import MIB
from cukiln.core.plan.tests.runs import below
from cukiln.core.problems import Problem, suggest
from cukiln.core.recipe.must_equal import MustEqual

_LARGEST_DIFFED = 64 * MIB
_SUGGESTED_FROM = 200
_VERDICTS = {
    "code": "the code has changed",
    "banner": "only the compiler's banner has changed, and the code is the same",
    "line-endings": "only line endings or a byte order mark differ",
    "bytes": "their bytes differ",
}


class CommittedFiles(Stage):
    def conclude(self, build: Build) -> Conclusion:
        found = [each for rule in build.request.recipe.must_equal for each in _check(build, rule)]
        return Conclusion(problems=found, stops_checks=True)


def _check(build: Build, rule: MustEqual) -> Iterator[Problem]:
    blobs, request = build.service.blobs, build.request
    file = posixpath.normpath(rule.file or rule.artifact)
    path = f"{rule.variant}/{posixpath.normpath(rule.artifact)}"
    if rule.variant not in request.variants:
        yield _not_compared(file, f"it is of the variant {rule.variant}, which was not built")
        return
    if rule.archs and rule.archs != request.archs:
        yield _not_compared(file, f"it is for the archs {', '.join(map(str, rule.archs))}")
        return
    built = build.artifacts.get(path)
    # From the request's tree, which no step can write to.
    committed = blobs.tree(request.source).file_at(file)
    if built and committed and built.content == committed.content:
        return
    if request.only:
        yield _not_compared(file, "--only built just a part of the sources")
    elif built is None:
        made = list(below(build.artifacts, rule.variant))[:_SUGGESTED_FROM]
        cause = f"{file} must equal the artifact {path}, which the build did not make."
        yield Problem("error", "no-such-artifact", cause, suggest(rule.artifact, made))
    elif committed is None:
        cause = f"The artifact {path} must equal {file}, which is not among the sources."
        remedy = "Copy the artifact there and commit it. Check that .gitignore does not hide it."
        yield Problem("error", "committed-file-missing", cause, remedy)
    else:
        if max(built.size, committed.size) > _LARGEST_DIFFED:
            found = difference.Difference("bytes", None, "They are too large for a diff.")
        else:
            found = difference.compare(blobs.get(committed.content), blobs.get(built.content))
        yield _differs(rule, file, path, found)


def _not_compared(file: str, reason: str) -> Problem:
    return Problem("warning", "not-compared", f"The committed {file} was not checked: {reason}.")


def _differs(rule: MustEqual, file: str, path: str, found: difference.Difference) -> Problem:
    message = f"The artifact {path} differs from the committed {file}: {_VERDICTS[found.kind]}."
    remedy = f"If that is meant, copy the artifact over {file} and commit it."
    if found.compilers:
        before, now = found.compilers
        message += f" That file is from nvcc {before}, and this build used {now}."
        remedy += f" Otherwise build with nvcc {before}."
    if found.kind == "line-endings":
        remedy = f"Copy the artifact over {file}, and mark that `-text` in .gitattributes."
    is_banner = found.kind == "banner"
    return Problem(
        "warning" if is_banner and rule.banner == "warn" else "error",
        "committed-banner-differs" if is_banner else "committed-file-differs",
        f"{message}\n{found.detail}".rstrip(),
        remedy,
    )
