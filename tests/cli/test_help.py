import os
import re
import shlex
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from cukiln.cli.main import COMMANDS, COMMANDS_BY_JOB, _application


def help_of(*command):
    # Typer wraps two columns short of the terminal's width.
    result = CliRunner().invoke(_application(list(command)), [*command, "-h"], terminal_width=78)
    assert result.exit_code == 0, result.output
    return result.output


def commands_below(command, path=()):
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands_below(each, (*path, name))


EVERY_COMMAND = dict(commands_below(typer.main.get_command(_application([]))))


def test_commands_are_grouped_by_job_with_one_whole_sentence_each():
    argv, env = [sys.executable, "-m", "cukiln", "--help"], os.environ | {"COLUMNS": "80"}
    text = subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stdout
    sections = dict(re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", text, re.MULTILINE))
    assert list(sections) == ["Options", *COMMANDS_BY_JOB]
    for job, names in COMMANDS_BY_JOB.items():
        lines = sections[job].splitlines()
        assert [line.split()[0] for line in lines] == list(names)
        assert all(re.fullmatch(r"  \S+ +[A-Z].*[^.]\.", line) for line in lines), lines
    assert {path[0] for path in EVERY_COMMAND if path} == set(COMMANDS)


def test_every_help_fits_80_columns_and_describes_every_option():
    for path, command in EVERY_COMMAND.items():
        text = help_of(*path)
        assert max(map(len, text.splitlines())) <= 80, path
        assert not re.search(r"\w\.\.\.$", text, re.MULTILINE), path
        for parameter in command.params:
            assert parameter.help, (path, parameter.name)
            assert parameter.param_type_name == "argument" or parameter.opts[0] in text


@pytest.mark.parametrize("name", ["build", "wheel"])
def test_the_examples_use_options_that_exist(name):
    examples = help_of(name).partition("Examples:\n")[2].splitlines()
    assert len(examples) >= 3
    for _, command, *arguments in map(shlex.split, examples):
        assert command == name
        EVERY_COMMAND[name,].make_context(name, arguments)


def test_a_command_imports_no_other_command():
    script = (
        "import sys; from cukiln.cli.main import _application; _application(['build']);"
        "print(*(name for name in sys.modules if name.startswith('cukiln.cli.commands.')))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["cukiln.cli.commands.build"]
