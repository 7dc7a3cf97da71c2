"""Failures of a build that tries to fetch something, and the download that replaces the fetch."""

import json
import re

from cukiln.core import sandbox
from cukiln.core.diagnosis.evidence import Failure, Finding, Project

_NO_NETWORK = re.compile(
    r"could ?n[o']t resolve (host|proxy)|failure in name resolution|name or service not known|"
    r"network is unreachable|unable to resolve host|unknown ?host|NewConnectionError|"
    r"NameResolutionError|subproject downloading is disabled",
    re.IGNORECASE,
)
_URL = re.compile(r"\b(?:https?|git|ssh|ftp)://[^\s'\"<>\],]+")
_FETCH_CONTENT = re.compile(r"([\w.+-]+)-(?:populate|subbuild)\b")
_BAZEL_REPOSITORY = re.compile(r"fetch of repository '@*([\w.+-]+)'")
_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz|zip)$")
_SHA256 = re.compile(r"\b[0-9a-fA-F]{64}\b")
_FORGE = re.compile(r"(https://github\.com/[^/]+/[^/]+?)(\.git)?/?")
_TAG = re.compile(r"\bGIT_TAG\s+\"?([\w./-]+)")
_NEAR_CHARACTERS = 400


def needs_network(project: Project, failure: Failure) -> Finding | None:
    if failure.step.action.kind == "compile" or not (found := _NO_NETWORK.search(failure.log)):
        return None
    urls = [each for each in _URL.finditer(failure.log) if sandbox.NO_PROXY not in each[0]]
    nearest = min(urls, key=lambda each: abs(each.start() - found.start()), default=None)
    url = nearest[0].rstrip(".:/)") if nearest else ""
    cause = "The build reached for the network{}, which a sandbox does not have."
    cause = cause.format(f" ({url})" if url else "")
    if not url or "/simple/" in f"{url}/":
        remedy = (
            "Take the dependency from conda-forge with --package, or list its files under "
            "[downloads] in cukiln.toml, each with its URL and SHA-256."
        )
        return Finding(remedy, "needs-network", cause)
    return Finding(_download_remedy(project, failure.log, url), "needs-network", cause)


def _download_remedy(project: Project, log: str, url: str) -> str:
    content, repository = _FETCH_CONTENT.search(log), _BAZEL_REPOSITORY.search(log)
    named = content or repository
    name = named[1] if named else re.sub(r"\W+", "_", url.rpartition("/")[2].partition(".")[0])
    declaration = _declaration(project, name)
    forge, tag = _FORGE.fullmatch(url), _TAG.search(declaration)
    if forge and tag:
        url = f"{forge[1]}/archive/{tag[1]}.tar.gz"
    elif url.endswith(".git") or tag:
        url = f"THE URL OF AN ARCHIVE OF {url}"
    sha256 = _SHA256.search(declaration) if not tag else None
    entry = [
        f"[downloads.{json.dumps(name) if '.' in name else name or 'file'}]",
        f"url = {json.dumps(url)}",
        f'sha256 = "{sha256[0] if sha256 else "ITS SHA-256, AS sha256sum PRINTS IT"}"',
    ]
    if content:
        variable = json.dumps(f"FETCHCONTENT_SOURCE_DIR_{name.upper()}")
        place = json.dumps(f"{sandbox.SOURCES}/downloads/{name}")
        entry += ["unpack = true", f"[{project.system}.variables]", f"{variable} = {place}"]
    elif not repository:
        entry += ["unpack = true"] if _ARCHIVE.search(url) else []
        entry.append('path = "WHERE THE PROJECT LOOKS FOR IT"')
    lead = "Add this to cukiln.toml, which names each download by its URL and SHA-256:"
    return "\n  ".join([lead, *entry])


def _declaration(project: Project, name: str) -> str:
    """The call in a build file that asks for it."""
    declares = re.compile(rf"""(_Declare\s*\(\s*|name\s*=\s*["']){re.escape(name)}\b""", re.I)
    for text in project.files.build_files.values():
        if found := declares.search(text):
            return text[found.start() :][:_NEAR_CHARACTERS].partition(")")[0]
    return ""
