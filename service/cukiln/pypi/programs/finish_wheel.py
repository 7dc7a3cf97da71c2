"""`finish_wheel.py WHEEL FOLDER LOCAL NVCC`: makes a backend's wheel fit to publish.

torch's and CUDA's libraries stay out: the wheel requires their packages and finds them there.
auditwheel puts any other library in, and decides the tag. LOCAL is added to the version.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from nvidia_wheels import DRIVER, Provider, provider_of

_PLATFORMS = (("--plat", "manylinux_2_28_x86_64", "--only-plat"), ())
"""With none named, auditwheel takes the oldest that fits, as for a host's or an image's build."""
_OF_TORCH = re.compile(r"lib(torch|c10|caffe2)\w*\.so")
_STUBS = Path("/usr/local/cuda/lib64/stubs")
_TOOLCHAINS_LIBRARIES = "/opt/toolchain/lib"
_X86_64 = b"\x3e\x00"


def main(wheel: str, folder: str, local: str, nvcc: str) -> None:
    work, out = Path(tempfile.mkdtemp()), Path(folder)
    _run(sys.executable, "-m", "wheel", "unpack", "--dest", work / "unpacked", wheel)
    [root] = (work / "unpacked").iterdir()
    left_out = _leave_out_libraries(root, int(nvcc.partition(".")[0]))
    _edit_metadata(root, local, _requirements(left_out))
    (work / "packed").mkdir()
    _run(sys.executable, "-m", "wheel", "pack", "--dest-dir", work / "packed", root)
    [packed] = (work / "packed").iterdir()
    (out / "wheel").mkdir(parents=True)
    if packed.name.endswith("-any.whl") or not _repair(packed, out / "wheel", sorted(left_out)):
        shutil.copy(packed, out / "wheel")
    for name in filter(DRIVER.fullmatch, left_out):
        if (stub := _STUBS / name.removesuffix(".1")).exists():
            (out / "driver").mkdir(exist_ok=True)
            shutil.copy(stub, out / "driver" / name)


def _leave_out_libraries(root: Path, cuda_major: int) -> dict[str, Provider | None]:
    """Sets each library's run path. Returns the libraries that stay out; the driver's have None."""
    files = sorted(path for path in root.rglob("*") if path.is_file())
    own, torchs = {path.name for path in files}, _torchs_libraries()
    left_out: dict[str, Provider | None] = {}
    for file in filter(_is_host_code, files):
        providers = {}
        for name in _patchelf("--print-needed", file).split():
            provider = provider_of(name, cuda_major)
            if provider is None and name in torchs:
                provider = Provider("torch", "torch/lib")
            if name not in own and (provider or DRIVER.fullmatch(name)):
                providers[name] = provider
        left_out |= providers
        _set_run_path(root, file, [each.folder for each in providers.values() if each])
    return left_out


def _set_run_path(root: Path, file: Path, folders: list[str]) -> None:
    home = re.sub(r"^[^/]+\.data/(plat|pure)lib(/|$)", "", str(file.parent.relative_to(root)))
    before = list(filter(None, _patchelf("--print-rpath", file).strip().split(":")))
    kept = [entry for entry in before if entry.startswith(("$ORIGIN", "${ORIGIN}"))]
    added = (f"$ORIGIN/{os.path.relpath(f'/{folder}', f'/{home}')}" for folder in folders)
    after = list(dict.fromkeys([*kept, *added]))
    if after != before:
        file.chmod(file.stat().st_mode | 0o200)
        _run("patchelf", "--remove-rpath", file)
        if after:
            _run("patchelf", "--force-rpath", "--set-rpath", ":".join(after), file)


def _requirements(left_out: dict[str, Provider | None]) -> list[str]:
    installed = {_normal(each.metadata["Name"]) for each in metadata.distributions()}
    providers = set(filter(None, left_out.values()))
    requirements = set()
    if any(each.package == "torch" for each in providers):
        # Its C++ interface changes with each minor version.
        major, minor = metadata.version("torch").split(".")[:2]
        is_bound = any(map(_OF_TORCH.fullmatch, left_out))
        requirements.add(f"torch=={major}.{minor}.*" if is_bound else "torch")
        # torch requires these itself, in the versions that it needs.
        providers = {each for each in providers if each.package not in installed}
    return sorted(requirements | {each.package + each.specifier for each in providers})


def _edit_metadata(root: Path, local: str, requirements: list[str]) -> None:
    [info] = root.glob("*.dist-info")
    head, _, body = (info / "METADATA").read_bytes().replace(b"\r\n", b"\n").partition(b"\n\n")
    lines = head.rstrip(b"\n").split(b"\n")
    at = next(number for number, line in enumerate(lines) if line.startswith(b"Version:"))
    old = lines[at].partition(b":")[2].strip().decode()
    version = f"{old}{'.' if '+' in old else '+'}{local}"
    added = [f"Requires-Dist: {requirement}".encode() for requirement in requirements]
    lines[at : at + 1] = [f"Version: {version}".encode(), *(a for a in added if a not in lines)]
    (info / "METADATA").write_bytes(b"\n".join(lines) + b"\n\n" + body)
    name = info.name.removesuffix(".dist-info").rpartition("-")[0]
    for each in (info, info.with_suffix(".data")):
        if each.exists():
            each.rename(root / f"{name}-{version}{each.suffix}")


def _repair(packed: Path, folder: Path, left_out: list[str]) -> bool:
    excluded = [word for name in left_out for word in ("--exclude", name)]
    environment = os.environ | {"AUDITWHEEL_LD_LIBRARY_PATH": _TOOLCHAINS_LIBRARIES}
    repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", str(folder), *excluded]
    return any(
        subprocess.run([*repair, *platform, packed], env=environment).returncode == 0
        for platform in _PLATFORMS
    )


def _torchs_libraries() -> set[str]:
    try:
        folder = Path(str(metadata.distribution("torch").locate_file("torch/lib")))
    except metadata.PackageNotFoundError:
        return set()
    return {path.name for path in folder.glob("*.so*")}


def _is_host_code(file: Path) -> bool:
    with file.open("rb") as opened:
        start = opened.read(20)
    return start.startswith(b"\x7fELF") and start[18:] == _X86_64


def _patchelf(question: str, file: Path) -> str:
    """Nothing for an object or a static program."""
    return subprocess.run(["patchelf", question, file], capture_output=True, text=True).stdout


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _run(*argv: str | Path) -> None:
    if status := subprocess.run(argv).returncode:
        sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
