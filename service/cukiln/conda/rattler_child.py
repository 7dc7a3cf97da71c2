"""The only code that loads rattler. It is a program, since rattler can abort a process at exit.

Reads one JSON request from stdin, and prints one JSON answer.
"""

import asyncio
import json
import os
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import rattler
from rattler.exceptions import InvalidMatchSpecError, SolverError
from rattler.package_streaming import PackageArchive

# The sandbox's system, not the host's: a solution must not depend on who asks.
# It claims a driver of any age, as packages built for CUDA ask for one; cuda-version picks theirs.
_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0", "__cuda": "99"}


async def locate(channel: str) -> str:
    return rattler.Channel(channel).base_url


async def solve(
    channel_url: str, specs: list[str], preferred: list[str], repodata: str
) -> list[dict[str, Any]]:
    gateway = rattler.Gateway(cache_dir=Path(repodata))
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _SYSTEM.items()
    ]

    async def solution(
        wanted: list[str], locked: list[rattler.RepoDataRecord]
    ) -> list[rattler.RepoDataRecord]:
        return await rattler.solve(
            [channel_url],
            [rattler.MatchSpec(spec) for spec in wanted],
            gateway=gateway,
            platforms=["linux-64", "noarch"],
            locked_packages=locked,
            virtual_packages=system,
        )

    records = await solution(specs, await solution(preferred, []) if preferred else [])
    return [
        {
            "subdir": record.subdir,
            "file": record.file_name,
            "sha256": (record.sha256 or b"").hex(),
            "size": record.size,
        }
        for record in records
    ]


async def link(archives: dict[str, str], folder: str, prefix: str, unpacked: str) -> None:
    await rattler.install(
        [await _record(Path(archive), sha256) for archive, sha256 in archives.items()],
        folder,
        cache_dir=Path(unpacked),
        platform=rattler.Subdir("linux-64"),
        execute_link_scripts=False,
        show_progress=False,
        alternative_target_prefix=prefix,
    )


async def _record(archive: Path, sha256: str) -> rattler.RepoDataRecord:
    # Only the package's own index says whether it is noarch Python, and what it is linked after.
    package = await PackageArchive.from_path(archive)
    with tempfile.NamedTemporaryFile() as index:
        index.write(await package.read_file("info/index.json") or b"")
        index.flush()
        size = archive.stat().st_size
        record = rattler.PackageRecord.from_index_json(Path(index.name), size, sha256)
    return rattler.RepoDataRecord(record, archive.name, archive.as_uri(), archive.parent.as_uri())


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.umask(0o022)
    operations: dict[str, Any] = {"locate": locate, "solve": solve, "link": link}
    try:
        answer = {"result": asyncio.run(operations[request.pop("operation")](**request))}
    except (SolverError, InvalidMatchSpecError) as error:
        answer = {"unsolvable": str(error)}
    except Exception as error:
        answer = {"failed": str(error) or type(error).__name__}
    print(json.dumps(answer), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
