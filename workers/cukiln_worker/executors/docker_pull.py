"""Finds the image that a user named, in the engine or else in its registry.

An image's id is no use between engines: the classic store takes the digest of the image's
configuration for it, and containerd's that of its manifest. So a lock names the contents.
"""

import json
import tarfile
import tempfile
from pathlib import PurePosixPath
from typing import Any

from docker import APIClient
from docker.errors import APIError, ImageNotFound
from docker.utils import parse_repository_tag

from cukiln.core.digest import key_of
from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.choice import IMAGE_PREFIX
from cukiln.core.toolchains.lock import Lock

_CONTENTS = "contents:"


def identify_image(api: APIClient, lock: Lock, allowed: str = "") -> Lock:
    """An image that the engine has is not pulled again, even if its tag has moved."""
    reference = lock.name.removeprefix(IMAGE_PREFIX)
    repository, _ = parse_repository_tag(reference.partition("@")[0])
    image = _inspect(api, reference) or _with_contents(api, lock.identity)
    if image is None:
        prefixes = tuple(f"{each.strip(' /')}/" for each in allowed.split(","))
        if not f"{repository}/".startswith(prefixes):
            raise RefusedError(
                "image-not-allowed",
                f"The worker's Docker has no image {reference}, and may not pull it.",
                "Run `docker pull` or `docker build` on the worker, or add the image's name to "
                "CUKILN_IMAGE_ALLOW there.",
            )
        image = _pull(api, reference)
    if (image["Os"], image["Architecture"]) != ("linux", "amd64"):
        cause = f"{reference} is an image for {image['Os']}/{image['Architecture']}."
        raise RefusedError("unfit-image", cause, "Choose an image for linux/amd64.")
    origins = sorted(image.get("RepoDigests") or [""], key=lambda at: not at.startswith(repository))
    return Lock(name=lock.name, kind="image", identity=_contents(image), origin=origins[0])


def pinned_image(api: APIClient, lock: Lock) -> str:
    """This engine's id of the very image that was recorded, whatever its tag has come to mean."""
    is_by_id = not lock.identity.startswith(_CONTENTS)
    image = _inspect(api, lock.identity) if is_by_id else _with_contents(api, lock.identity)
    image = image or (lock.origin and _inspect(api, lock.origin))
    if image := image or (is_by_id and _with_classic_id(api, lock)):
        return str(image["Id"])
    if not lock.origin:
        same_store = " Use the same kind of image store, classic or containerd, as the build."
        store = same_store if is_by_id else ""
        raise RefusedError(
            "image-missing",
            f"The worker lacks {lock.name} ({lock.identity[:19]}), and no registry has it.",
            f"Copy it with `docker save` and `docker load`, or push it and build again.{store}",
        )
    return str(_pull(api, lock.origin)["Id"])


def _contents(image: Any) -> str:
    """Its unpacked layers, and the parts of its configuration that reach a sandbox."""
    config = image.get("Config") or {}
    parts = (image["RootFS"].get("Layers"), config.get("Env"), sorted(config.get("Volumes") or ()))
    return _CONTENTS + key_of(*(part or [] for part in parts))


def _with_contents(api: APIClient, identity: str) -> Any:
    if not identity.startswith(_CONTENTS):
        return None
    # With `all`, since an image that has lost its tag is hidden once another is built on it.
    images = (_inspect(api, each) for each in api.images(quiet=True, all=True))
    return next((image for image in images if image and _contents(image) == identity), None)


def _with_classic_id(api: APIClient, lock: Lock) -> Any:
    """Release 0.1.0 recorded ids. containerd's store shows a classic one only in a saved image."""
    image = _inspect(api, lock.name.removeprefix(IMAGE_PREFIX))
    if image is None:
        return None
    with tempfile.TemporaryFile() as saved:
        saved.writelines(api.get_image(image["Id"]))
        saved.seek(0)
        with tarfile.open(fileobj=saved) as archive:
            manifest = archive.extractfile("manifest.json")
            configs = [each["Config"] for each in json.load(manifest)] if manifest else []
    ids = {f"sha256:{PurePosixPath(config).stem}" for config in configs}
    return image if lock.identity in ids else None


def _inspect(api: APIClient, reference: str) -> Any:
    try:
        return api.inspect_image(reference)  # type: ignore[no-untyped-call]
    except ImageNotFound:
        return None
    except APIError as error:
        if not error.is_client_error():
            raise
        raise _unavailable(reference, error.explanation) from error


def _pull(api: APIClient, reference: str) -> Any:
    repository, tag = parse_repository_tag(reference)
    try:
        # A failure half-way comes in the body.
        for event in api.pull(repository, tag or "latest", stream=True, decode=True):
            if "error" in event:
                raise _unavailable(reference, event["error"])
    except APIError as error:
        raise _unavailable(reference, error.explanation) from error
    return _inspect(api, reference)


def _unavailable(reference: str, reason: object) -> RefusedError:
    return RefusedError(
        "image-missing",
        f"The worker's Docker neither has nor can pull {reference}: {reason}.",
        "Correct the name, or run `docker pull`, `docker load` or `docker build` on the worker.",
    )
