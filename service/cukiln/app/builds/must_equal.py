"""Holds artifacts to the files that are committed among the request's sources."""

import posixpath
from collections.abc import Iterator

from sqlalchemy import select

from cukiln.app.builds.ledger import Ledger
from cukiln.core.checks import difference
from cukiln.core.limits import MIB
from cukiln.core.problems import Problem, suggest
from cukiln.core.recipe.must_equal import MustEqual
from cukiln.core.request import Request
from cukiln.store.blobs import BlobStore
from cukiln.store.database import Record
from cukiln.store.tables.builds import artifacts

_LARGEST_DIFFED = 64 * MIB
_SUGGESTED_FROM = 200
_VERDICTS = {
    "code": "the code has changed",
    "banner": "only the compiler's banner has changed, and the code is the same",
    "line-endings": "only line endings or a byte order mark differ",
    "bytes": "their bytes differ",
}


def check(blobs: BlobStore, ledger: Ledger, request: Request) -> bool:
    """Records what it finds, and returns whether the build may succeed."""
    found = [
        problem
        for rule in request.recipe.must_equal
        for problem in _check_one(blobs, ledger, request, rule)
    ]
    return ledger.report(found)


def _check_one(
    blobs: BlobStore, ledger: Ledger, request: Request, rule: MustEqual
) -> Iterator[Problem]:
    file = posixpath.normpath(rule.file or rule.artifact)
    path = f"{rule.variant}/{posixpath.normpath(rule.artifact)}"
    if rule.variant not in request.variants:
        yield _not_compared(file, f"it is of the variant {rule.variant}, which was not built")
        return
    if rule.archs and rule.archs != request.archs:
        yield _not_compared(file, f"it is for the archs {', '.join(map(str, rule.archs))}")
        return
    of_build = select(artifacts).where(artifacts.c.build == ledger.seq)
    built = ledger.connection.execute(of_build.where(artifacts.c.path == path)).first()
    # From the request's tree, which no step can write to.
    committed = blobs.tree(request.source).file_at(file)
    if built and committed and built.sha256 == committed.content:
        return
    if request.only:
        yield _not_compared(file, "--only built just a part of the sources")
    elif built is None:
        own = of_build.where(artifacts.c.path.startswith(f"{rule.variant}/", autoescape=True))
        rows = ledger.connection.execute(own.order_by(artifacts.c.path).limit(_SUGGESTED_FROM))
        made = [row.path.partition("/")[2] for row in rows]
        cause = f"{file} must equal the artifact {path}, which the build did not make."
        yield Problem("error", "no-such-artifact", cause, suggest(rule.artifact, made))
    elif committed is None:
        cause = f"The artifact {path} must equal {file}, which is not among the sources."
        remedy = "Copy the artifact there and commit it. Mind that .gitignore hides files."
        yield Problem("error", "committed-file-missing", cause, remedy)
    else:
        if max(built.size, committed.size) > _LARGEST_DIFFED:
            found = difference.Difference("bytes", None, "They are too large for a diff.")
        else:
            found = difference.compare(blobs.get(committed.content), blobs.get(built.sha256))
        yield _differs(rule, file, built, found)


def _not_compared(file: str, reason: str) -> Problem:
    return Problem("warning", "not-compared", f"The committed {file} was not checked: {reason}.")


def _differs(rule: MustEqual, file: str, built: Record, found: difference.Difference) -> Problem:
    message = (
        f"The artifact {built.path} differs from the committed {file}: {_VERDICTS[found.kind]}."
    )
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
