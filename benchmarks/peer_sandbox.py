"""Times a peer's script with the toolchain and the paths that cukiln's actions have."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.local_service import timed
from cukiln.conda.tools import find_tool
from cukiln.core import sandbox
from cukiln.settings import Settings
from cukiln_worker.roots.installed import InstalledToolchain

PEERS = "/tmp/tools"
_START_SCCACHE = f"export LD_LIBRARY_PATH=/opt/toolchain/lib; {PEERS}/bin/sccache --start-server; "
_CACHES = {"CCACHE_DIR": "/out/ccache", "SCCACHE_DIR": "/out/sccache"}


@dataclass(frozen=True)
class PeerSandbox:
    toolchain: InstalledToolchain
    tree: Path
    out: Path
    launcher: Path | None

    def timed(self, script: str, env: Mapping[str, str] = {}, afterwards: str = ":") -> float:
        toolchain, launcher = self.toolchain, self.launcher
        read_only = [(toolchain.root, "/"), (toolchain.prefix, sandbox.TOOLCHAIN), *toolchain.binds]
        command = [str(find_tool("bwrap", Settings())), "--unshare-all", "--as-pid-1"]
        command += ["--die-with-parent", "--chdir", "/src"]
        command += [word for path, at in read_only for word in ("--ro-bind", str(path), at)]
        command += ["--bind", str(self.tree), "/src", "--bind", str(self.out), "/out"]
        command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        command += ["--ro-bind", str(launcher.parent.parent), PEERS] if launcher else []
        # sccache's server is up before the clock starts, as cukiln's service is.
        start = _START_SCCACHE if launcher and launcher.name == "sccache" else ""
        clocked = f"a=$EPOCHREALTIME; {script}; echo $a $EPOCHREALTIME >/out/clock"
        command += ["/bin/bash", "-c", f"set -e; {start}{clocked}; {afterwards}"]
        timed(command, self.tree, {**sandbox.ENVIRONMENT, **_CACHES, **env})
        began, ended = map(float, (self.out / "clock").read_text().split())
        return ended - began
