"""Where in an output folder each artifact of a build, or of a matrix, belongs."""

import posixpath
from collections.abc import Callable
from dataclasses import replace

from cukiln.client.calls import Client
from cukiln.client.models import Artifact, Build
from cukiln.core.wheels.names import is_wheel


def placed_artifacts(
    client: Client, build: str | Build, notify: Callable[[str], None] = lambda message: None
) -> dict[Artifact, str]:
    """Each with its path in the folder, and the id of the build that has it.

    A wheel lies at the top. All else of a matrix lies below its build's label.
    """
    if isinstance(build, str):
        listed = dict.fromkeys(client.artifacts(build), build)
        # Only a matrix, which has none, and a wheel's build need another request.
        if listed and not any(is_wheel(artifact.path) for artifact in listed):
            return listed
        build = client.build(build)
    placed: dict[str, tuple[Artifact, str]] = {}
    for each in build.builds or (build,):
        for artifact in client.artifacts(each.id):
            variant, name = posixpath.split(artifact.path)
            if each.wheel and is_wheel(name) and variant in each.variants:
                path = name
            else:
                path = artifact.path if each is build else f"{each.label}/{artifact.path}"
            first, _ = placed.setdefault(path, (replace(artifact, path=path), each.id))
            if first.sha256 != artifact.sha256:
                notify(f"Several builds of the matrix made {path}. The first one is kept.")
    return dict(placed.values())
