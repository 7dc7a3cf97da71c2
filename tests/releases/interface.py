"""Describes all that is public. `make interface` writes that down, unless it breaks a promise."""

import dataclasses
import inspect
import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import typer
from releases.breaks import api_breaks, schema_breaks
from releases.variables import variables

from cukiln import client
from cukiln.api.application import create_app
from cukiln.app.service import Service
from cukiln.cli.main import COMMANDS
from cukiln.core.recipe.schema import Recipe
from cukiln.settings import Settings

ROOT = Path(__file__).parents[2]


def openapi():
    with tempfile.TemporaryDirectory() as home:
        settings = Settings(home=home, database_url=None, store_url=None, broker_url=None)
        return create_app(Service.open(settings)).openapi()


def names():
    """All other public names, as a JSON Schema, so that one comparison serves all."""
    commands = typer.Typer(add_completion=False)
    for module in COMMANDS.values():
        commands.add_typer(import_module(f"cukiln.cli.commands.{module}").app)
    schema = Settings.model_json_schema()
    settings = schema["properties"]
    return {"$defs": schema["$defs"]} | _table(
        {
            "commands": _command(typer.main.get_command(commands)),
            "settings": _table({f"CUKILN_{name.upper()}": settings[name] for name in settings}),
            "client": _table({name: _python(getattr(client, name)) for name in client.__all__}),
            "variables": _table(
                {use: _table({name: {} for name in found}) for use, found in variables().items()}
            ),
        }
    )


DOCUMENTS = {
    ROOT / "docs/openapi.json": openapi,
    ROOT / "docs/recipe.schema.json": Recipe.model_json_schema,
    ROOT / "tests/releases/names.json": names,
}


def breaks(old, new):
    return api_breaks(old, new) if "openapi" in old else schema_breaks(old, new, "")


def described(file):
    return json.loads(json.dumps(DOCUMENTS[file]()))


def _table(properties, required=()):
    return {"properties": properties} | ({"required": list(required)} if required else {})


def _command(command):
    parts = {name: _command(each) for name, each in getattr(command, "commands", {}).items()}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    required = []
    for each in command.params:
        spellings = [*each.opts, *each.secondary_opts]
        if each in arguments:
            spellings = [f"argument {arguments.index(each) + 1}"]
        takes = "nothing" if getattr(each, "is_flag", False) else "a value"
        described = {"enum": [takes, *["it again"] * each.multiple]}
        if choices := getattr(each.type, "choices", None):
            described = {"enum": [str(choice) for choice in choices]}
        described["default"] = str(each.default)
        spellings += [f"{spellings[0]} from {each.envvar}"] if each.envvar else []
        parts |= dict.fromkeys(spellings, described)
        required += spellings[:1] * each.required
    return _table(parts, required)


def _python(thing):
    if inspect.isfunction(thing):
        return _parameters(thing)
    if not inspect.isclass(thing):
        return {"default": thing} if isinstance(thing, int) else {}
    members = {
        name: _python(member)
        for name, member in inspect.getmembers(thing)
        if not name.startswith("_") and not hasattr(Exception, name)
    }
    if dataclasses.is_dataclass(thing):
        return _table(members | {field.name: {} for field in dataclasses.fields(thing)})
    bases = {f"is {base.__name__}": {} for base in thing.__mro__[1:-1]}
    return _table(members | bases | {"()": _parameters(thing.__init__)})


def _parameters(function):
    parts, required = {}, []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        is_positional = each.kind == each.POSITIONAL_OR_KEYWORD
        parts[each.name] = {"const": place} if is_positional else {}
        if isinstance(each.default, str | float | int | tuple | None):
            parts[each.name]["default"] = repr(each.default)
        if each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            required.append(each.name)
    return _table(parts, required)


def main():
    fresh = {file: described(file) for file in DOCUMENTS}
    written = {file: json.loads(file.read_text()) for file in fresh if file.exists()}
    if found := [each for file, old in written.items() for each in breaks(old, fresh[file])]:
        sys.exit("\n".join(["This breaks programs that were written against a release:", *found]))
    for file, document in fresh.items():
        file.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
