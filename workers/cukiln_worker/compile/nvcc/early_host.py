"""Compiles an object's host side beside ptxas, before the fatbin that it embeds exists.

The host compiler sees the fatbin only as the lines of one top-level `asm`, which it copies to the
assembler unread, and as the length of an array whose address alone is used. So the text is compiled
with an `.include` in place of those lines, and only the assembler waits. This is used if the real
file turns out to differ from the stand-in in nothing else, and both commands are silent.
"""

import re

from cukiln.core.compilers.shortcuts import Shortcut
from cukiln_worker.compile.nvcc.dryrun import Phase
from cukiln_worker.compile.nvcc.runner import Runner
from cukiln_worker.compile.trace import SCRATCH

_DATA, _ASSEMBLY = f"{SCRATCH}/fatbin.s", f"{SCRATCH}/host.s"
_EMBEDDED = "--embedded-fatbin="
_FIRST_LINE, _LINE_END = b'\n".quad ', b'\\n"\n'
_LENGTH = re.compile(rb"(?<=extern const unsigned long long fatbinData\[)\d+(?=\];)")


class EarlyHost:
    def __init__(self, runner: Runner, fatbinary: Phase, host: Phase) -> None:
        self._runner, self._fatbinary, self._host = runner, fatbinary, host
        self._stand_in = b""
        self._compile = host.changed({"-c": "-S", host.value("-o"): _ASSEMBLY})
        embedded = (w.removeprefix(_EMBEDDED) for w in fatbinary.argv if w.startswith(_EMBEDDED))
        self._embedded = next(embedded, None)

    def begin(self) -> list[Phase]:
        """Writes the stand-in, and returns the compile that can then run, if any."""
        if self._embedded is None or self._host.records_its_command:
            return []
        empty = Phase("fatbinary", [w for w in self._fatbinary.argv if not w.startswith("--image")])
        self._runner.run([], [empty])
        file = self._runner.file(self._embedded)
        if not empty.is_silent_success or not (parts := _split(file.read_bytes())):
            return []
        self._stand_in = parts[0]
        file.write_bytes(self._stand_in)
        return [self._compile]

    def finish(self) -> bool:
        """For when fatbinary has run. False if the host phase must still run as nvcc has it."""
        if not (self._embedded and self._compile.is_silent_success):
            return False
        parts = _split(self._runner.file(self._embedded).read_bytes())
        if parts is None or parts[0] != self._stand_in:
            return False
        self._runner.file(_DATA).write_bytes(parts[1])
        assemble = self._host.changed({"c++": "assembler", self._host.input(".cpp"): _ASSEMBLY})
        self._runner.run([], [assemble])
        if assemble.is_silent_success:
            self._host.status = 0
            self._runner.taken.add(Shortcut.EARLY_HOST)
        return assemble.is_silent_success


def _split(text: bytes) -> tuple[bytes, bytes] | None:
    """The text with an `.include` for its data, and that data as the assembler takes it."""
    start = text.find(_FIRST_LINE) + 1
    end = text.find(_LINE_END, text.rfind(_FIRST_LINE)) + len(_LINE_END)
    after, lengths = _LENGTH.subn(b"1", text[end:])
    data = text[start:end].replace(_LINE_END, b"\n").replace(b'".quad ', b".quad ")
    if not start or lengths != 1 or b'"' in data or b"\\" in data:
        return None
    return b'%s".include \\"%s\\"\\n"\n%s' % (text[:start], _DATA.encode(), after), data
