"""A status badge as SVG. It holds no user-supplied text, so nothing needs escaping."""

from cukiln.core.states import BuildStatus

_LOOKS = {
    BuildStatus.SUCCEEDED: ("passing", "#1a7f37"),
    BuildStatus.FAILED: ("failing", "#cf222e"),
    BuildStatus.ERROR: ("error", "#9a6700"),
}
_UNKNOWN = ("unknown", "#6e7781")
_LABEL_WIDTH = 48


def badge(status: BuildStatus | None) -> str:
    word, colour = _LOOKS.get(status, _UNKNOWN) if status else _UNKNOWN
    width = 7 * len(word) + 12
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LABEL_WIDTH + width}" height="20" '
        f'role="img" aria-label="cukiln: {word}"><title>cukiln: {word}</title>'
        f'<rect width="{_LABEL_WIDTH}" height="20" fill="#444"/>'
        f'<rect x="{_LABEL_WIDTH}" width="{width}" height="20" fill="{colour}"/>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" '
        f'text-anchor="middle"><text x="{_LABEL_WIDTH / 2}" y="14">cukiln</text>'
        f'<text x="{_LABEL_WIDTH + width / 2}" y="14">{word}</text></g></svg>'
    )
