"""A build's SLSA provenance and SBOM, made when first asked for and then kept.

cryptography and cyclonedx are imported late, so that a service that only builds never loads them.
"""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, insert, select

from cukiln import __version__
from cukiln.app.builds.matrices import refuse_matrix
from cukiln.app.drafts import limits
from cukiln.app.engine.records import read_artifacts
from cukiln.app.service import Service
from cukiln.app.verification import placement
from cukiln.core.digest import digest_of
from cukiln.core.problems import ConflictError
from cukiln.core.request import Request
from cukiln.core.sources.tree import Entry
from cukiln.core.states import BuildStatus, Reuse
from cukiln.core.test_reports.cases import REPORTS
from cukiln.proof import layout
from cukiln.store.database import Record
from cukiln.store.tables.builds import artifacts, steps
from cukiln.store.tables.proof import attestations

if TYPE_CHECKING:
    from cukiln.proof.envelope import PrivateKey


class Proof(NamedTuple):
    envelope: str
    """Empty for an untrusted build."""
    sbom: str


def require_success(build: Record, done_to_it: str) -> None:
    refuse_matrix(build, "artifacts")
    if build.status != BuildStatus.SUCCEEDED:
        is_final = BuildStatus(build.status).is_final
        raise ConflictError(
            "not-succeeded",
            f"Only a build that succeeded can be {done_to_it}, and the status of {build.id} "
            f"is {build.status}.",
            f"`cukiln show {build.id}` says why." if is_final else "Wait until it ends.",
        )


def artifact_entries(connection: Connection, seq: int) -> dict[str, Entry]:
    """The reproducible ones. Test reports hold times."""
    return read_artifacts(connection, seq, artifacts.c.step != REPORTS)


def artifact_links(connection: Connection, seq: int) -> dict[str, str]:
    """The relative target of each artifact that is a link."""
    linked = select(artifacts).filter_by(build=seq).where(artifacts.c.link.is_not(None))
    return {row.path: row.link for row in connection.execute(linked)}


def public_key(service: Service) -> bytes:
    from cukiln.proof.envelope import public_pem

    return public_pem(_key(service).public_key())


def documents(service: Service, build: Record, sbom: str) -> dict[str, bytes]:
    """The files that the statement vouches for beside the artifacts, by their bundle names."""
    request = Request.model_validate_json(build.request)
    return {
        layout.REQUEST: json.dumps(json.loads(build.request), indent=2).encode() + b"\n",
        layout.LOCK: service.blobs.get(request.toolchain),
        layout.SOURCE_TREE: service.blobs.tree(request.source).encode(),
        layout.SBOM: sbom.encode(),
    }


def proof_of(service: Service, build: Record) -> Proof:
    from cukiln.proof.envelope import key_id, seal

    require_success(build, "attested or bundled")
    if cause := limits.why_not(build, "signed or bundled"):
        raise ConflictError("never-signed", cause, limits.REMEDY)
    request = Request.model_validate_json(build.request)
    key = None if request.untrusted else _key(service)
    identity = {"build": build.seq, "key_id": key_id(key.public_key()) if key else ""}
    stored = select(attestations.c.envelope, attestations.c.sbom).filter_by(**identity)
    with service.database.read() as connection:
        if row := connection.execute(stored).first():
            return Proof(*row)
    from cukiln.app.verification.sbom import sbom_of

    sbom = sbom_of(service.blobs.toolchain(request.toolchain))
    envelope = seal(_statement(service, build, sbom), key).decode() if key else ""
    with service.database.write(f"attestation {build.seq}") as connection:
        # Two signatures of one statement differ, so the first is the one for good.
        if row := connection.execute(stored).first():
            return Proof(*row)
        connection.execute(insert(attestations), identity | {"envelope": envelope, "sbom": sbom})
    return Proof(envelope, sbom)


def _key(service: Service) -> "PrivateKey":
    from cukiln.proof.keys import signing_key

    return signing_key(service.settings.home, service.settings.signing_key)


def _statement(service: Service, build: Record, sbom: str) -> dict[str, Any]:
    request = Request.model_validate_json(build.request)
    with service.database.read() as connection:
        made = artifact_entries(connection, build.seq)
        links = artifact_links(connection, build.seq)
        executors = placement.place_of(connection, build.seq).executors
        reused = select(steps.c.reuse).filter_by(build=build.seq).distinct()
        caches = sorted(set(connection.scalars(reused)) & set(Reuse) - {Reuse.SHARED})
    if not made:
        cause = f"Build {build.id} has no artifact to attest."
        raise ConflictError("no-artifacts", cause, "Name some in the recipe.")
    lock = service.blobs.toolchain(request.toolchain)
    # SLSA wants another builder id for each mode that deserves another trust.
    mode = "host-toolchain" if lock.kind == "host" else "pinned"
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [_subject(path, entry, links.get(path)) for path, entry in sorted(made.items())],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": layout.BUILD_TYPE,
                "externalParameters": json.loads(build.request),
                "internalParameters": {
                    "sandbox": request.sandbox,
                    "executors": executors,
                    "caches": caches,
                },
                "resolvedDependencies": _dependencies(request),
            },
            "runDetails": {
                "builder": {"id": f"urn:cukiln:builder:{mode}", "version": {"cukiln": __version__}},
                "metadata": {
                    "invocationId": build.id,
                    "startedOn": _timestamp(build.started_at),
                    "finishedOn": _timestamp(build.finished_at),
                },
                "byproducts": [
                    _resource(name, digest_of(content))
                    for name, content in documents(service, build, sbom).items()
                ],
            },
        },
    }


def _subject(path: str, entry: Entry, link: str | None) -> dict[str, Any]:
    facts = {"executable": entry.kind == "executable", "link": link}
    annotations = {name: fact for name, fact in facts.items() if fact}
    return _resource(path, entry.content) | ({"annotations": annotations} if annotations else {})


def _dependencies(request: Request) -> list[dict[str, Any]]:
    found = [_resource("source", request.source), _resource("toolchain", request.toolchain)]
    if git := request.git:
        uri = f"git+{git.url}@{git.ref or git.commit}"
        found.append({"name": "repository", "uri": uri, "digest": {"gitCommit": git.commit}})
    return found


def _resource(name: str, digest: str) -> dict[str, Any]:
    return {"name": name, "digest": {"sha256": digest}}


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
