"""`make stored-home` keeps what this release stores, and what it answers of that, for good."""

import hashlib
import json
import sqlite3
import tarfile
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from ci import payloads
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from releases.first_release import BROKEN, KERNEL, RECIPE
from support.service import running_service
from wheels.projects import setuptools_project

from cukiln import __version__

FOLDER = Path(__file__).parent
PROJECT = "kernels"
_RECIPE = RECIPE.replace('"archive"', '"cubin-archive"')
_MAKEFILE = "scale.ptx: scale.cu\n\tnvcc -arch=sm_80 -ptx -o $@ $<\n"
_TIMES = {"benchmarks": [{"name": "scale", "real_time": 10, "time_unit": "ns"}], "context": {}}
_BENCHMARK = {"run": ["cp", "times.json", "report.json"], "report": "report.json", "gpu": False}
_OF_EACH_BUILD = ("", "/steps", "/log", "/artifacts", "/kernels", "/gates", "/gates/findings")
_OF_A_GOOD_BUILD = ("/verifications", "/provenance", "/sbom", "/bundle")


@contextmanager
def serving(home, **settings):
    """Its keys are made of constants here, so that no key file is committed."""
    key = ec.derive_private_key(1234567890, ec.SECP256R1())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (home / "signing-key.pem").write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
    (home / "secrets.key").write_text("0" * 64)
    for_ever = {"gc_seconds": 0, "keep_days": 0, "audit_days": 0, "keep_packages": False}
    for_ever |= settings
    with running_service(home, public_url="https://cukiln.example", **for_ever) as service:
        yield service


def ping(service):
    headers, body = payloads.delivery("github", ("ping", {}))
    return httpx.post(f"{service.url}/hooks/{PROJECT}", headers=headers, content=body)


def answer(service, path):
    """A JSON document, or else the SHA-256 of the bytes."""
    response = service.http.get(path).raise_for_status()
    if response.headers["content-type"] == "application/json":
        return response.json()
    return hashlib.sha256(response.content).hexdigest()


def _use_wheels_drafts_and_benchmarks(service):
    """Returns the paths of what these have beyond any other build."""
    files = {"scale.cu": KERNEL, "times.json": json.dumps(_TIMES)}
    service.build(files, draft=True)
    recipe = {"kernels": {"scale": {"sources": ["*.cu"]}}, "benchmarks": {"timed": _BENCHMARK}}
    base = service.build(files, recipe=recipe)
    timed = service.build(files, recipe=recipe | {"gates": {"slower": "3%"}}, baseline=base["id"])
    # Linking CUDA statically, or checking the import, would add megabytes to the home.
    package = setuptools_project("scale", libraries=("cudart",))
    wheel = {"python": ["3.11", "3.12"], "check": False}
    service.build(package, recipe={"wheel": wheel}, publish="released")
    parts = ("benchmarks", "timings", "profile", "profile/units")
    return ["/indexes/released/wheels", *(f"/builds/{timed['id']}/{part}" for part in parts)]


def _use(service):
    """Returns the build with most in it, and the paths of all that there is to read."""
    files = {"scale.cu": KERNEL, "cukiln.toml": _RECIPE}
    base = service.build(files)
    matrix = service.build(files, flags={"STORE_P": [False, True]}, baseline=base["id"])
    service.build({"scale.cu": KERNEL, "Makefile": _MAKEFILE})
    service.submit(BROKEN, wait=800)
    at = f"/builds/{matrix['id']}"
    project = {"git": "https://forge.example/team/kernels.git", "forge": "github"}
    for method, path, body in (
        ("POST", f"{at}/verifications?wait=800", None),
        ("PUT", f"{at}/pin", {"note": "The first release"}),
        ("POST", "/tokens", {"name": "dashboard", "role": "viewer"}),
        ("POST", "/projects", project | {"name": PROJECT, "secret": payloads.SECRET}),
    ):
        service.http.request(method, path, json=body).raise_for_status()
    ping(service).raise_for_status()

    paths = _use_wheels_drafts_and_benchmarks(service)
    paths += ["/builds", "/pins", "/audit", "/projects", f"/projects/{PROJECT}/deliveries"]
    paths.append(f"/diff?before={base['id']}&after={matrix['id']}:store_p")
    for build in service.items("/builds"):
        if build["builds"]:
            # A matrix has nothing but its builds, which are listed too.
            paths.append(f"/builds/{build['id']}")
            continue
        parts = [*_OF_EACH_BUILD, *(f"/artifacts/{path}" for path in service.hashes(build))]
        parts += _OF_A_GOOD_BUILD if build["status"] == "succeeded" and not build["draft"] else ()
        paths += (f"/builds/{build['id']}{part}" for part in parts)
    return matrix, paths


def _anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main():
    kept = FOLDER / __version__
    kept.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        with serving(home) as service:
            build, paths = _use(service)
            answers = {path: answer(service, path) for path in paths}
            bundle = service.http.get(f"/builds/{build['id']}/bundle", params={"sources": True})
        with closing(sqlite3.connect(home / "cukiln.db")) as database:
            database.execute("VACUUM")
        with tarfile.open(kept / "home.tar.xz", "w:xz") as packed:
            for name in ("cukiln.db", "blobs", "trusted-keys"):
                packed.add(home / name, name, filter=_anonymous)
    (kept / "bundle.tar").write_bytes(bundle.raise_for_status().content)
    lines = ",\n".join(f"{json.dumps(path)}: {json.dumps(each)}" for path, each in answers.items())
    (kept / "answers.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
