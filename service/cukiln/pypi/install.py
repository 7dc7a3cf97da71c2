"""Installs a Python environment into a folder that the sandbox shows at `sandbox.PYTHON`.

Each wheel is unpacked once, and an environment is made of hard links: torch alone is gigabytes.
"""

import os
import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.sources import WheelFile

from cukiln.conda.download import Progress, archive_path
from cukiln.conda.install import install_lock
from cukiln.conda.sealed import make_once
from cukiln.core.digest import digest_of, key_of
from cukiln.core.problems import RefusedError
from cukiln.core.sandbox import PYTHON, PYTHON_PROGRAMS, PYTHON_SITE, TORCHS_CUDA
from cukiln.core.toolchains.lock import Lock, PinnedWheel, PythonEnvironment
from cukiln.pypi.download import download_wheels
from cukiln.settings import Settings

_SITE = Path(PYTHON_SITE).name
_PROGRAMS = sorted(Path(__file__).with_name("programs").glob("[a-z]*.*"))
_CODE = [digest_of(file.read_bytes()) for file in (Path(__file__), *_PROGRAMS)]
_OF_THE_COMPILER = re.compile(r"nvidia-(cuda-(runtime|cccl|crt|nvcc|culibos)|nvvm|libnvptx)")
"""The toolchain's own copies of these must be the only ones that a compile finds."""
_UNPACKERS = 4


def environment_folder(environment: PythonEnvironment, root: Path) -> Path:
    """It exists only when whole."""
    return root / "pythons" / key_of(digest_of(environment.encode()), _CODE)[:20]


def install_environment(
    environment: PythonEnvironment, settings: Settings, root: Path, progress: Progress
) -> Path:
    def fill(draft: Path) -> None:
        interpreter = install_lock(
            Lock(name="python", packages=environment.packages),
            settings.cache,
            mirror=settings.conda_mirror,
            target_prefix=PYTHON,
            progress=progress,
        )
        download_wheels(environment.wheels, environment.version, settings, progress)
        _merge(interpreter, draft)
        _adapt_interpreter(draft, environment.version)
        with ThreadPoolExecutor(_UNPACKERS) as pool:
            unpacked = pool.map(
                lambda each: _unpacked(each, settings.cache, root), environment.wheels
            )
            for wheel, folder in zip(environment.wheels, unpacked, strict=True):
                _merge(folder, draft)
                if wheel.name.startswith("nvidia-") and not _OF_THE_COMPILER.match(wheel.name):
                    _offer_to_compilers(folder, draft)
        _add_programs(draft)

    return make_once(environment_folder(environment, root), fill)


def _unpacked(wheel: PinnedWheel, cache: Path, root: Path) -> Path:
    def fill(draft: Path) -> None:
        scheme = {"purelib": _SITE, "platlib": _SITE, "scripts": "bin", "data": "."}
        scheme["headers"] = f"include/{wheel.name}"
        places = {kind: str(draft / folder) for kind, folder in scheme.items()}
        destination = SchemeDictionaryDestination(
            places, f"{PYTHON}/bin/python3", "posix", overwrite_existing=True
        )
        try:
            with WheelFile.open(archive_path(wheel, cache)) as source:
                installer.install(source, destination, {"INSTALLER": b"cukiln\n"})
        except (InstallerError, ValueError, KeyError, zipfile.BadZipFile) as error:
            cause = f"{wheel.file} cannot be installed: {error}."
            raise RefusedError("bad-wheel", cause, "Require another version of it.") from error

    return make_once(root / "wheels" / wheel.sha256[:20], fill)


def _merge(source: Path, target: Path) -> None:
    def link(old: str, new: str) -> None:
        # Never written to, since it may be a link to another package's file.
        Path(new).unlink(missing_ok=True)
        try:
            os.link(old, new)
        except OSError:
            shutil.copy2(old, new)

    shutil.copytree(source, target, symlinks=True, copy_function=link, dirs_exist_ok=True)


def _adapt_interpreter(draft: Path, version: str) -> None:
    site = draft / f"lib/python{version}/site-packages"
    site.rename(draft / _SITE)
    site.symlink_to(f"../../{_SITE}")
    # Its flags point the compiler here, past the toolchain's linker and its older C++ runtime.
    for folder in ("compiler_compat", "share/python_compiler_compat"):
        shutil.rmtree(draft / folder, ignore_errors=True)
    for name in ("libstdc++.so", "libgcc_s.so"):
        (draft / "lib" / name).unlink(missing_ok=True)


def _offer_to_compilers(unpacked: Path, draft: Path) -> None:
    """torch's headers include cuBLAS's and others', which must be of the versions that it loads."""
    cuda = draft / Path(TORCHS_CUDA).relative_to(PYTHON)
    headers = (
        path for path in unpacked.glob(f"{_SITE}/nvidia/*/include/*") if path.suffix != ".py"
    )
    libraries = unpacked.glob(f"{_SITE}/nvidia/*/lib/*.so.*")
    places = {f"include/{path.name}": path for path in headers}
    places |= {f"lib/{path.name.partition('.so')[0]}.so": path for path in sorted(libraries)}
    for place, path in places.items():
        if not (link := cuda / place).is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(f"../../{path.relative_to(unpacked)}")


def _add_programs(draft: Path) -> None:
    folder = draft / Path(PYTHON_PROGRAMS).relative_to(PYTHON)
    folder.mkdir()
    for program in _PROGRAMS:
        shutil.copyfile(program, folder / program.name)
    (folder / "startup.py").rename(draft / _SITE / "_cukiln_startup.py")
    (draft / _SITE / "zz-cukiln.pth").write_text("import _cukiln_startup\n")
