"""Opens a connection to the service: directly, or through an HTTP or SOCKS5 proxy."""

import socket
from base64 import b64encode
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import SplitResult, unquote

from cukiln.core.problems import ServiceError
from cukiln.network.proxies import SOCKS, proxy_for
from cukiln.network.trust import ssl_context

CONNECT_SECONDS = 10


class ProxyError(OSError):
    """Its text is the proxy's address and what went wrong."""


class Route:
    def __init__(self, address: SplitResult, blocksize: int) -> None:
        self._blocksize = blocksize
        self._is_secure = address.scheme == "https"
        self._host = address.hostname or ""
        self._port = address.port or (443 if self._is_secure else 80)
        self._proxy = proxy = proxy_for(address.scheme, self._host, self._port)
        if proxy and proxy.scheme == "https":
            raise ServiceError(
                "bad-setting",
                "The client cannot use a proxy whose own URL starts with https://.",
                "Most proxies take http://. Or list the service's host in no_proxy.",
            )
        self.prefix = address.path
        """What a request's target starts with."""
        self.headers: dict[str, str] = {}
        """For every request."""
        # Most proxies open a tunnel only for TLS, and take a plain request with its whole URL.
        if proxy and proxy.scheme != SOCKS and not self._is_secure:
            self.prefix = f"http://{address.netloc.rpartition('@')[2]}{address.path}"
            self.headers = _authorization(proxy)

    def connect(self) -> HTTPConnection:
        connection = (
            HTTPSConnection(
                self._host, self._port, context=ssl_context(), blocksize=self._blocksize
            )
            if self._is_secure
            else HTTPConnection(self._host, self._port, blocksize=self._blocksize)
        )
        if self._proxy:
            plain = self._through(self._proxy)
        else:
            plain = socket.create_connection((self._host, self._port), CONNECT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Left to itself, it would reconnect past the proxy.
        connection.auto_open = 0
        connection.sock = (
            ssl_context().wrap_socket(plain, server_hostname=self._host)
            if self._is_secure
            else plain
        )
        return connection

    def _through(self, proxy: SplitResult) -> socket.socket:
        connection = HTTPConnection(proxy.hostname or "", proxy.port, timeout=CONNECT_SECONDS)
        if proxy.scheme != SOCKS and self._is_secure:
            connection.set_tunnel(self._host, self._port, _authorization(proxy))
        try:
            connection.connect()
            if proxy.scheme == SOCKS:
                _ask_socks(connection.sock, proxy, self._host, self._port)
        except (OSError, HTTPException) as error:
            connection.close()
            reason = getattr(error, "strerror", None) or error
            raise ProxyError(f"{proxy.hostname}:{proxy.port}: {reason}") from error
        opened: socket.socket = connection.sock
        return opened


def _login(proxy: SplitResult) -> tuple[bytes, bytes]:
    return unquote(proxy.username or "").encode(), unquote(proxy.password or "").encode()


def _authorization(proxy: SplitResult) -> dict[str, str]:
    basic = b64encode(b":".join(_login(proxy))).decode()
    return {"Proxy-Authorization": f"Basic {basic}"} if proxy.username else {}


def _ask_socks(link: socket.socket, proxy: SplitResult, host: str, port: int) -> None:
    # Imported late, since few runs of the CLI need it.
    from socksio import SOCKSError, socks5

    protocol, methods = socks5.SOCKS5Connection(), socks5.SOCKS5AuthMethod

    def ask(request: object) -> object:
        protocol.send(request)
        link.sendall(protocol.data_to_send())
        try:
            return protocol.receive_data(link.recv(4096))
        except SOCKSError as error:
            raise OSError("it broke off, or does not speak SOCKS5") from error

    method = methods.USERNAME_PASSWORD if proxy.username else methods.NO_AUTH_REQUIRED
    is_let_in = ask(socks5.SOCKS5AuthMethodsRequest([method])) == socks5.SOCKS5AuthReply(method)
    if is_let_in and proxy.username:
        answer = ask(socks5.SOCKS5UsernamePasswordRequest(*_login(proxy)))
        is_let_in = answer == socks5.SOCKS5UsernamePasswordReply(success=True)
    if not is_let_in:
        raise OSError("it refused the user name and password")
    reply = ask(
        socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port))
    )
    assert isinstance(reply, socks5.SOCKS5Reply)
    if reply.reply_code != socks5.SOCKS5ReplyCode.SUCCEEDED:
        raise OSError(reply.reply_code.name.lower().replace("_", " "))
