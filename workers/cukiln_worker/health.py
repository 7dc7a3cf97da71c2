"""`python -m cukiln_worker.health` succeeds if the farm has lately heard a worker of this host."""

import socket
import sys

from cukiln.app.engine import fleet
from cukiln.settings import load_settings
from cukiln.store.database import Database


def main() -> int:
    settings, host = load_settings(), socket.gethostname()
    with Database(settings.database).read() as connection:
        hosts = {row.name.rpartition("-")[0] for row in fleet.live_rows(connection)}
    if host not in hosts:
        print(f"No worker on {host} has reported in {fleet.SILENT_SECONDS} s.", file=sys.stderr)
    return 0 if host in hosts else 1


if __name__ == "__main__":
    sys.exit(main())
