"""Reads an nvcc command line. It touches no file: options files come through a callback."""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cukiln.core.compilers.nvcc_options import OPTIONS
from cukiln.core.limits import MIB

INPUT = ""
"""The name of an argument that is a file to compile or link."""
UNKNOWN = "?"
"""The name of an option that nvcc does not have. It refuses it or hands it to the host compiler."""
ADDED_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
MOST_OPTIONS_FILES = 16
MOST_OPTIONS_BYTES = MIB
"""Of all of a call's options files together."""

ReadFile = Callable[[str], str | None]
"""Gives the text of the file at an absolute path, or None."""

_ATTACHED_VALUE = re.compile(r"-([IDULl].+|[Ot]\d+)", re.DOTALL)
# Atomic groups, since Python before 3.11.5 mismatches a group with a possessive quantifier.
_QUOTING = re.compile(r'\\(.)|"((?>(?:[^"\\]|\\.)*))"', re.DOTALL)
_WORD = re.compile(r'(?>(?:[^ \t\r\n"\\]|\\.|"(?>(?:[^"\\]|\\.)*)")+)', re.DOTALL)
_WORDS = re.compile(rf"(?>(?:{_WORD.pattern}|[ \t\r\n])*)", re.DOTALL)
_STOPS_BEFORE_LINK = frozenset(
    ("c", "dc", "dw", "cubin", "ptx", "fatbin", "cuda", "optix-ir", "ltoir", "E", "M", "MM")
)
_DEVICE_SOURCES = (".cu", ".ptx")
_HOST_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".C")


class Argument(NamedTuple):
    name: str
    """An option's short name, INPUT or UNKNOWN."""
    value: str
    words: tuple[str, ...]
    """As it was written."""
    is_from_file: bool = False


@dataclass
class NvccCall:
    folder: str
    arguments: list[Argument] = field(default_factory=list)
    """What an options file holds follows the option that names the file."""
    unread_files: list[str] = field(default_factory=list)
    """Options files that are missing, malformed, past a limit or include themselves. The call
    then goes to nvcc as it is, which refuses a loop at once."""

    @cached_property
    def options(self) -> dict[str, list[str]]:
        """The values of each name, in order."""
        values: dict[str, list[str]] = {}
        for argument in self.arguments:
            values.setdefault(argument.name, []).append(argument.value)
        return values

    @property
    def words(self) -> list[str]:
        return [word for argument in self.arguments for word in argument.words]

    @property
    def spelled_out(self) -> list[str]:
        """The words of the same command with no options file."""
        return [w for each in self.arguments if each.name != "optf" for w in _on_command_line(each)]

    @property
    def inputs(self) -> list[str]:
        return self.options.get(INPUT, [])

    @property
    def device_sources(self) -> list[str]:
        all_are = self.last("x") == "cu"
        return [path for path in self.inputs if all_are or path.endswith(_DEVICE_SOURCES)]

    @property
    def sources(self) -> list[str]:
        device = set(self.device_sources)
        return [path for path in self.inputs if path in device or path.endswith(_HOST_SOURCES)]

    @property
    def compiles(self) -> bool:
        return bool(self.sources)

    @property
    def links(self) -> bool:
        return _STOPS_BEFORE_LINK.isdisjoint(self.options)

    @property
    def macros(self) -> set[str]:
        lists = self.options.get("D", [])
        return {item.partition("=")[0] for listed in lists for item in listed.split(",")}

    def last(self, option: str) -> str | None:
        return self.options.get(option, [None])[-1]

    def absolute(self, path: str) -> str:
        return posixpath.join(self.folder, path)

    def without(self, *names: str) -> list[str]:
        """The command's words less these options. Options files are spelled out if need be."""
        if any(each.is_from_file and each.name in names for each in self.arguments):
            kept = [each for each in self.arguments if each.name not in (*names, "optf")]
        else:
            kept = [
                each for each in self.arguments if not (each.is_from_file or each.name in names)
            ]
        return [word for each in kept for word in _on_command_line(each)]


def parse(words: Sequence[str], folder: str, read_file: ReadFile = lambda path: None) -> NvccCall:
    """`words` follow the program's name."""
    call, files_left, bytes_left = NvccCall(folder), MOST_OPTIONS_FILES, MOST_OPTIONS_BYTES

    def take(words: Sequence[str], open_files: tuple[str, ...]) -> None:
        nonlocal files_left, bytes_left
        for argument in _arguments(deque(words)):
            call.arguments.append(argument._replace(is_from_file=bool(open_files)))
            for path in argument.value.split(",") if argument.name == "optf" else ():
                file, files_left = call.absolute(path), files_left - 1
                may_read = files_left >= 0 and bytes_left > 0 and file not in open_files
                text = read_file(file) if may_read else None
                bytes_left -= len((text or "").encode(errors="replace"))
                if text is None or bytes_left <= 0 or (inner := _split(text)) is None:
                    call.unread_files.append(path)
                else:
                    take(inner, (*open_files, file))

    take(words, ())
    return call


def with_added_flags(words: Sequence[str], environment: Mapping[str, str]) -> tuple[str, ...]:
    """The arguments as nvcc reads them. It splits at spaces outside quotes, which it keeps."""
    before, after = (re.findall(r'(?:"[^"]*"|\S)+', environment.get(v, "")) for v in ADDED_FLAGS)
    return (*before, *words, *after)


def _arguments(words: deque[str]) -> Iterator[Argument]:
    while words:
        word = words.popleft()
        name, equals, value = word.lstrip("-").partition("=")
        option = OPTIONS.get(name)
        if not word.startswith("-") or word == "-":
            yield Argument(INPUT, word, (word,))
        elif option and option.takes_value and not equals:
            has_value = words and (option.needs_value or not words[0].startswith("-"))
            following = (words.popleft(),) if has_value else ()
            yield Argument(option.short, "".join(following), (word, *following))
        elif option and option.takes_value == bool(equals):
            yield Argument(option.short, value, (word,))
        elif _ATTACHED_VALUE.fullmatch(word):
            yield Argument(word[1], word[2:], (word,))
        else:
            yield Argument(UNKNOWN, word, (word,))


def _split(text: str) -> list[str] | None:
    """As nvcc splits an options file: a single quote is an ordinary character there.

    None if a quote is left open. shlex would take quadratic time for one long word.
    """
    if not _WORDS.fullmatch(text):
        return None

    def plain(found: re.Match[str]) -> str:
        return found[1] or re.sub(r'\\(["\\])', r"\1", found[2])

    return [_QUOTING.sub(plain, word) for word in _WORD.findall(text)]


def _on_command_line(argument: Argument) -> tuple[str, ...]:
    """A macro keeps its bare double quotes on the command line, but not in an options file."""
    if not (argument.is_from_file and argument.name == "D"):
        return argument.words
    return tuple(re.sub(r'(\\.)|"', lambda found: found[1] or "", w) for w in argument.words)
