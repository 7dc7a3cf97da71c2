"""`python -m cukiln_worker.toolchains.export NAME TAG FILE`: `cukiln toolchain export`."""

import sys
from contextlib import closing
from pathlib import Path

import docker
from docker.utils import parse_repository_tag

from cukiln.core import sandbox
from cukiln.core.problems import CukilnError
from cukiln_worker.executors.docker_executor import engine_errors
from cukiln_worker.executors.docker_image import provide_image
from cukiln_worker.roots.installed import InstalledToolchain
from cukiln_worker.toolchains.install import install

_CONFIGURATION = {
    "Env": [f"{name}={value}" for name, value in sandbox.ENVIRONMENT.items()],
    "User": f"{sandbox.UID}:{sandbox.UID}",
    "WorkingDir": sandbox.SOURCES,
}


def export(toolchain: InstalledToolchain, name: str, file: Path | None) -> None:
    """The executor's own image, with the sandbox's user, folder and environment as defaults."""
    with engine_errors(f"write {name}"), closing(docker.from_env(timeout=1800)) as client:
        api = client.api
        base = provide_image(api, toolchain, lambda text: print(text, file=sys.stderr))
        container = api.create_container(base, ["bash"], use_config_proxy=False)["Id"]
        try:
            api.commit(container, *parse_repository_tag(name), conf=_CONFIGURATION)
        finally:
            api.remove_container(container)
        if file:
            with file.open("wb") as archive:
                archive.writelines(api.get_image(name))


def main(name: str, tag: str, file: str) -> int:
    try:
        toolchain = install(name)
        tag = tag or f"cukiln:{toolchain.lock.name}"
        export(toolchain, tag, Path(file) if file else None)
    except CukilnError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    print(tag)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
