"""What turns somebody's image into the canonical sandbox: a few files, and a script to run in it.

Our programs are compiled by the image's own gcc, so that they fit its C library.
"""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from cukiln.conda.sealed import make_once
from cukiln.core import sandbox
from cukiln.core.digest import key_of
from cukiln.core.sandbox import CUDA, TOOLCHAIN
from cukiln.core.sandbox_versions import Traits
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.roots import root as layout
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.root import LOCAL_NVCC, NVCC_PROGRAM, OWN, REAL_NVCC
from cukiln_worker.roots.system_tools import image_tools

_WORK = f"{OWN}/making"
_START = f"""\
set -e
export PATH={sandbox.ENVIRONMENT["PATH"]}:$PATH
cd {_WORK}
become_nvcc() {{
    for name in {REAL_NVCC} {CUDA}/bin/nvcc; do cp --remove-destination "$1" $name; done
}}
"""
_PREPARE = f"""\
for program in bash gcc g++ nvcc; do
    command -v $program >/dev/null || {{ echo "it has no $program."; exit 1; }}
done
here=$(nvcc --dryrun -cubin -x cu /dev/null 2>&1 | sed -n 's/^#$ _HERE_=//p' | head -n 1)
toolkit=$(cd "${{here:?nvcc did not say where its toolkit is.}}/.." && pwd -P)
mkdir -p /opt {OWN}/bin {layout.DRIVER} {sandbox.SOURCES} {sandbox.OUTPUTS}
[ {TOOLCHAIN} -ef "$toolkit" ] || ln -sT "$toolkit" {TOOLCHAIN}
[ -e {CUDA}/bin/nvcc ] || ln -sfT "$toolkit" {CUDA}
ln -sfT {TOOLCHAIN}/lib {OWN}/lib
cp --remove-destination {REAL_NVCC} {NVCC_PROGRAM}
chmod 755 {" ".join(layout.SYSTEM_ARCHIVERS)}
"""


def provide_image_root(
    lock: Lock, cache: Path, shim: Path | None, links: Mapping[str, str], traits: Traits
) -> InstalledToolchain:
    own = ("/etc/passwd", "/etc/group", *layout.WATCHING.values())
    files = _programs("*.[ch]") | {path: layout.FILES[path] for path in own}
    lines = [_PREPARE, *(_gcc(words, path) for path, words in layout.COMPILED.items())]
    lines.append(f"become_nvcc {LOCAL_NVCC}")
    tools = image_tools(traits)
    lines += tools.commands
    base = _layer(lock, cache, None, files | layout.SYSTEM_ARCHIVERS | tools.files, lines)
    if not shim and not links:
        return base
    lines = []
    if shim:
        static, dynamic = _gcc(["-static", "shim.c"], "shim"), _gcc(["shim.c"], "shim")
        lines += [f"{static} 2>/dev/null || {dynamic}", "become_nvcc shim"]
    for path, target in links.items():
        lines.append(shlex.join(["mkdir", "-p", str(Path(path).parent)]))
        # An image may have the very folder that a project insists on.
        link, to = shlex.quote(path), shlex.quote(target)
        lines.append(f"[ {link} -ef {to} ] || ln -sfT {to} {link}")
    sources = _programs("*.h") | {f"{_WORK}/shim.c": shim.read_text()} if shim else {}
    return _layer(lock, cache, base, sources, lines)


def _programs(pattern: str) -> dict[str, str]:
    return {f"{_WORK}/{file.name}": file.read_text() for file in layout.PROGRAMS.glob(pattern)}


def _gcc(arguments: Sequence[str], output: str) -> str:
    return shlex.join(["gcc", "-std=gnu11", *layout.C_OPTIONS, *arguments, "-o", output])


def _layer(
    lock: Lock,
    cache: Path,
    base: InstalledToolchain | None,
    files: Mapping[str, str],
    lines: Sequence[str],
) -> InstalledToolchain:
    script = f"{_WORK}/script"
    texts = {**files, script: "\n".join([_START, *lines, f"rm -r {_WORK}\n"])}

    def fill(root: Path) -> None:
        for path, text in texts.items():
            layout.place(root, path).write_text(text)

    name = key_of(base.root.name if base else lock.identity, texts)[:20]
    root = make_once(cache / "roots" / name, fill)
    return InstalledToolchain(lock, root, root, (), base, tuple(texts), ("/bin/sh", script))
