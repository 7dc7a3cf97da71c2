"""The templates' filters: they format figures, times, messages, logs and assembly."""

import re
import time
from datetime import UTC, datetime

from markupsafe import Markup, escape

from cukiln.app.documents import Build, ToolCount
from cukiln.app.timings.documents import BenchmarkRun, Timing
from cukiln.core import wording
from cukiln.core.kernels.spelling import brief_name
from cukiln.core.text import without_colour
from cukiln.core.timing import wording as times
from cukiln.core.toolchains.arch import GPU_NAMES, arch_named

NOTHING = "\N{EN DASH}"
_AGES = ((86400, "d"), (3600, "h"), (60, "min"))
_SEVERITY = re.compile(r"^.*?\b(error|fatal|warning)\b.*$", re.IGNORECASE | re.MULTILINE)
_TOKENS = re.compile(
    r"(?P<comment>//.*|/\*.{0,200}?\*/)|(?P<register>%\w+|\bU?[RP](?:\d+|Z|T)\b)"
    r"|(?P<spill>\b(?:STL|LDL|st\.local|ld\.local)[\w.]*)"
)
# nvdisasm sets an instruction 19 columns from its address, which fills a phone's screen.
_GUTTER = re.compile(r"^ +(/\*[0-9a-f]+\*/) {1,12}", re.MULTILINE)
_MOST_COLOURED = 300_000


def number(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.0f}"


def signed(value: float) -> str:
    return f"{round(value, 1):+,.10g}".replace("-", "\N{MINUS SIGN}")


def size(amount: float | None) -> str:
    return NOTHING if amount is None else wording.size(amount)


def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else wording.duration(seconds)


def change_of(timing: Timing) -> str:
    return times.change_within(timing.ratio, timing.low, timing.high) if timing.ratio else NOTHING


def circumstances(run: BenchmarkRun) -> str:
    return times.circumstances(run.model_dump())


def kernel_time(nanoseconds: float) -> str:
    return times.time(nanoseconds)


def share(count: ToolCount) -> str:
    return wording.share(count.done, count.total, count.is_per_cent)


def compiles_so_far(build: Build) -> str:
    cuda, host = build.compiles, build.host_compiles
    return wording.compiles_so_far(cuda.done, host.done, cuda.reused + host.reused)


def reused_share(build: Build) -> str:
    counted = build.compiles.done if build.totals_may_grow else build.compiles.total
    return f"{100 * build.compiles.reused // counted}%" if counted else NOTHING


def since(start: datetime | float, end: datetime | None = None) -> float:
    return max((end.timestamp() if end else time.time()) - _moment(start).timestamp(), 0)


def stamp(moment: datetime | float) -> str:
    return f"{_moment(moment):%Y-%m-%d %H:%M:%S} UTC"


def ago(moment: datetime | float) -> Markup:
    age = since(moment)
    words = next((f"{age // unit:.0f} {name} ago" for unit, name in _AGES if age >= unit), None)
    tag = Markup('<time datetime="{}" title="{}">{}</time>')
    return tag.format(_moment(moment).isoformat(), stamp(moment), words or "just now")


def gpus(arch: str) -> str:
    parsed = arch_named(arch)
    names = GPU_NAMES.get(parsed.number, "")
    return f"{names} and later, by JIT" if names and parsed.virtual and not parsed.suffix else names


def prose(text: str) -> Markup:
    """A message, with what it quotes in backticks set as code."""
    return _marked(text, re.compile(r"`([^`\n]+)`"), Markup("<code>{1}</code>"))


def found(text: str, words: str) -> Markup:
    return _marked(text, re.compile(re.escape(words), re.IGNORECASE), Markup("<mark>{0}</mark>"))


def log_text(text: str, words: str = "") -> Markup:
    if words:
        return found(text, words)
    parts, end = [], 0
    for line in _SEVERITY.finditer(text):
        kind = "warning" if line[1].lower() == "warning" else "error"
        parts += [text[end : line.start()], Markup('<b class="{}">{}</b>').format(kind, line[0])]
        end = line.end()
    return Markup().join([*parts, text[end:]])


def assembly(text: str) -> Markup:
    text = _GUTTER.sub(r"\1", text)
    if len(text) > _MOST_COLOURED:
        return escape(text)
    return _marked(text, _TOKENS, Markup('<span class="{kind}">{0}</span>'))


def _marked(text: str, pattern: re.Pattern[str], tag: Markup) -> Markup:
    """`Markup` escapes whatever is formatted or joined into it."""
    parts, end = [], 0
    for match in pattern.finditer(text):
        parts += [
            text[end : match.start()],
            tag.format(match[0], *match.groups(), kind=match.lastgroup),
        ]
        end = match.end()
    return Markup().join([*parts, text[end:]])


def _moment(moment: datetime | float) -> datetime:
    return moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)


FILTERS = (
    *(number, signed, size, duration, share, compiles_so_far, reused_share, since, stamp, ago),
    *(gpus, wording.flag_value, prose, found, log_text, assembly),
    *(change_of, circumstances, kernel_time, brief_name, times.as_options, wording.unknown_headers),
    *(wording.untimed_compiles, wording.request_value, without_colour),
)
