"""Failures of a build that tries to fetch something, and the download that replaces the fetch."""

import json
import re

from cukiln.core import sandbox
from cukiln.core.diagnosis.evidence import Failure, Finding, Project
from cukiln.core.wording import some

NO_NETWORK = re.compile(
    r"could ?n[o']t resolve (host|proxy)|failure in name resolution|name or service not known|"
    r"network is unreachable|unable to resolve host|unknown ?host|NewConnectionError|"
    r"NameResolutionError|subproject downloading is disabled",
    re.IGNORECASE,
)
_URL = re.compile(r"\b(?:https?|git|ssh|ftp)://[^\s'\"<>\],]+")
_FETCH_CONTENT = re.compile(r"(?<![\w.+-])([\w.+-]+)-(?:populate|subbuild)\b")
_NAME = re.compile(r'\bname\s*=\s*"([\w.-]+)"')
_QUOTED_URL = re.compile(r'"(https?://[^"{}%]+)"\s*[],]')
_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz|zip)$")
_SHA256 = re.compile(r"\b[0-9a-fA-F]{64}\b")
_FORGE = re.compile(r"(https://github\.com/[^/]+/[^/]+?)(\.git)?/?")
_TAG = re.compile(r"\bGIT_TAG\s+\"?([\w./-]+)")
_SWITCH = re.compile(r"""\bos\.(?:getenv\(|environ\.get\(|environ\[)\s*["'](\w+)""")
_NEAR_CHARACTERS = 400
_MOST_ENTRIES = 40


def needs_network(project: Project, failure: Failure) -> Finding | None:
    if failure.step.action.kind == "compile" or not (found := NO_NETWORK.search(failure.log)):
        return None
    urls = [each for each in _URL.finditer(failure.log) if sandbox.NO_PROXY not in each[0]]
    nearest = min(urls, key=lambda each: abs(each.start() - found.start()), default=None)
    url = nearest[0].rstrip(".:/)") if nearest else ""
    setup = project.files.in_folder("setup.py")
    cause = "The build tried to use the network{}, but builds run without network access."
    cause = cause.format(f" ({url})" if url else "")
    if project.system == "wheel" and (not url or url.endswith(".whl")):
        switches = some(list(dict.fromkeys(_SWITCH.findall(project.files.text(setup)))), 12)
        remedy = (
            "If it looks for a prebuilt wheel, turn that off with --set NAME=VALUE"
            + (f": setup.py reads {switches}. " if switches else ". ")
            + "List any other file under [downloads] in cukiln.toml, with its URL and SHA-256."
        )
    elif not url or "/simple/" in f"{url}/":
        remedy = (
            "Take the dependency from conda-forge with --package, or list its files under "
            "[downloads] in cukiln.toml, each with its URL and SHA-256."
        )
    elif project.system == "bazel" and (entries := _bazel_downloads(project)):
        lead = (
            "Add these to cukiln.toml, which pins each download by its URL and SHA-256. This is "
            "every download that the workspace declares, and your targets may need only some:"
        )
        remedy = "\n  ".join([lead, *entries])
    else:
        remedy = _download_remedy(project, failure.log, url)
    return Finding(remedy, "needs-network", cause, quote=failure.line_of(found))


def _bazel_downloads(project: Project) -> list[str]:
    """Bazel stops at the first, so all are named at once. It finds them through --distdir."""
    entries = {}
    known = {download.sha256 for download in project.request.recipe.downloads.values()}
    for text in project.files.bazel_workspace():
        for call in text.split(")"):
            name, sha256, url = (form.search(call) for form in (_NAME, _SHA256, _QUOTED_URL))
            if name and sha256 and url and sha256[0] not in known:
                entries[name[1]] = _entry(name[1], url[1], sha256[0])
    return [line for entry in list(entries.values())[:_MOST_ENTRIES] for line in entry]


def _entry(name: str, url: str, sha256: str) -> list[str]:
    key = json.dumps(name) if "." in name else name or "file"
    return [f"[downloads.{key}]", f"url = {json.dumps(url)}", f'sha256 = "{sha256}"']


def _download_remedy(project: Project, log: str, url: str) -> str:
    content = _FETCH_CONTENT.search(log)
    name = content[1] if content else re.sub(r"\W+", "_", url.rpartition("/")[2].partition(".")[0])
    declaration = _declaration(project, name)
    forge, tag = _FORGE.fullmatch(url), _TAG.search(declaration)
    if forge and tag:
        url = f"{forge[1]}/archive/{tag[1]}.tar.gz"
    elif url.endswith(".git") or tag:
        url = f"THE URL OF AN ARCHIVE OF {url}"
    sha256 = _SHA256.search(declaration) if not tag else None
    entry = _entry(name, url, sha256[0] if sha256 else "ITS SHA-256, AS sha256sum PRINTS IT")
    if content:
        variable = json.dumps(f"FETCHCONTENT_SOURCE_DIR_{name.upper()}")
        place = json.dumps(f"{sandbox.SOURCES}/downloads/{name}")
        entry += ["unpack = true", f"[{project.system}.variables]", f"{variable} = {place}"]
    else:
        entry += ["unpack = true"] if _ARCHIVE.search(url) else []
        entry.append('path = "WHERE THE PROJECT LOOKS FOR IT"')
    lead = "Add this to cukiln.toml, which pins each download by its URL and SHA-256:"
    return "\n  ".join([lead, *entry])


def _declaration(project: Project, name: str) -> str:
    """The call in a build file that asks for it."""
    declares = re.compile(rf"\(\s*{re.escape(name)}\s+(GIT_|URL)", re.I)
    for text in project.files.build_files.values():
        if found := declares.search(text):
            return text[found.start() :][:_NEAR_CHARACTERS].partition(")")[0]
    return ""
