"""The service's own log: text for a person or JSON for a collector, and never a secret."""

import json
import logging
import re
import sys
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

from cukiln.settings import Settings

FIELDS = ("build", "step", "token", "method", "path", "status", "seconds")
"""What a record may carry in `extra`. `token` is an id."""
context: ContextVar[Mapping[str, str] | None] = ContextVar("log_context", default=None)
"""Fields for every record of this thread or task."""

_HIDDEN = "***"
_SHORTEST_SECRET = 8
_SECRET_SHAPES = re.compile(
    r"(?<=://)[^/\s]*(?=@)"
    r"|(?<=/t/)[^/\s]+(?=/)"
    r"|\bckl_[\w-]+"
    r"|(?<=\bbearer )[\w.~+/=-]{8,}"
    r"|(?<=\bbasic )[\w+/=]{16,}"
    r"|(?:(?<=[?&]code=)|(?<=token=)|(?<=password=)|(?<=secret=)|(?<=signature=))[^&\s'\"]+",
    re.IGNORECASE,
)


class Formatter(logging.Formatter):
    def __init__(self, style: str, secrets: Iterable[str]) -> None:
        super().__init__()
        self._is_json = style == "json"
        # Hiding a word as short as "cukiln" everywhere would tell a reader what it is.
        known = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        self._secrets = sorted(known, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        given = {name: value for name in FIELDS if (value := getattr(record, name, None))}
        fields = {
            name: self.scrub(value) if isinstance(value, str) else value
            for name, value in {**(context.get() or {}), **given}.items()
        }
        message = self.scrub(record.getMessage())
        trace = self.scrub(self.formatException(record.exc_info)) if record.exc_info else ""
        if not self._is_json:
            pairs = "".join(f" {name}={json.dumps(value)}" for name, value in fields.items())
            head = f"{self.formatTime(record)} {record.levelname} {record.name}"
            return f"{head}: {message}{pairs}\n{trace}".rstrip()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
        }
        return json.dumps(line | fields | ({"exception": trace} if trace else {}))

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _HIDDEN)
        return _SECRET_SHAPES.sub(_HIDDEN, text)


def settled(settings: Settings, *, background: bool = False) -> Settings:
    """The settings with the log's format and level filled in."""
    for_a_person = background or sys.stderr.isatty()
    chosen = {
        "log_format": settings.log_format or ("text" if for_a_person else "json"),
        "log_level": settings.log_level or ("warning" if background else "info"),
    }
    return settings.model_copy(update=chosen)


def configure(settings: Settings) -> None:
    """Takes `settled` settings. Libraries log only warnings, as their info names URLs."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(str(settings.log_format), secrets_in(settings)))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for ours in ("cukiln", "cukiln_worker"):
        logging.getLogger(ours).setLevel(str(settings.log_level).upper())
    logging.captureWarnings(True)
    threading.excepthook = _log_uncaught


def secrets_in(settings: Settings) -> list[str]:
    found = [settings.admin_token.get_secret_value()] if settings.admin_token else []
    urls = [settings.database_url, settings.broker_url, settings.store_url, settings.conda_mirror]
    for entry in re.split(r"[,\n]", settings.git_credentials.get_secret_value()):
        found.append(entry.partition("=")[2].split(":", 1)[-1].strip())
    for url in urls:
        with suppress(ValueError):
            parts = urlsplit(url or "")
            secret = parts.password or ""
            found += [secret, unquote(secret)]
    return found


def _log_uncaught(raised: threading.ExceptHookArgs) -> None:
    if not isinstance(raised.exc_value, SystemExit):
        logging.getLogger(__name__).error("A thread failed", exc_info=raised.exc_value)
