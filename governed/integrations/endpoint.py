"""`Endpoint`: where a remote MCP server or A2A agent is, and which variables hold its credentials."""

from __future__ import annotations

import os
import re
from collections.abc import AsyncIterator, Mapping
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from governed import limits
from governed.errors import BuildError, ToolError
from governed.formats.canonical import digest
from governed.formats.node import DocumentNode
from governed.formats.text import inert
from governed.models.http.tls import trusted_roots
from governed.policy.tool_spec import EndpointSpec

ENDPOINT_KEYS = ("url", "token_env", "headers_env", "timeout")

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]{0,127}")  # upper case, so that a secret pasted in its place is noticed
_HEADER = re.compile(r"[A-Za-z0-9_-]{1,128}")
_CONNECT_SECONDS = 10


class TurnedAway(ToolError):
    """The server refused the credentials, so it didn't act on the request."""


class Endpoint:
    def __init__(self, url: str, token_env: str | None, headers_env: Mapping[str, str] | None) -> None:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not url.isprintable() or " " in url:
            raise BuildError("`url` isn't an HTTP or HTTPS URL", "Write it as https://host/path.")
        if "@" in parts.netloc:
            raise BuildError("`url` may hold no credentials", "Name their variable in `token_env` or `headers_env`.")
        self.url = url
        self.shown = f"{parts.scheme}://{parts.netloc}{parts.path}"  # a query may hold a key
        self._query = parts.query
        self._token_env = token_env
        self._headers_env = dict(headers_env or {})
        if not all(map(_VARIABLE.fullmatch, self._variables())):
            raise BuildError("`token_env` and `headers_env` take the names of variables, in upper case, not secrets")
        if not all(map(_HEADER.fullmatch, self._headers_env)):
            raise BuildError("a key of `headers_env` isn't the name of a header")

    def describe(self) -> EndpointSpec:
        return EndpointSpec(
            url=self.shown,
            query=digest(self._query) if self._query else None,
            token_env=self._token_env or None,
            headers_env={name.lower(): variable for name, variable in self._headers_env.items()} or None,
        )

    def client(self, library: ModuleType, proxy: str | None, *, lasting_streams: bool = False, auth: Any = None) -> Any:
        """Of httpx or its fork, whichever the SDK wants. It follows no redirect and reads no proxy variable.

        With `lasting_streams`, the caller bounds each server-sent event, and a stream of them may be any length.
        """

        class Bounded(library.AsyncByteStream):  # type: ignore[misc, name-defined]
            def __init__(self, stream: Any) -> None:
                self._stream, self.aclose = stream, stream.aclose

            async def __aiter__(self) -> AsyncIterator[bytes]:
                size = 0
                async for chunk in self._stream:
                    if (size := size + len(chunk)) > limits.MODEL_REPLY_BYTES:
                        raise ToolError(f"its reply {limits.over('MODEL_REPLY_BYTES')}")
                    yield chunk

        async def check(response: Any) -> None:
            if response.status_code in (401, 403) and auth is None:
                raise TurnedAway(f"it answered HTTP {response.status_code}; check its `token_env` or `headers_env`")
            if response.headers.get("content-encoding", "identity") != "identity":
                raise ToolError("it compressed its reply, which wasn't asked for")
            if not (lasting_streams and response.headers.get("content-type", "").startswith("text/event-stream")):
                response.stream = Bounded(response.stream)

        return library.AsyncClient(
            headers={"Accept-Encoding": "identity", **self._headers()},
            timeout=library.Timeout(None, connect=_CONNECT_SECONDS),  # the call has a limit of its own
            verify=trusted_roots(),
            auth=auth,
            proxy=proxy,
            trust_env=False,
            event_hooks={"response": [check]},
        )

    def scrubbed(self, text: str) -> str:
        """For an error, which may quote the request."""
        for secret in filter(None, (self._query, *(os.environ.get(name, "").strip() for name in self._variables()))):
            text = text.replace(secret, "…")
        return text

    def _variables(self) -> list[str]:
        return [*self._headers_env.values(), *([] if self._token_env is None else [self._token_env])]

    def _headers(self) -> dict[str, str]:
        headers = {name: secret_in(variable) for name, variable in self._headers_env.items()}
        return headers | ({"Authorization": f"Bearer {secret_in(self._token_env)}"} if self._token_env else {})


def read_endpoint(keys: Mapping[str, DocumentNode]) -> dict[str, Any]:
    """Those of `ENDPOINT_KEYS` that are there, as arguments of the same names."""
    arguments: dict[str, Any] = {key: keys[key].text() for key in ("url", "token_env") if key in keys}
    if "headers_env" in keys:
        arguments["headers_env"] = {name: node.text() for name, node in keys["headers_env"].mapping().items()}
    return arguments | ({"timeout": float(keys["timeout"].number())} if "timeout" in keys else {})


def cause_of(error: BaseException) -> str:
    """In a few words, from under the task groups that SDKs wrap round it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return inert(str(error)[:1000]).rstrip(".") or type(error).__name__


def secret_in(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value or not (value.isascii() and value.isprintable()):
        raise ToolError(f"the variable {variable} isn't set, or can't stand in a header")
    return value
