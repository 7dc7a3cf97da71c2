"""The API's socket. It is bound before anything else starts, so that a taken port fails fast."""

import socket

from cukiln.core.problems import ServiceError

_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int) -> socket.socket:
    try:
        # asyncio turns Nagle's delay off only for sockets that name IPPROTO_TCP, as these do.
        family, kind, protocol, _, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        raise ServiceError(
            "cannot-listen",
            f"The service cannot listen on {host}, port {port}: {error.strerror}.",
            "Choose another --port or --host; --port 0 takes any free port.",
        ) from error
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = _REACHED_AT.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
