import io
import json
import random
import subprocess
import tarfile
from contextlib import contextmanager

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from support.service import kernel

from cukiln.client import Client, UnreachableError
from cukiln.client.bundles import download_bundle
from cukiln.proof.checking import check_bundle
from cukiln.proof.envelope import key_id, public_pem, seal, unseal
from cukiln.proof.keys import read_public_keys
from cukiln.proof.layout import RejectedError

OFFLINE = {"CUKILN_URL": ""}
MANY = """
[command]
run = ["python3", "-c", '''
import os
os.mkdir("made")
for n in range(5000):
    open(f"made/{n}.txt", "w").write(str(n))
''']
artifacts = ["made/*.txt"]
"""


def unpack(content, folder):
    subprocess.run(["tar", "-x", "--strip-components=1"], input=content, cwd=folder, check=True)


def test_a_bundle_unpacks_with_tar_and_passes_sha256sum(service, built, bundle, tmp_path):
    unpack(bundle, tmp_path)
    checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert checked.count(b": OK\n") == len(files) - 1
    (path,) = service.hashes(built)
    assert (tmp_path / "artifacts" / path).read_bytes() == service.read(built, path)
    assert (tmp_path / "sources/notes/ünï code\\1.txt").read_text() == "kept\n"
    assert json.loads((tmp_path / "request.json").read_text())["archs"] == ["sm_80"]
    assert json.loads((tmp_path / "toolchain.lock.json").read_text())["name"] == "cuda-13.0"


def test_any_range_is_that_part_of_the_same_bytes(service, built, bundle):
    def get(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return service.http.get(f"/builds/{built['id']}/bundle?sources=true", headers=named)

    etag, size, chance = get().headers["ETag"], len(bundle), random.Random(1)
    for _ in range(12):
        first, last = sorted(chance.sample(range(size), 2))
        part = get(range=f"bytes={first}-{last}", if_range=etag)
        assert (part.status_code, part.content) == (206, bundle[first : last + 1])
        assert part.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
    assert get(range="bytes=-2000").content == bundle[-2000:]
    assert get(range="bytes=9-", if_range='"stale"').content == bundle
    assert get(range=f"bytes={size}-").status_code == 416
    assert get(if_none_match=etag).status_code == 304
    without_sources = service.http.get(f"/builds/{built['id']}/bundle")
    assert without_sources.headers["ETag"] != etag
    assert b"/sources/" not in without_sources.content


def test_one_changed_byte_is_rejected_wherever_it_is(bundle, key_file):
    trusted, chance = read_public_keys(key_file), random.Random(2)
    assert check_bundle(io.BytesIO(bundle), trusted).under("sources/")
    places = {*chance.sample(range(len(bundle)), 100), len(bundle) - 1}
    with tarfile.open(fileobj=io.BytesIO(bundle)) as tar:
        for member in tar:
            end = member.offset_data + member.size
            # A header's name, mode and the blank after its checksum; the file; its padding.
            places |= {member.offset + n for n in (0, 104, 155)}
            places |= {member.offset_data, end - 6, end - 1, end}
    changes = [bundle[:at] + bytes([bundle[at] ^ 1]) + bundle[at + 1 :] for at in sorted(places)]
    for changed in [*changes, bundle + b"\0", bundle[:-1], bundle[: len(bundle) // 2], b""]:
        with pytest.raises(RejectedError):
            check_bundle(io.BytesIO(changed), trusted)


def test_the_cli_fetches_a_bundle_and_checks_it_offline(shell, service, built):
    name = f"cukiln-{built['id']}.tar"
    shell.run("get", built["id"], "--bundle")
    shell.write({"team.pem": "\ufeff" + shell.run("key").stdout.replace("\n", "\r\n")})
    report = shell.json("verify", name, "--key", "team.pem", env=OFFLINE)
    assert (report["build"], report["artifacts"]) == (built["id"], 1)
    assert not (shell.folder / "home").exists()

    (path,) = service.hashes(built)
    cubin, whole = service.read(built, path), (shell.folder / name).read_bytes()
    (shell.folder / name).write_bytes(whole.replace(cubin, cubin[:-1] + b"\xff"))
    rejected = shell.run("verify", name, "--key", "team.pem", env=OFFLINE, status=1)
    assert f"{path}' is not the file that was signed" in rejected.stderr


def test_only_a_trusted_signer_is_accepted(shell, service, bundle):
    (shell.folder / "b.tar").write_bytes(bundle)
    stranger = ec.generate_private_key(ec.SECP256R1())
    shell.write({"other.pem": public_pem(stranger.public_key()).decode()})
    assert shell.json("verify", "b.tar", "--key", "other.pem", status=1)["code"] == "unknown-signer"
    assert shell.json("verify", "b.tar", env=OFFLINE, status=1)["code"] == "unknown-signer"
    shell.run("verify", "b.tar", env=OFFLINE | {"CUKILN_HOME": str(service.home)})


def test_naming_a_trusted_key_does_not_make_a_signature_its_own(bundle, key_file):
    (trusted,) = read_public_keys(key_file)
    real = check_bundle(io.BytesIO(bundle), [trusted])
    stranger = ec.generate_private_key(ec.SECP256R1())
    envelope = seal(real.statement, stranger).replace(
        key_id(stranger.public_key()).encode(), real.key_id.encode()
    )
    with pytest.raises(RejectedError) as raised:
        unseal(envelope, [trusted])
    assert raised.value.code == "bad-signature"


class BreakingClient(Client):
    """Its connection drops after the first piece of an answer, and then stays down."""

    ranges = ()

    @contextmanager
    def stream(self, method, path, **options):
        self.ranges += (options["headers"]["Range"],)
        if len(self.ranges) > 2:
            raise UnreachableError("unreachable", "The network is down.")
        with super().stream(method, path, **options) as answer:
            answer.chunks = lambda: [answer.read(5000)]
            yield answer


def test_a_broken_download_goes_on_where_it_stopped(service, built, bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    target = tmp_path / "b.tar"
    with BreakingClient(service.url, service.token) as client:
        with pytest.raises(UnreachableError, match="after 5,000 of"):
            download_bundle(client, built["id"], target, sources=True)
        assert client.ranges[-1] == "bytes=5000-"
    assert not target.exists()
    with Client(service.url, service.token) as client:
        download_bundle(client, built["id"], target, sources=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [bundle]


def test_a_failed_build_has_no_bundle(service):
    failed = service.submit({"k.cu": kernel("broken")}, wait=800)
    for route in ("bundle", "provenance"):
        refusal = service.http.get(f"/builds/{failed['id']}/{route}")
        assert (refusal.status_code, refusal.json()["code"]) == (409, "not-succeeded")
    assert service.http.post(f"/builds/{failed['id']}/verifications").status_code == 409


@pytest.mark.system
def test_five_thousand_artifacts_are_paged_and_come_as_one_resumable_bundle(
    service, key_file, tmp_path
):
    build = service.build({"cukiln.toml": MANY}, archs=[])
    page = service.http.get(f"/builds/{build['id']}/artifacts").json()
    assert len(page["items"]) < 5000
    assert len(service.hashes(build)) == 5000

    url = f"/builds/{build['id']}/bundle"
    start = service.http.get(url, headers={"Range": "bytes=0-2999999"})
    headers = {"Range": "bytes=3000000-", "If-Range": start.headers["ETag"]}
    whole = start.content + service.http.get(url, headers=headers).content
    assert whole == service.http.get(url).content
    checked = check_bundle(io.BytesIO(whole), read_public_keys(key_file)).under("artifacts/")
    assert {path: entry.content for path, entry in checked.items()} == service.hashes(build)
    unpack(whole, tmp_path)
    subprocess.run(["sha256sum", "-c", "--quiet", "SHA256SUMS"], cwd=tmp_path, check=True)
