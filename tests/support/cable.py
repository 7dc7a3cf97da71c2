"""A TCP relay on loopback that a test can cut or slow down, and that can add TLS."""

import select
import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

HOST = "127.0.0.1"


class Cable(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, far_port, tls=None, bytes_per_second=None):
        super().__init__((HOST, 0), _Relay)
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.port}"
        self.tls, self.bytes_per_second, self._turn = tls, bytes_per_second, threading.Lock()
        self.far_port, self.is_cut, self.ends = far_port, False, set()
        self.silent = set()
        """The ends whose bytes are swallowed."""
        self.is_silent = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.server_close()

    def cut(self):
        self.is_cut = True
        for end in list(self.ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_cut = False

    def carry(self, source, count):
        """Whether the bytes go on. All connections share the one speed."""
        if self.bytes_per_second:
            with self._turn:
                time.sleep(count / self.bytes_per_second)
        return not (self.is_silent or source in self.silent)


class _Relay(BaseRequestHandler):
    def handle(self):
        cable, near = self.server, self.request
        cable.ends.add(near)
        if not cable.is_cut:
            with suppress(OSError), socket.create_connection((HOST, cable.far_port)) as far:
                if cable.tls:
                    with cable.tls.wrap_socket(near, server_side=True) as secure:
                        _relay_in_turns(secure, far)
                else:
                    relay(near, far, cable.carry)
        cable.ends.discard(near)


def relay(near, far, carry=lambda *_: True):
    back = threading.Thread(target=_pump, args=(far, near, carry), daemon=True)
    back.start()
    _pump(near, far, carry)
    back.join()


def _pump(source, sink, carry):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            if carry(source, len(data)):
                sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _relay_in_turns(secure, far):
    """Two threads may not use one TLS socket."""
    while True:
        for source in select.select([secure, far], [], [])[0]:
            if not (data := source.recv(1 << 18)):
                if source is far:
                    secure.unwrap()
                return
            (far if source is secure else secure).sendall(data)
