import base64
import json
import stat
import subprocess
from pathlib import Path

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cukiln.app.verification.sbom import sbom_of
from cukiln.catalog import toolchains
from cukiln.conda.install import install_lock
from cukiln.conda.tools import find_tool
from cukiln.core.problems import ServiceError
from cukiln.core.toolchains.lock import Lock
from cukiln.proof.envelope import public_pem
from cukiln.proof.keys import signing_key
from cukiln.settings import Settings


def envelope_of(service, build):
    return service.http.get(f"/builds/{build['id']}/provenance").raise_for_status().content


def test_the_statement_names_the_artifacts_the_sources_and_the_toolchain(service, built):
    envelope = envelope_of(service, built)
    assert envelope == envelope_of(service, built)
    statement = json.loads(base64.b64decode(json.loads(envelope)["payload"]))
    assert statement["predicateType"] == "https://slsa.dev/provenance/v1"
    assert {s["name"]: s["digest"]["sha256"] for s in statement["subject"]} == service.hashes(built)
    inputs = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert {each["name"]: each["digest"]["sha256"] for each in inputs} == {
        "source": built["source"]["digest"],
        "toolchain": built["toolchain"]["digest"],
    }


def test_the_sbom_lists_every_package_and_is_the_same_each_time(service, built):
    lock, served = toolchains()["cuda-13.0"], service.http.get(f"/builds/{built['id']}/sbom")
    assert served.text == sbom_of(lock)
    components = {each["name"]: each for each in served.json()["components"]}
    assert {name: each["hashes"][0]["content"] for name, each in components.items()} == {
        package.name: package.sha256 for package in lock.packages
    }
    assert components["cuda-nvcc"]["purl"].startswith(f"pkg:conda/cuda-nvcc@{lock.nvcc}?")


def test_the_public_key_needs_no_token_and_the_private_one_is_private(service):
    assert httpx.get(f"{service.url}/signing-key.pem").text.startswith("-----BEGIN PUBLIC KEY")
    assert stat.S_IMODE((service.home / "signing-key.pem").stat().st_mode) == 0o600


def test_a_named_key_is_used_and_never_made(tmp_path):
    named, key = tmp_path / "team.pem", ec.generate_private_key(ec.SECP256R1())
    with pytest.raises(ServiceError, match="CUKILN_SIGNING_KEY"):
        signing_key(tmp_path, named)
    form = serialization.PrivateFormat.TraditionalOpenSSL
    named.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    )
    assert signing_key(tmp_path, named).public_key() == key.public_key()
    assert not (tmp_path / "signing-key.pem").exists()


@pytest.mark.system
def test_cosign_accepts_the_attestation_for_these_bytes_and_this_key(
    service, built, key_file, tmp_path
):
    settings = Settings()
    prefix = install_lock(
        Lock.model_validate_json(Path(__file__).with_name("cosign.json").read_bytes()),
        settings.cache,
        mirror=settings.conda_mirror,
        target_prefix=None,
        progress=lambda done, total: None,
    )
    (path,) = service.hashes(built)
    stranger = ec.generate_private_key(ec.SECP256R1()).public_key()
    (tmp_path / "other.pem").write_bytes(public_pem(stranger))
    (tmp_path / "provenance.dsse.json").write_bytes(envelope_of(service, built))
    (tmp_path / "real.cubin").write_bytes(service.read(built, path))
    (tmp_path / "changed.cubin").write_bytes(service.read(built, path) + b"\0")
    no_network = [find_tool("bwrap", settings), "--dev-bind", "/", "/", "--unshare-net"]

    def cosign(key, artifact):
        command = [*no_network, prefix / "bin/cosign", "verify-blob-attestation", "--key", key]
        command += ["--signature", "provenance.dsse.json", "--type", "slsaprovenance1"]
        command += ["--insecure-ignore-tlog", artifact]
        environment = {"HOME": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)

    accepted = cosign(key_file, "real.cubin")
    assert accepted.returncode == 0, accepted.stderr
    assert cosign(key_file, "changed.cubin").returncode == 1
    assert cosign("other.pem", "real.cubin").returncode == 1
