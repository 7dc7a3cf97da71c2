"""Reads `nvcc --dryrun`. Its format is no stable interface, so anything unexpected is refused."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from cukiln_worker.compile.streams import Streams

Tool = Literal["preprocess", "cudafe++", "cicc", "ptxas", "fatbinary", "host", "rm", "depfile"]

_PREFIX = "#$ "
_VARIABLE = re.compile(r"([A-Za-z_]\w*)=(.*)")
_DEPFILE = "-- Filter Dependencies -- > "
# What --threads adds, so that nvcc can order the phases' output.
_CAPTURE = re.compile(r" > /tmp/\S+_stdout 2>/tmp/\S+_stderr\s*$")
_WORD = re.compile(r"""(?:"(?:[^"\\`$]|\\.)*"|'[^']*'|\\.|[\w@%+=:,./-])+""")
_PLAIN = re.compile(r"[^'\\]*")
_HOST_COMPILER = re.compile(r"(.*-)?(gcc|g\+\+|c\+\+|cc)(-\d+)?")
_WRITES_IR = re.compile(r"-(o|d|gen-(opt-)?)?lto(-and-llc)?")
_SHOWN_BYTES = 300


class NotUnderstoodError(Exception):
    """The command cannot be replayed, so nvcc runs it whole. The message says why."""


@dataclass(eq=False)
class Phase:
    """One of nvcc's phases."""

    tool: Tool
    argv: list[str]
    status: int | None = None
    said: Streams = field(default_factory=Streams)

    @property
    def is_silent_success(self) -> bool:
        return self.status == 0 and not self.said.log

    @property
    def records_its_command(self) -> bool:
        return "-frecord-gcc-switches" in self.argv

    def changed(self, values: Mapping[str, str], *more: str) -> "Phase":
        """A phase that has not run, with other words in place of some, and `more` after them."""
        return Phase(self.tool, [*(values.get(word, word) for word in self.argv), *more])

    def value(self, option: str) -> str:
        if option not in self.argv[:-1]:
            raise NotUnderstoodError(f"{self.tool} has no {option}")
        return self.argv[self.argv.index(option) + 1]

    def input(self, suffix: str) -> str:
        found = [word for word in self.argv if word.endswith(suffix)]
        if len(found) != 1:
            raise NotUnderstoodError(f"{self.tool} does not read one {suffix} file")
        return found[0]


@dataclass
class Dryrun:
    environment: dict[str, str] = field(default_factory=dict)
    phases: list[Phase] = field(default_factory=list)
    warnings: str = ""

    def of(self, *tools: Tool) -> list[Phase]:
        return [phase for phase in self.phases if phase.tool in tools]

    def count_of(self, word: str) -> int:
        return sum(phase.argv.count(word) for phase in self.phases)

    def until_failure(self) -> list[Phase]:
        """The phases in nvcc's order, up to and with the first that failed."""
        failed = (n for n, phase in enumerate(self.phases) if phase.status)
        return self.phases[: next(failed, len(self.phases)) + 1]

    def printed(self) -> Streams:
        """As nvcc would have printed it, whatever order the phases ran in."""
        said = [phase.said for phase in self.until_failure()]
        warnings = self.warnings.encode(errors="surrogateescape")
        return Streams(
            b"".join(each.stdout for each in said),
            warnings + b"".join(each.stderr for each in said),
        )

    def describe_failure(self) -> str:
        phase = self.until_failure()[-1]
        said = phase.said.log[:_SHOWN_BYTES].decode(errors="replace").strip()
        return f"{phase.tool} ended with status {phase.status}: {said}"


def parse_dryrun(text: str) -> Dryrun:
    dryrun = Dryrun()
    for line in text.rstrip("\n").split("\n"):
        command = line.removeprefix(_PREFIX)
        if line.startswith("nvcc warning"):
            dryrun.warnings += f"{line}\n"
        elif command == line:
            raise NotUnderstoodError(f"nvcc said: {line[:200]}")
        elif variable := _VARIABLE.fullmatch(command):
            if dryrun.phases:
                raise NotUnderstoodError("a variable is set between phases")
            dryrun.environment[variable[1]] = variable[2]
        else:
            dryrun.phases.append(_phase(command, dryrun.environment))
    if not dryrun.of("cicc", "host"):
        raise NotUnderstoodError("it compiles no CUDA or C++ source")
    if any(_WRITES_IR.fullmatch(word) for phase in dryrun.of("cicc") for word in phase.argv):
        # It is encoded, so nothing tells which names, lines and pids it holds.
        raise NotUnderstoodError("cicc writes IR for link-time optimisation")
    return dryrun


def _phase(command: str, environment: dict[str, str]) -> Phase:
    if command.startswith(_DEPFILE):
        return Phase("depfile", [command.removeprefix(_DEPFILE)])
    if command.startswith("rm "):
        return Phase("rm", [command.removeprefix("rm ")])
    command = _CAPTURE.sub("", command).replace("$CICC_PATH", environment.get("CICC_PATH", "$"))
    if _WORD.sub("", command).strip(" "):
        raise NotUnderstoodError(f"a phase needs a shell: {command[:200]}")
    # shlex takes a millisecond for each line, and few words need it.
    words = _WORD.findall(command)
    argv = [w.replace('"', "") if _PLAIN.fullmatch(w) else "".join(shlex.split(w)) for w in words]
    program = posixpath.basename(argv[0])
    tools: tuple[Tool, ...] = ("cudafe++", "cicc", "ptxas", "fatbinary")
    for tool in tools:
        if program == tool:
            return Phase(tool, argv)
    if _HOST_COMPILER.fullmatch(program) and ("-E" in argv) != ("-c" in argv):
        return Phase("preprocess" if "-E" in argv else "host", argv)
    raise NotUnderstoodError(f"the phase {program} is unknown")
