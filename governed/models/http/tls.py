"""TLS settings: whom we trust, and the certificate that we show."""

from __future__ import annotations

import os
import ssl
from dataclasses import dataclass
from functools import cache, lru_cache

from governed.models.http.failures import ProviderError


@dataclass(frozen=True, slots=True)
class ClientCertificate:
    file: str
    key_file: str | None = None  # if the key isn't in the same file


@cache
def trusted_roots() -> ssl.SSLContext:
    return _new_context()


@cache
def no_roots() -> ssl.SSLContext:
    """For plain HTTP, which shouldn't wait for the roots to load."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def showing(certificate: ClientCertificate) -> ssl.SSLContext:
    """A renewed certificate is taken up at the next request."""
    files = [os.path.expanduser(each) for each in (certificate.file, certificate.key_file or certificate.file)]
    try:
        return _with_certificate(*files, tuple(os.stat(each).st_mtime_ns for each in files))
    except OSError as error:
        cause = "it isn't a certificate with its key" if isinstance(error, ssl.SSLError) else error.strerror
        advice = "Give PEM files with no passphrase. Name the key in `client_key` if it has a file of its own."
        raise ProviderError(f"the `client_certificate` {certificate.file} can't be used: {cause}", advice) from None


@lru_cache(maxsize=32)
def _with_certificate(file: str, key_file: str, changed: tuple[int, ...]) -> ssl.SSLContext:
    context = _new_context()
    context.load_cert_chain(file, key_file, password="")  # with no password, OpenSSL would ask at the terminal
    return context


def _new_context() -> ssl.SSLContext:
    import httpx

    try:
        return httpx.create_ssl_context()
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ProviderError(f"the file in SSL_CERT_FILE can't be used: {cause}", "Mend or unset it.") from None
