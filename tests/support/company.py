"""A company's network on loopback: a proxy, and a certificate authority of its own."""

import base64
import os
import socket
import ssl
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import trustme
from support.cable import HOST, relay

OUTSIDE = "outside.invalid"
"""A name that only the proxy knows."""
PASSWORD = "p@ss"
_LOGIN = b"Basic " + base64.b64encode(f"me:{PASSWORD}".encode())


def without_network_settings():
    """The environment of a machine with no proxy, and no word about certificates."""
    words = ("_PROXY", "SSL_", "CA_BUNDLE", "_CERT", "CUKILN_")
    return {k: v for k, v in os.environ.items() if not any(word in k.upper() for word in words)}


class Authority:
    def __init__(self, folder):
        authority, self.file = trustme.CA(), folder / "authority.pem"
        authority.cert_pem.write_to_path(self.file)
        issued, self.server_file = authority.issue_cert(HOST, OUTSIDE), folder / "server.pem"
        issued.private_key_and_cert_chain_pem.write_to_path(self.server_file)
        self.server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        issued.configure_cert(self.server_context)


class Proxy(ThreadingTCPServer):
    """HTTP and SOCKS5 on one port, with a password. It leads only from OUTSIDE to loopback."""

    daemon_threads = True

    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.ports = []
        """Those that it has connected to."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, scheme="http", password="p%40ss"):
        return f"{scheme}://me:{password}@{HOST}:{self.server_address[1]}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        if self.request.recv(1, socket.MSG_PEEK) == b"\5":
            self._socks()
        else:
            self._http()

    def _http(self):
        lines = list(iter(lambda: self.rfile.readline().rstrip(), b""))
        method, target, version = lines[0].decode().split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if not any(line.endswith(_LOGIN) for line in lines):
            self.wfile.write(b"HTTP/1.1 407 Log in\r\nProxy-Authenticate: Basic\r\n")
            self.wfile.write(b"Connection: close\r\nContent-Length: 0\r\n\r\n")
        elif method == "CONNECT":
            self._connect(url.hostname, url.port, b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            first = f"{method} {target.partition(url.netloc)[2]} {version}".encode()
            kept = [line for line in lines[1:] if not line.lower().startswith((b"proxy", b"conn"))]
            head = b"\r\n".join([first, *kept, b"Connection: close", b"", b""])
            self._connect(url.hostname, url.port, b"", head)

    def _socks(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        self.rfile.read(1), counted()
        self.wfile.write(b"\5\2")
        _, _, password = self.rfile.read(1), counted(), counted()
        self.wfile.write(bytes([1, password != PASSWORD.encode()]))
        if self.rfile.read(4) == b"\5\1\0\3":
            host, port = counted().decode(), int.from_bytes(self.rfile.read(2))
            self._connect(host, port, b"\5\0\0\1" + bytes(6))

    def _connect(self, host, port, to_client, to_server=b""):
        if host == OUTSIDE:
            self.server.ports.append(port)
            with socket.create_connection((HOST, port)) as far:
                self.wfile.write(to_client)
                far.sendall(to_server)
                relay(self.request, far)
