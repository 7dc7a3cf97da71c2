"""Python loads this into each API and worker of the tests, so that every test checks one rule:
no blob is touched, and no forge or broker is called, inside a write transaction."""

import sys
import threading
from contextlib import contextmanager


def install():
    from cukiln.store.blobs import BlobStore
    from cukiln.store.database import Database

    inside, write, missing = threading.local(), Database.write, BlobStore.missing

    @contextmanager
    def marked(self, *lock):
        with write(self, *lock) as connection:
            inside.writes = True
            try:
                yield connection
            finally:
                inside.writes = False

    def refuse(what):
        assert not getattr(inside, "writes", False), f"{what} inside a write transaction"

    def audit(event, arguments):
        is_blob = event in ("open", "os.remove", "os.utime") and "/blob" in str(arguments[0])
        if is_blob or event in ("socket.connect", "subprocess.Popen"):
            refuse(f"{event} of {arguments[0]}")

    Database.write = marked
    BlobStore.missing = lambda self, digests: refuse("missing()") or missing(self, digests)
    sys.addaudithook(audit)


if sys.orig_argv[1:].count("-m") == 1 and {"cukiln.processes", "cukiln_worker"} & {*sys.orig_argv}:
    install()
