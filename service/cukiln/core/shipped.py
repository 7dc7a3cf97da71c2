"""Files that came with the sources, though the project's own rules make them.

All inputs have one mtime, so to a tool that compares dates every such file looks up to date.
"""

import re

from cukiln.core.sandbox import EPOCH

_DAY = 86400
LONG_AGO = EPOCH - _DAY
"""The date of a shipped file that is known to be a product before any rule is read."""

NOTES = "/tmp/.cukiln-make"
"""What the worker tells the wrapper of make, which does nothing without this folder. It holds a
file for each of DATES, and under kept/ one at the whole path of each file that the recipe keeps."""
DATES = {"oldest": EPOCH - 30 * _DAY, "remade": EPOCH - 2 * _DAY, "newest": EPOCH + _DAY}
"""A file whose mtime is between `oldest` and `newest` came with the sources. To have make rebuild
it, the wrapper gives it an mtime before `remade`."""
NOTICE = "cukiln: %s in %s came with the sources, and is made again (%s)"
"""The wrapper's line in the log: a target, make's folder, and the rule."""
NOTICE_PATTERN = re.compile(re.escape(NOTICE) % ("(.+?)", r"(/[^(]*?)", "(.+)") + "$")
HAS_INPUTS = ", from its inputs"
"""Ends the rule in that line, if it has prerequisites."""
