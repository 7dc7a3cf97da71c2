"""Checks a bundle offline: the signature, then each file, then every byte between the files."""

import hashlib
import tarfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import IO, Any

from cukiln.core.limits import MIB
from cukiln.core.sources.tree import Entry, Tree
from cukiln.proof import layout
from cukiln.proof.envelope import PublicKey, unseal
from cukiln.proof.layout import Layout, RejectedError

_LARGEST_ATTESTATION = 256 * MIB


@dataclass(frozen=True)
class Bundle:
    """One that has passed every check."""

    file: IO[bytes]
    statement: dict[str, Any]
    key_id: str
    entries: Mapping[str, Entry]
    offsets: Mapping[str, int]

    @property
    def build_id(self) -> str:
        return str(self.statement["predicate"]["runDetails"]["metadata"]["invocationId"])

    @property
    def request(self) -> dict[str, Any]:
        return dict(self.statement["predicate"]["buildDefinition"]["externalParameters"])

    def under(self, folder: str) -> dict[str, Entry]:
        inside = (path for path in self.entries if path.startswith(folder))
        return {path.removeprefix(folder): self.entries[path] for path in inside}

    def seek(self, path: str) -> IO[bytes]:
        self.file.seek(self.offsets[path])
        return self.file

    def read(self, path: str) -> bytes:
        return self.seek(path).read(self.entries[path].size)


def check_bundle(file: IO[bytes], trusted: Iterable[PublicKey]) -> Bundle:
    entries, offsets = _read_members(file)
    attestation = entries.get(layout.ATTESTATION)
    if attestation is None or not attestation.is_file or attestation.size > _LARGEST_ATTESTATION:
        raise RejectedError(
            "unsigned-bundle",
            f"The bundle contains no {layout.ATTESTATION}. Either it is damaged, or it comes from "
            "an untrusted build, and those are never signed.",
        )
    file.seek(offsets[layout.ATTESTATION])
    statement, key_id = unseal(file.read(attestation.size), trusted)
    bundle = Bundle(file, statement, key_id, entries, offsets)
    signed = _signed_files(bundle) | {layout.ATTESTATION: attestation}
    links = _signed_links(bundle)
    # A link now counts as the file that it leads to. Its own header is checked at the end.
    linked = Tree({path: Entry("link", target) for path, target in links.items()})
    for path in links:
        if (target := linked.resolve(path)) in entries:
            entries[path], offsets[path] = entries[target], offsets[target]
    _compare(signed, entries)
    if bundle.under(layout.SOURCES):
        tree = Tree.decode(bundle.read(layout.SOURCE_TREE))
        signed |= {layout.SOURCES + path: entry for path, entry in tree.items()}
    _compare(signed, entries)
    # Sizes follow from contents, which are now known to be right.
    sized = {path: entry._replace(size=entries[path].size) for path, entry in signed.items()}
    expected = Layout(bundle.build_id, sized, links)
    _compare({path: e for path, e in expected.entries.items() if path not in links}, entries)
    if extra := entries.keys() - expected.entries.keys():
        raise RejectedError(
            "changed-bundle", f"The bundle contains {min(extra)!r}, which was not signed."
        )
    _check_tar_headers(file, expected)
    return bundle


def _read_members(file: IO[bytes]) -> tuple[dict[str, Entry], dict[str, int]]:
    entries, offsets = {}, {}
    try:
        file.seek(0)
        with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as tar:
            for member in tar:
                if member.size < 0:
                    raise ValueError("a size is negative")
                path = member.name.partition("/")[2]
                offsets[path] = member.offset_data
                if member.type == tarfile.REGTYPE and not member.sparse:
                    hashed = hashlib.sha256()
                    content = tar.extractfile(member)
                    while content and (chunk := content.read(MIB)):
                        hashed.update(chunk)
                    entries[path] = Entry("file", hashed.hexdigest(), member.size)
                else:
                    entries[path] = Entry("link" if member.issym() else "folder", member.linkname)
    except (
        tarfile.TarError,
        OSError,
        ValueError,
        OverflowError,
        MemoryError,
        RecursionError,
    ) as error:
        raise RejectedError(
            "bad-bundle",
            f"The bundle is not a complete, uncompressed tar: {error}.",
            "Name a file that `cukiln get ID --bundle` wrote.",
        ) from error
    return entries, offsets


def _signed_files(bundle: Bundle) -> dict[str, Entry]:
    try:
        predicate = bundle.statement["predicate"]
        if predicate["buildDefinition"]["buildType"] != layout.BUILD_TYPE:
            raise KeyError("buildType")
        documents = {each["name"]: each for each in predicate["runDetails"]["byproducts"]}
        artifacts = {layout.ARTIFACTS + each["name"]: each for each in bundle.statement["subject"]}
        return {
            path: Entry(
                "executable" if each.get("annotations", {}).get("executable") else "file",
                each["digest"]["sha256"],
            )
            for path, each in (documents | artifacts).items()
        }
    except (KeyError, TypeError) as error:
        raise RejectedError(
            "unknown-statement",
            "The signature is valid, but this version of cukiln does not know the format of the "
            "signed statement.",
            "Upgrade cukiln.",
        ) from error


def _signed_links(bundle: Bundle) -> dict[str, str]:
    """The links that the statement names, or none if the bundle holds copies in their place."""
    links = {
        layout.ARTIFACTS + each["name"]: link
        for each in bundle.statement["subject"]
        if (link := each.get("annotations", {}).get("link"))
    }
    held = (bundle.entries[path] for path in links if path in bundle.entries)
    return links if any(entry.kind == "link" for entry in held) else {}


def _compare(signed: Mapping[str, Entry], found: Mapping[str, Entry]) -> None:
    for path, entry in signed.items():
        if path not in found:
            raise RejectedError("changed-bundle", f"{path!r} is missing or damaged.")
        if (found[path].content, found[path].is_file) != (entry.content, entry.is_file):
            raise RejectedError("changed-bundle", f"{path!r} is not the file that was signed.")


def _check_tar_headers(file: IO[bytes], expected: Layout) -> None:
    file.seek(0)
    for piece in expected.pieces():
        start = file.tell()
        if isinstance(piece, Entry):
            file.seek(start + piece.size)
        elif file.read(len(piece)) != piece:
            break
    else:
        start = file.tell()
        if not file.read(1):
            return
    raise RejectedError(
        "changed-bundle",
        f"The bundle's tar headers or padding were changed after byte {start:,}. It may have been "
        "repacked.",
    )
