"""`cukiln build --ask`: prompts for archs and flags. The service says which ones apply."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cukiln.cli import terminal
from cukiln.cli.native import resolve_native
from cukiln.client import Client, RefusedError

_SHORT_ANSWERS = {"y": "on", "yes": "on", "n": "off", "no": "off"}


@dataclass
class Answers:
    archs: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    def command(self, arguments: Sequence[str]) -> str:
        """The command line, with the answers in place of --ask."""
        options = [word for arch in self.archs for word in ("--arch", arch)]
        options += [word for flag in self.flags for word in ("--flag", flag)]
        at = arguments.index("--ask")
        rest = [word for word in arguments[at:] if word != "--ask"]
        return shlex.join(["cukiln", *arguments[:at], *options, *rest])


def ask(client: Client, asked: Mapping[str, Any]) -> Answers:
    """What the command line already says is not asked again."""
    given = asked["flags"] or []
    request = {name: value for name, value in asked.items() if value is not None}
    answers = Answers()

    def form_with(archs: Sequence[str] = (), flags: Sequence[str] = ()) -> Any:
        chosen = {
            "archs": [*asked["archs"], *answers.archs, *archs],
            "flags": [*given, *answers.flags, *flags],
        }
        return client.request("POST", "/recipes/flags", document=request | chosen)

    form = form_with()
    default = " ".join(form["archs"])
    if not (asked["archs"] or default or _needs_an_arch(client, request)):
        default = "the build's own"
    while not asked["archs"]:
        answer = _prompt("GPU archs, such as 80,90a", default)
        if not answer:
            if default:
                break
            terminal.note("These sources have no archs of their own, so name at least one.")
            continue
        try:
            form = form_with(archs=resolve_native([answer]))
        except RefusedError as error:
            terminal.complain("error", error.cause, error.remedy)
        else:
            answers.archs.append(",".join(form["archs"]))
            break
    settled = {text.partition("=")[0].strip() for text in given}
    while flag := next((each for each in form["flags"] if each["name"] not in settled), None):
        if flag["fixed_because"]:
            terminal.note(f"Not asked: {flag['fixed_because']}")
        elif setting := _ask_for(flag):
            try:
                form = form_with(flags=[setting])
            except RefusedError as error:
                terminal.complain("error", error.cause, error.remedy)
                continue
            answers.flags.append(setting)
        settled.add(flag["name"])
    return answers


def _needs_an_arch(client: Client, request: Mapping[str, Any]) -> bool:
    """A project's build system may choose archs by itself, but plain kernels have none."""
    try:
        client.resolve(**request)
    except RefusedError as error:
        return error.code == "no-arch"
    return False


def _ask_for(flag: Mapping[str, Any]) -> str | None:
    """The answer as --flag takes it, or None for the default."""
    name, is_switch = flag["name"], flag["kind"] == "switch"
    default = {True: "on", False: "off"}.get(flag["default"], flag["default"])
    about = f"{name}: {flag['help']}" if flag["help"] else name
    answer = _prompt(f"{about} ({'y/n' if is_switch else flag['expected']})", default)
    if is_switch:
        answer = _SHORT_ANSWERS.get(answer.lower(), answer)
    if answer in ("", default):
        return None
    return str(name) if answer == "on" and is_switch else f"{name}={answer}"


def _prompt(question: str, default: str) -> str:
    shown = f"{question} [{default}]: " if default else f"{question}: "
    print(terminal.one_line(shown), end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline() if sys.stdin else ""
    if not (line and sys.stdin.isatty()):
        # Only a terminal echoes the answer and its newline.
        terminal.note(line.strip())
    if not line:
        raise RefusedError(
            "no-answer",
            "The input ended before every question of --ask was answered.",
            "Run it in a terminal, or give --arch and --flag in place of --ask.",
        )
    return line.strip()
