"""Inspections that need a worker: SASS and PTX listings, their diff, and spills on demand.

Each call returns at once. While its status is `pending`, call it again.
"""

import difflib
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from cukiln.app.builds import views
from cukiln.app.caches.compile_cache import repeatable
from cukiln.app.engine.records import read_steps
from cukiln.app.inspections import hidden_builds
from cukiln.app.kernels import probes, report
from cukiln.app.kernels.documents import CodeDiff, Listing, Measurement
from cukiln.app.service import Service
from cukiln.binaries import sass
from cukiln.binaries.file_bytes import FileBytes, digest_in_chunks
from cukiln.binaries.images import images_in
from cukiln.binaries.ptx import comparable_lines, read_ptx
from cukiln.core.actions.action import Action, Result
from cukiln.core.kernels.rows import Kernel
from cukiln.core.problems import NotFoundError, RefusedError, TooLargeError
from cukiln.core.request import Request
from cukiln.core.sandbox import OUTPUTS
from cukiln.core.sources.tree import Entry, Tree
from cukiln.core.toolchains.arch import arch_named
from cukiln.store.database import Record
from cukiln.store.tables.builds import steps

MOST_COMPARED_LINES = 200_000
Language = Literal["sass", "ptx"]

_SASS, _PTX = f"{OUTPUTS}/listing.sass", f"{OUTPUTS}/ptx"
_KEEP_PTX = (
    f'mkdir /tmp/kept {_PTX} && "$@" --keep --keep-dir /tmp/kept && cp /tmp/kept/*.ptx {_PTX}'
)


def measure_spills(service: Service, build: Record) -> Measurement:
    report.ensure(service, build)
    wanted = probes.needed(service, build.seq)
    results = hidden_builds.run(service, build, wanted.values()) if wanted else {}
    if results:
        by_step = {name: results[action.key] for name, action in wanted.items()}
        probes.record(service, build.seq, by_step)
    summary = report.summary(service, build)
    return Measurement(status="pending" if results is None else "ready", summary=summary)


def listing(service: Service, build: Record, number: int, language: Language) -> Listing:
    row = report.find_row(service, build, number)
    kernel = Kernel.model_validate_json(row.document)
    if kernel.is_ptx and language == "sass":
        cause = f"This kernel is {kernel.arch} PTX, which only the GPU driver compiles to SASS."
        raise RefusedError("no-listing", cause, "Ask for its PTX.")
    if kernel.is_ptx:
        return _entry([_image(service, build, row, kernel)], kernel)
    make = _disassembly if language == "sass" else _ptx_compile
    action = make(service, build, row, kernel)
    results = hidden_builds.run(service, build, [action])
    if results is None:
        return Listing(status="pending")
    texts = _files(service, results[action.key])
    if language == "ptx":
        return _entry(texts, kernel)
    text = sass.kernel_listing(texts[0].decode(errors="replace"), kernel.symbol)
    return Listing(status="ready", text=text)


def code_diff(service: Service, before: tuple[Record, int], after: tuple[Record, int]) -> CodeDiff:
    """Takes two kernels, each as its build and its number."""
    kernels = [report.find_kernel(service, *side) for side in (before, after)]
    language: Language = "ptx" if any(kernel.is_ptx for kernel in kernels) else "sass"
    listings = [listing(service, *side, language) for side in (before, after)]
    if any(each.status == "pending" for each in listings):
        return CodeDiff(status="pending")
    old, new = (
        sass.normalised(each.text) if language == "sass" else comparable_lines(each.text)
        for each in listings
    )
    if max(len(old), len(new)) > MOST_COMPARED_LINES:
        cause = f"A kernel has more than the limit of {MOST_COMPARED_LINES:,} lines to compare."
        raise TooLargeError(
            "listing-too-long", cause, "Fetch both listings, and compare them with diff."
        )
    opcodes = Counter(map(_opcode, new))
    opcodes.subtract(map(_opcode, old))
    moved = sorted(opcodes.items(), key=lambda each: (-abs(each[1]), each[0]))
    names = [f"{side[0].id}:{k.variant}" for side, k in zip((before, after), kernels, strict=True)]
    lines = difflib.unified_diff(old, new, names[0], names[1], lineterm="")
    return CodeDiff(
        status="ready",
        text="".join(f"{line}\n" for line in lines),
        instructions_before=len(old),
        instructions_after=len(new),
        opcodes={name: count for name, count in moved if count},
    )


def _opcode(instruction: str) -> str:
    words = (word for word in instruction.split() if not word.startswith("@"))
    return next(words, "").rstrip(";").lstrip(".").partition(".")[0]


def _image(service: Service, build: Record, row: Record, kernel: Kernel) -> bytes:
    if service.blobs.is_intact(row.image):
        return service.blobs.get(row.image)
    holder = service.blobs.path(views.find_artifact(service, build.seq, kernel.artifact).sha256)
    plain = (i.content() for i in images_in(FileBytes(holder)) if str(i.arch) == kernel.arch)
    content = next(each for each in plain if digest_in_chunks(each) == row.image)[:]
    service.blobs.put(content)
    return content


def _disassembly(service: Service, build: Record, row: Record, kernel: Kernel) -> Action:
    cubin = Entry("file", row.image, len(_image(service, build, row, kernel)))
    request = Request.model_validate_json(build.request)
    return Action(
        kind="inspect",
        toolchain=request.toolchain,
        sandbox=request.sandbox,
        tree=service.blobs.put_tree(Tree({"image.cubin": cubin})),
        argv=("sh", "-c", f"nvdisasm --print-code image.cubin > {_SASS}"),
        outputs=(_SASS,),
    )


def _ptx_compile(service: Service, build: Record, row: Record, kernel: Kernel) -> Action:
    with service.database.read() as connection:
        found = read_steps(connection, build.seq, steps.c.name == row.step)
    if not found:
        cause = f"This build did not compile {kernel.source}, so it has no PTX for it."
        raise NotFoundError("no-listing", cause, "Ask for its SASS.")
    action = repeatable(service.blobs, found[0].step.action, found[0].result)
    if action is None:
        cause = f"The files from which {kernel.source} was compiled are no longer stored."
        raise NotFoundError("no-listing", cause, "Ask for its SASS, or build it with --no-cache.")
    argv = ("sh", "-c", _KEEP_PTX, "sh", *action.argv)
    return action.changed(kind="inspect", argv=argv, outputs=(_PTX,))


def _files(service: Service, result: Result) -> list[bytes]:
    return [service.blobs.get(entry.content) for entry in result.outputs.values() if entry.is_file]


def _entry(texts: Sequence[bytes], kernel: Kernel) -> Listing:
    """From the newest PTX that the kernel's arch can be made of."""
    arch = arch_named(kernel.arch)
    modules = [each for each in map(read_ptx, texts) if each.arch.number <= arch.number]
    for module in sorted(modules, key=lambda m: (m.arch == arch.ptx, m.arch), reverse=True):
        for entry in module.kernels:
            if entry.symbol == kernel.symbol:
                return Listing(status="ready", text=entry.code.decode(errors="replace") + "\n")
    raise NotFoundError(
        "no-listing", "The compile made no PTX for this kernel.", "Ask for its SASS."
    )
