"""A toolchain's lock as a CycloneDX bill of materials."""

import uuid
from datetime import UTC, datetime

from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom, BomMetaData
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from cukiln.core import sandbox
from cukiln.core.toolchains.lock import Archive, Lock, PinnedWheel


def sbom_of(lock: Lock) -> str:
    """The same text for the same lock: its serial number and its time are fixed."""
    fields = lock.model_dump(include={"kind", "platform", "identity", "origin", "compiler"})
    toolchain = Component(
        type=ComponentType.PLATFORM,
        bom_ref="toolchain",
        name=lock.name,
        version=lock.nvcc or None,
        hashes=[_sha256(lock.digest)],
        properties=[
            Property(name=f"cukiln:{name}", value=value) for name, value in fields.items() if value
        ],
    )
    # The toolchain and a wheel's interpreter have some packages in common.
    packages = [_component(package, lock.channel) for package in dict.fromkeys(lock.archives)]
    bom = Bom(
        serial_number=uuid.uuid5(uuid.NAMESPACE_URL, f"urn:cukiln:toolchain:{lock.digest}"),
        metadata=BomMetaData(
            component=toolchain, timestamp=datetime.fromtimestamp(sandbox.EPOCH, UTC)
        ),
        components=packages,
    )
    bom.register_dependency(toolchain, packages)
    return JsonV1Dot6(bom).output_as_string(indent=2) + "\n"


def _component(package: Archive, channel: str) -> Component:
    return Component(
        type=ComponentType.LIBRARY,
        bom_ref=package.file,
        name=package.name,
        version=str(package.version),
        purl=_purl(package, channel),
        hashes=[_sha256(package.sha256)],
    )


def _purl(package: Archive, channel: str) -> PackageURL:
    if isinstance(package, PinnedWheel):
        return PackageURL(
            "pypi", None, package.name, str(package.version), {"file_name": package.file}
        )
    kind = "conda" if package.file.endswith(".conda") else "tar.bz2"
    build = package.file.removesuffix(f".{kind}").rpartition("-")[2]
    qualifiers = {"build": build, "channel": channel, "subdir": package.subdir, "type": kind}
    return PackageURL("conda", None, package.name, package.version, qualifiers)


def _sha256(digest: str) -> HashType:
    return HashType(alg=HashAlgorithm.SHA_256, content=digest)
