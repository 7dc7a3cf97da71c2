"""The sandbox's root for a host toolchain: the host's /usr, with a /usr/local of our own."""

from collections.abc import Mapping
from pathlib import Path

from cukiln.conda.sealed import make_once
from cukiln.core.digest import digest_of, key_of
from cukiln.core.problems import RefusedError
from cukiln.core.sandbox import CUDA, TOOLCHAIN
from cukiln.core.sandbox_versions import Traits
from cukiln.core.toolchains.lock import Lock
from cukiln_worker.roots.fittings import with_shim_and_paths
from cukiln_worker.roots.host import this_host
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.roots.root import OWN, SYSTEM_ARCHIVERS, add_common_files, place, root_inputs
from cukiln_worker.roots.system_tools import HOSTS_LOCAL, host_tools

_LOCAL = Path("/usr/local")
_MERGED = ("bin", "include", "lib", "lib64", "share")
_TOP = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib64")))
_ETC = ("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "nvcc.profile")
_SOURCE = digest_of(Path(__file__).read_bytes())


def provide_host(
    lock: Lock, cache: Path, shim: Path | None, mapped: Mapping[str, str], traits: Traits
) -> InstalledToolchain:
    host = this_host()
    if host.identity != lock.identity:
        raise RefusedError(
            "host-toolchain-differs",
            f"The build's host toolchain (nvcc {lock.nvcc}, hash {lock.identity[:12]}) is on no "
            f"worker: this one has {host.identity[:12]}.",
            "Submit the build again, or start a worker on a machine with that toolkit.",
        )
    for path in map(Path, mapped):
        if not path.is_relative_to(_LOCAL) and any(map(path.is_relative_to, _TOP)):
            raise RefusedError(
                "bad-path-map",
                f"{path} in [paths] cannot be mapped, since its folder is the host's own.",
                "Make that link on the host, or choose a pinned toolchain.",
            )
    links = _links(host.toolkit)
    shown = [path for path in _TOP if path.exists() and not path.is_symlink()]
    shown += filter(Path.exists, (Path("/etc", name) for name in _ETC))
    tools = host_tools(traits, host.gcc)

    def fill(root: Path) -> None:
        add_common_files(root, host.gcc, links)
        for path, script in (SYSTEM_ARCHIVERS | tools.files).items():
            place(root, path).write_text(script)
            place(root, path).chmod(0o755)
        for path in (HOSTS_LOCAL, *tools.points):
            place(root, path).mkdir()
        for each in shown:
            point = place(root, str(each))
            point.mkdir(exist_ok=True) if each.is_dir() else point.touch()

    name = key_of(host.identity, root_inputs(), _SOURCE, links, list(map(str, shown)), tools)[:20]
    root = make_once(cache / "roots" / name, fill)
    binds = [(path, str(path)) for path in shown]
    binds += [(_LOCAL, HOSTS_LOCAL), (root / "usr/local", str(_LOCAL))]
    binds += [(root / source, at) for source, at in tools.binds]
    if host.toolkit.is_relative_to("/usr") and not host.toolkit.is_relative_to(_LOCAL):
        # Otherwise a distribution's /usr/bin/nvcc would bypass the wrapper.
        binds.append((root / f"{CUDA[1:]}/bin/nvcc", f"{host.toolkit}/bin/nvcc"))
    base = InstalledToolchain(lock, host.toolkit, root, tuple(binds))
    return with_shim_and_paths(base, host.gcc, shim, mapped)


def _links(toolkit: Path) -> dict[str, str]:
    links = {str(path): str(path.readlink()) for path in _TOP if path.is_symlink()}
    for entry in _LOCAL.iterdir():
        if entry.resolve() == toolkit and entry.name not in _MERGED:
            links[str(entry)] = CUDA
            continue
        for path in entry.iterdir() if entry.name in _MERGED and entry.is_dir() else [entry]:
            links[str(path)] = f"{HOSTS_LOCAL}/{path.relative_to(_LOCAL)}"
    for path in (*toolkit.iterdir(), *(toolkit / "bin").iterdir()):
        links[f"{CUDA}/{path.relative_to(toolkit)}"] = f"{TOOLCHAIN}/{path.relative_to(toolkit)}"
    if toolkit.parent == Path("/opt") and str(toolkit) != TOOLCHAIN:
        links[str(toolkit)] = CUDA
    for ours in (CUDA, f"{CUDA}/bin", f"{CUDA}/bin/nvcc", OWN, *SYSTEM_ARCHIVERS):
        links.pop(ours, None)
    return links | {"/usr/local/bin/nvcc": f"{CUDA}/bin/nvcc"}
