"""The public client. The names below are stable; the modules behind them are not.

with connect() as client:
    source = upload(client, "kernels")
    build = client.wait(client.submit(source=source.reference, archs=["80"]).id)
    download(client, build.id, "out")
"""

from cukiln.client.calls import Client
from cukiln.client.discovery import connect
from cukiln.client.document import Document
from cukiln.client.models import (
    Activity,
    Artifact,
    Build,
    Compiles,
    LeftOut,
    NewToken,
    PackageIndex,
    Problem,
    PublishedWheel,
    Recipe,
    ResolvedRequest,
    Source,
    Step,
    Tests,
    Token,
    Toolchain,
    ToolchainName,
    ToolCount,
    Wheel,
    Worker,
)
from cukiln.client.output import download
from cukiln.client.sources.upload import Uploaded, upload
from cukiln.client.transport import UnreachableError
from cukiln.core.problems import (
    ConflictError,
    CukilnError,
    ForbiddenError,
    NotFoundError,
    RefusedError,
    ServiceError,
    TooLargeError,
    TooManyError,
    UnauthorizedError,
)

__all__ = [
    "Activity",
    "Artifact",
    "Build",
    "Client",
    "Compiles",
    "ConflictError",
    "CukilnError",
    "Document",
    "ForbiddenError",
    "LeftOut",
    "NewToken",
    "NotFoundError",
    "PackageIndex",
    "Problem",
    "PublishedWheel",
    "Recipe",
    "RefusedError",
    "ResolvedRequest",
    "ServiceError",
    "Source",
    "Step",
    "Tests",
    "Token",
    "TooLargeError",
    "TooManyError",
    "ToolCount",
    "Toolchain",
    "ToolchainName",
    "UnauthorizedError",
    "UnreachableError",
    "Uploaded",
    "Wheel",
    "Worker",
    "connect",
    "download",
    "upload",
]
