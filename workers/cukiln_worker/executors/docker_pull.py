"""Finds the image that a user named, in the engine or else in its registry."""

from typing import Any

from docker import APIClient
from docker.errors import APIError, ImageNotFound
from docker.utils import parse_repository_tag

from cukiln.core.problems import RefusedError
from cukiln.core.toolchains.choice import IMAGE_PREFIX
from cukiln.core.toolchains.lock import Lock


def identify_image(api: APIClient, lock: Lock, allowed: str = "") -> Lock:
    """An image that the engine has is not pulled again, even if its tag has moved."""
    reference = lock.name.removeprefix(IMAGE_PREFIX)
    repository, _ = parse_repository_tag(reference.partition("@")[0])
    image = _inspect(api, reference)
    if image is None:
        prefixes = tuple(f"{each.strip(' /')}/" for each in allowed.split(","))
        if not f"{repository}/".startswith(prefixes):
            raise RefusedError(
                "image-not-allowed",
                f"The worker's Docker has no image {reference}, and may not pull it.",
                "Get it there with `docker pull` or `docker build`, or add its name to "
                "CUKILN_IMAGE_ALLOW on the worker.",
            )
        image = _pull(api, reference)
    if (image["Os"], image["Architecture"]) != ("linux", "amd64"):
        cause = f"{reference} is an image for {image['Os']}/{image['Architecture']}."
        raise RefusedError("unfit-image", cause, "Name one for linux/amd64.")
    origins = sorted(image.get("RepoDigests") or [""], key=lambda at: not at.startswith(repository))
    return Lock(name=lock.name, kind="image", identity=image["Id"], origin=origins[0])


def pinned_image(api: APIClient, lock: Lock) -> str:
    """The id of the very image that was recorded, whatever its tag has come to mean."""
    if _inspect(api, lock.identity):
        return lock.identity
    if not lock.origin:
        raise RefusedError(
            "image-missing",
            f"The worker lacks {lock.name} ({lock.identity[:19]}), and no registry has it.",
            "Copy it there with `docker save` and `docker load`, or push it and build again.",
        )
    return str(_pull(api, lock.origin)["Id"])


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
        "Correct the name, or get it there with `docker pull`, `docker load` or `docker build`.",
    )
