"""A TCP relay on loopback that a test can cut."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

HOST = "127.0.0.1"


class Cable(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, far_port):
        super().__init__((HOST, 0), _Relay)
        self.url = f"http://{HOST}:{self.server_address[1]}"
        self.far_port, self.is_cut, self.ends = far_port, False, set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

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


class _Relay(BaseRequestHandler):
    def handle(self):
        cable, near = self.server, self.request
        cable.ends.add(near)
        if not cable.is_cut:
            with socket.create_connection((HOST, cable.far_port)) as far:
                back = threading.Thread(target=_pump, args=(far, near), daemon=True)
                back.start()
                _pump(near, far)
                back.join()
        cable.ends.discard(near)


def _pump(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
