"""Makes an image from another by adding a few files, and perhaps running one command."""

import io
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from docker import APIClient

from cukiln.core import sandbox
from cukiln.core.limits import GIB
from cukiln.core.problems import RefusedError

_SECONDS = 600
_CONFIGURATION = {
    "Entrypoint": [""],
    "Healthcheck": {"Test": ["NONE"]},
    # NVIDIA's images ask for every GPU, which an engine with NVIDIA's runtime would grant.
    "Env": ["NVIDIA_VISIBLE_DEVICES=void"],
}


def add_layer(
    api: APIClient, base: str, image: str, files: Mapping[str, Path], argv: Sequence[str] = ()
) -> None:
    """`files` are the host's files and links, by their paths in the image."""
    host_config = api.create_host_config(
        network_mode="none",
        cap_drop=["ALL"],
        cap_add=["DAC_OVERRIDE", "FOWNER"],
        security_opt=["no-new-privileges"],
        mem_limit=2 * GIB,
        pids_limit=256,
    )
    container = api.create_container(
        base,
        list(argv or ["true"]),
        entrypoint=[""],
        user="0:0",
        host_config=host_config,
        use_config_proxy=False,
    )["Id"]
    try:
        api.put_archive(container, "/", _archive(files))
        if argv:
            api.start(container)
            if api.wait(container, timeout=_SECONDS)["StatusCode"]:
                said = api.logs(container, tail=10).decode(errors="replace").strip()
                raise RefusedError(
                    "unfit-image",
                    f"The image cannot be used as a sandbox: {said[-2000:]}",
                    "Name an image with nvcc, gcc, g++ and bash, such as a CUDA `devel` one.",
                )
        repository, tag = image.split(":")
        api.commit(container, repository, tag, conf=_CONFIGURATION)
    finally:
        api.remove_container(container, v=True, force=True)


def _archive(files: Mapping[str, Path]) -> bytes:
    """With no entries for folders, which would replace links such as /bin."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, source in files.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.uid = member.gid = sandbox.UID
            member.mtime, member.mode = sandbox.EPOCH, source.lstat().st_mode & 0o777
            content = b""
            if source.is_symlink():
                member.type, member.linkname = tarfile.SYMTYPE, str(source.readlink())
            else:
                content = source.read_bytes()
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
