"""The public client. The names below are stable; the modules behind them are not.

with connect() as client:
    source = upload(client, "kernels")
    build = client.wait(client.submit(source=source.reference, archs=["80"]).id)
    download(client, build.id, "out")
"""

from cukiln.client.bisection.search import Bisection, bisect
from cukiln.client.calls import Client
from cukiln.client.discovery import connect
from cukiln.client.document import Document
from cukiln.client.models import (
    Activity,
    Artifact,
    Benchmarks,
    Build,
    Compiles,
    LeftOut,
    NewToken,
    PackageIndex,
    PastTiming,
    Problem,
    PublishedWheel,
    Recipe,
    ResolvedRequest,
    Source,
    Step,
    Tests,
    Time,
    Timing,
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
    "Benchmarks",
    "Bisection",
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
    "PastTiming",
    "Problem",
    "PublishedWheel",
    "Recipe",
    "RefusedError",
    "ResolvedRequest",
    "ServiceError",
    "Source",
    "Step",
    "Tests",
    "Time",
    "Timing",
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
    "bisect",
    "connect",
    "download",
    "upload",
]
