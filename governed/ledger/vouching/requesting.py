"""One HTTP request to a witness or an authority, bounded in time and size."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from governed import limits
from governed.errors import InputError, LedgerError
from governed.formats.text import quoted

if TYPE_CHECKING:
    import httpx

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class ThirdPartyReply:
    status: int
    body: bytes

    def __str__(self) -> str:
        return f"{self.status} {quoted(self.body.decode(errors='replace').strip(), 120)}"


class ThirdParty:
    """`kind` is what messages call it."""

    def __init__(self, kind: str, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except (ValueError, AttributeError):
            is_usable = False
        if not is_usable:
            raise InputError(f"the {kind}'s URL isn't one", "Write it as https://HOST/PATH, or http://HOST:PORT.")
        self.url = url
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")  # no secret
        self.name = f"the {kind} {self.address}"

    def request(
        self, path: str, body: bytes | None = None, kind: str = "text/plain", limit: str = "WITNESS_BYTES"
    ) -> ThirdPartyReply:
        """A POST if there is a body. Raises `LedgerError` if no whole reply comes."""
        import httpx

        parts = urlsplit(self.url)
        url = parts._replace(path=parts.path.rstrip("/") + path).geturl() if path else self.url
        method, deadline, data = "GET" if body is None else "POST", time.monotonic() + _TIMEOUT_SECONDS, bytearray()
        try:
            with self._client.stream(method, url, content=body, headers={"Content-Type": kind}) as response:
                for piece in response.iter_bytes():
                    data += piece
                    if len(data) > getattr(limits, limit):
                        raise LedgerError(f"the reply of {self.name} {limits.over(limit)}")
                    if time.monotonic() > deadline:
                        raise LedgerError(f"{self.name} took over {_TIMEOUT_SECONDS} s to reply")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise LedgerError(f"{self.name} can't be reached: {str(error) or type(error).__name__}") from None
        return ThirdPartyReply(response.status_code, bytes(data))

    def close(self) -> None:
        """A later request connects again."""
        if client := vars(self).pop("_client", None):
            client.close()

    @cached_property
    def _client(self) -> httpx.Client:
        import httpx

        return httpx.Client(timeout=_TIMEOUT_SECONDS)
