"""The only code that loads rattler. It is a program, since rattler can abort a process at exit.

Reads one JSON request from stdin, and prints one JSON answer.
"""

import asyncio
import json
import os
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Any

import rattler
from rattler.exceptions import InvalidMatchSpecError, SolverError
from rattler.package_streaming import download_and_extract

from cukiln.conda.sealed import make_once

# The sandbox's system, not the host's: a solution must not depend on who asks.
# __cuda is 99 so that no package is ruled out by its driver; the cuda-version package limits them.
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
    """rattler locks its whole cache for an install, so each install gets a cache of its own.

    That one only links to the unpacked packages, which all share, each under its own lock.
    """
    loop = asyncio.get_running_loop()

    def unpack(archive: Path, draft: Path) -> None:
        # `extract` would hold Python's global lock, and so unpack one package at a time.
        extracting = download_and_extract(rattler.Client(), archive.as_uri(), draft)
        asyncio.run_coroutine_threadsafe(extracting, loop).result()

    async def prepare(archive: Path, sha256: str) -> rattler.RepoDataRecord:
        files = await asyncio.to_thread(make_once, Path(unpacked, sha256), partial(unpack, archive))
        # Only the package's own index says whether it is noarch Python, and what it needs first.
        # Given the hash, which we have checked, rattler would distrust the link and unpack again.
        record = rattler.PackageRecord.from_index_json(files / "info/index.json")
        entry = f"{record.name.normalized}-{record.version}-{record.build}"
        (cache / entry.replace("/", "_")).symlink_to(files)
        url, channel = archive.as_uri(), archive.parent.as_uri()
        return rattler.RepoDataRecord(record, archive.name, url, channel)

    with tempfile.TemporaryDirectory(dir=folder) as own:
        cache = Path(own)
        await rattler.install(
            await asyncio.gather(*map(prepare, map(Path, archives), archives.values())),
            folder,
            cache_dir=cache,
            platform=rattler.Subdir("linux-64"),
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=prefix,
        )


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
