"""The commands that ask for the same build as the form does."""

import json
import posixpath
import shlex

from cukiln.core.request import BuildRequest


def cli_command(asked: BuildRequest) -> str:
    source = asked.source
    call = f"cukiln {'wheel' if asked.wheel else 'tune' if asked.tune else 'build'}"
    if source and source.files:
        # In a new folder, so that no file of the user's is overwritten.
        [(name, text)] = source.files.items()
        saving = f'file="$(mktemp -d)"/{shlex.quote(posixpath.basename(name))} && cat > "$file"'
        return _with_input(f'({saving} && {call} "$file" {shlex.join(_options(asked))})', text)
    words = []
    if source and source.git:
        words = [source.git.url, *(["--ref", source.git.ref] if source.git.ref else [])]
    elif source:
        name = source.name or "."
        words = [f"./{name}" if name.startswith("-") else name]
    return f"{call} {shlex.join([*words, *_options(asked)])}"


def _options(asked: BuildRequest) -> list[str]:
    options: dict[str, list[object]] = {
        "--recipe": [asked.recipe],
        "--arch": [",".join(str(arch).removeprefix("sm_") for arch in asked.archs)],
        "--toolchain": [asked.toolchain],
        "--flag": list(asked.flags),
        "--only": list(asked.only),
        "--build-system": [asked.build_system],
        "--folder": [asked.folder],
        "--set": [f"{name}={value}" for name, value in asked.variables.items()],
        "--target": list(asked.targets),
        "--package": list(asked.packages),
        "--baseline": [asked.baseline],
    }
    if wheel := asked.wheel:
        options |= {"--python": [",".join(wheel.python)], "--torch": [",".join(wheel.torch)]}
        options["--config-setting"] = [f"{key}={it}" for key, it in wheel.config_settings.items()]
        options["--publish"] = [asked.publish]
    words = []
    for option, values in options.items():
        words += [word for value in values if value for word in (option, str(value))]
    switches = {
        "--force-archs": asked.force_archs,
        "--with-libraries": asked.with_libraries,
        "--no-cache": asked.no_cache,
        "--draft": asked.draft,
    }
    return [*words, *(switch for switch, is_on in switches.items() if is_on)]


def curl_command(asked: BuildRequest, base_url: str) -> str:
    body = json.dumps(asked.model_dump(mode="json", exclude_defaults=True), ensure_ascii=False)
    url = shlex.quote(f"{base_url}/api/v1/builds")
    command = f'curl {url} \\\n  -H "Authorization: Bearer $CUKILN_TOKEN" \\\n  --data-binary @-'
    return _with_input(command, body)


def _with_input(command: str, text: str) -> str:
    """As a here-document, since Linux refuses an argument of over 128 kB."""
    end = "END"
    while end in text:
        end += f"_{len(end)}"
    return "\n".join([f"{command} <<'{end}'", text.removesuffix("\n"), end])
