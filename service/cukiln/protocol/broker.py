"""Celery on Redis. A message only says "there is work": the database says which."""

import logging
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from celery import Celery

from cukiln.core.digest import digest_of
from cukiln.core.problems import RefusedError, ServiceError
from cukiln.network.trust import authorities_file, certificate_fault
from cukiln.settings import Settings

WORK_TASK = "cukiln.work"
MOST_NUDGES = 32
MESSAGE_SECONDS = 60
_LONGEST_SOCKET_PATH = 100
_TLS = "rediss://"
_PROBE_OPTIONS = {"socket_connect_timeout": 2, "socket_timeout": 2}

log = logging.getLogger(__name__)


def redis_socket(settings: Settings) -> Path:
    """Where the private Redis listens: in the home, if that path is fit for a socket's URL."""
    in_home = settings.home / "redis.sock"
    text = str(in_home)
    if len(text) <= _LONGEST_SOCKET_PATH and text.isascii() and set(text).isdisjoint(" #?%;"):
        return in_home
    folder = Path(tempfile.gettempdir()) / f"cukiln-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise ServiceError("unsafe-folder", f"{folder} is open to other users.", "Remove it.")
    return folder / f"{digest_of(os.fsencode(settings.home))[:16]}.sock"


def lane_queue(lane: str) -> str:
    return f"cukiln.{lane}"


def worker_queue(worker: str) -> str:
    return f"cukiln.worker.{worker}"


def _with_certificate_checks(url: str) -> str:
    """Celery checks no certificate unless the URL asks for it. The URL's own options are kept."""
    if not url.startswith(_TLS):
        return url
    place, _, query = url.partition("?")
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(query))
    # Celery would take a misspelt value for `none`.
    if options["ssl_cert_reqs"] in ("none", "CERT_NONE"):
        return url
    if options["ssl_cert_reqs"] not in ("required", "CERT_REQUIRED", "optional", "CERT_OPTIONAL"):
        cause = "CUKILN_BROKER_URL is not valid: its ssl_cert_reqs is unknown."
        raise RefusedError("bad-setting", cause, "Leave it out, or write `required` or `none`.")
    options = {"ssl_check_hostname": "true", "ssl_ca_certs": authorities_file()} | options
    if not Path(options["ssl_ca_certs"]).is_file():
        cause = f"The CA file for CUKILN_BROKER_URL does not exist: {options['ssl_ca_certs']}."
        raise RefusedError("bad-setting", cause, "Correct its ssl_ca_certs, or SSL_CERT_FILE.")
    return f"{place}?{urlencode(options)}"


class Broker:
    def __init__(self, settings: Settings) -> None:
        url = settings.broker_url or f"redis+socket://{redis_socket(settings)}"
        self._has_tls = _TLS in url
        url = ";".join(map(_with_certificate_checks, url.split(";")))
        self.celery = Celery("cukiln", broker=url, set_as_current=False)
        self.celery.conf.update(
            accept_content=["json"],
            task_ignore_result=True,
            task_publish_retry=False,
            # A message never waits in a worker: one that finds no free slot is dropped at once.
            worker_prefetch_multiplier=0,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            worker_redirect_stdouts=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_channel_error_retry=True,
            broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 10},
        )
        # A broker that is down must delay neither a request nor a lease's renewal.
        self._sender = ThreadPoolExecutor(1, "nudge")

    def probe(self) -> None:
        with self.celery.connection_for_write(transport_options=_PROBE_OPTIONS) as connection:
            connection.ensure_connection(max_retries=0)

    def require_trusted(self) -> None:
        """Fails at once on an untrusted certificate. A broker that is down is retried later."""
        try:
            if self._has_tls:
                self.probe()
        except Exception as error:
            if fault := certificate_fault(error):
                raise ServiceError(
                    "untrusted-broker",
                    f"The certificate of Redis is not trusted: {fault}.",
                    "Add its certificate authority to the system's store, or add "
                    "?ssl_ca_certs=FILE to CUKILN_BROKER_URL. The URL must name the host as the "
                    "certificate does.",
                ) from error

    def nudge(self, ready: Mapping[str, int], worker: str | None = None) -> None:
        """Announces ready runs by lane. Workers also look for themselves, so a loss is harmless."""
        for lane, count in ready.items():
            queue = worker_queue(worker) if worker else lane_queue(lane)
            self._sender.submit(self._send, queue, lane, min(count, MOST_NUDGES))

    def _send(self, queue: str, lane: str, count: int) -> None:
        try:
            with self.celery.producer_or_acquire() as producer:
                producer.connection.ensure_connection(max_retries=0)
                for _ in range(count):
                    self.celery.send_task(
                        WORK_TASK, (lane,), queue=queue, producer=producer, expires=MESSAGE_SECONDS
                    )
        except Exception as error:
            log.warning("Could not send a message to the broker: %s", error)
