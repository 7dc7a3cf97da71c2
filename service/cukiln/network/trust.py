"""Which certificate authorities are trusted: the system's, where a company installs its own."""

import os
import ssl
from functools import cache
from pathlib import Path

from cukiln.core.problems import ServiceError

TRUST_REMEDY = (
    "If a private certificate authority signed its certificate, add that authority to the system's "
    "trust store, or set SSL_CERT_FILE to a file that contains all trusted authorities."
)
_SYSTEM_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Alpine, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, Red Hat
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",
)


def authorities_file() -> str:
    """OpenSSL's default is not enough: in conda's Python, for one, it is conda's own list."""
    if chosen := os.environ.get("SSL_CERT_FILE"):
        return chosen
    if found := next((file for file in _SYSTEM_FILES if Path(file).is_file()), None):
        return found
    # Imported late, since only a machine with no store needs it.
    import certifi

    return certifi.where()


def trusting_environment() -> dict[str, str]:
    """For a program that would otherwise use a list of its own, as uv does."""
    return os.environ | {"SSL_CERT_FILE": authorities_file()}


def ssl_context() -> ssl.SSLContext:
    """Shared, so it must not be changed."""
    return _context(authorities_file(), os.environ.get("SSL_CERT_DIR") or None)


def certificate_fault(error: BaseException | None) -> str | None:
    """Why a certificate was refused, if that is what led to this error."""
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return error.verify_message.rstrip(".")
        error = error.__cause__ or error.__context__
    return None


@cache
def _context(file: str, folder: str | None) -> ssl.SSLContext:
    """Cached, since loading the authorities takes longer than most requests."""
    try:
        context = ssl.create_default_context(
            cafile=file, capath=folder or ssl.get_default_verify_paths().capath
        )
    except OSError as error:
        raise ServiceError(
            "bad-setting",
            f"No certificate authority could be read from {file}: {error.strerror}.",
            "Set SSL_CERT_FILE to a file of certificates in PEM format, or unset it.",
        ) from error
    # Python 3.13 turns this on, and then refuses many companies' authorities that curl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
