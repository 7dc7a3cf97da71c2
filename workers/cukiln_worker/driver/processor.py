"""Names this machine's kind of processor, for results that depend on it."""

import re
from functools import cache
from pathlib import Path

from cukiln.core.digest import key_of

_IDENTIFYING = re.compile(r"^(?:vendor_id|cpu family|model|flags|cache size)\b.*", re.MULTILINE)


@cache
def this_processor() -> str:
    return key_of(_IDENTIFYING.findall(Path("/proc/cpuinfo").read_text().partition("\n\n")[0]))
