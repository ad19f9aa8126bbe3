"""One request to a provider and its streamed reply: the only I/O that the wire formats need."""

from __future__ import annotations

import asyncio
import os
import re
import ssl
from contextlib import aclosing
from typing import Any
from urllib.parse import parse_qsl

import httpx
import orjson

from governed import limits
from governed.formats.text import quoted
from governed.models.http.connections import Connections
from governed.models.http.direct import NotHttp
from governed.models.http.failures import ModelRefusal, ProviderError
from governed.models.http.request_bodies import Bodies
from governed.models.http.tls import no_roots, showing, trusted_roots
from governed.models.model import Model, Reply, Request, sending_of
from governed.models.providers.sign_in import sign_in_for
from governed.models.providers.target import Target
from governed.models.wires.draft import CUT, GARBLED, WHOLE, Draft
from governed.models.wires.framing import Framing, ServerEvents, WholeBody

_CONNECT_SECONDS = 10
_ERROR_BYTES = 64 * 1024
_SHORTEST_SECRET = 6  # a shorter value, such as a version, would blank out parts of ordinary words


class Exchange(Model):
    def __init__(self, target: Target) -> None:
        self._target = target
        self._wire = target.wire
        self._who = target.who
        self._sign_in = sign_in_for(target)
        try:
            self._url = httpx.URL(target.url)
        except httpx.InvalidURL:
            raise ProviderError(f"the address of {self._who} isn't valid", "Check `base_url`.") from None
        self._address = str(self._url)
        fixed = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "governed"}
        given = (*self._wire.headers, *target.preset.headers.items(), *target.headers.items())
        self._headers = fixed | {name.lower(): value for name, value in given}
        self._encoded: tuple[dict[str, str], httpx.Headers] = {}, httpx.Headers()  # the last request's
        self._timeouts = httpx.Timeout(target.timeout, connect=min(target.timeout, _CONNECT_SECONDS)).as_dict()

    def endpoints(self) -> list[dict[str, Any]]:
        return self._target.endpoints()

    async def respond(self, request: Request) -> Reply:
        target, draft = self._target, Draft(request.on_delta)
        if (bodies := request.scratch.get(self)) is None:
            bodies = request.scratch[self] = Bodies(target)
        body, names = bodies.build(request), bodies.names
        headers = await self._sign_in.signed(self._address, self._headers, body)
        if (encoded := self._encoded)[0] != headers:
            encoded = self._encoded = headers, httpx.Headers(headers)
        sent = httpx.Request(
            "POST", self._url, headers=encoded[1], content=body, extensions={"timeout": self._timeouts}
        )
        sending = sending_of(request)
        try:
            if sending.connections:
                await self._send(sending.connections, sent, request.proxy, draft)
            else:
                async with aclosing(Connections()) as connections:
                    await self._send(connections, sent, request.proxy, draft)
            self._require_whole(draft)
            self._require_something(draft, request)
            if sending.needs_usage and not draft.usage.total_tokens:
                message = f"{self._who} reported no usage, so the budget's `max_tokens` can't be kept"
                raise ProviderError(message, "Use a server that counts tokens, or limit `max_steps` instead.")
        except (ModelRefusal, httpx.RequestError, OSError, ProviderError) as cause:
            error = self._explained(cause, headers, request.proxy)
            raise ProviderError(
                error.message,
                error.advice,
                transient=error.transient,
                wait=error.wait,
                after_output=bool(draft.text) if draft.finish in (WHOLE, GARBLED) else draft.has_output,
                usage=draft.usage if draft.usage.total_tokens else None,
            ) from None  # the cause may repeat a header or the query
        return Reply(draft.message(bodies.issuer, names), draft.usage, target.endpoint, target.name)

    def _tls(self) -> ssl.SSLContext:
        if self._url.scheme != "https":
            return no_roots()
        return showing(self._target.certificate) if self._target.certificate else trusted_roots()

    async def _send(self, connections: Connections, sent: httpx.Request, proxy: str | None, draft: Draft) -> None:
        timer = asyncio.timeout(max(limits.MODEL_REPLY_SECONDS, self._target.timeout))
        try:
            async with timer, connections.send(sent, proxy, self._tls()) as response:
                await self._receive(response, draft)
        except TimeoutError:
            if not timer.expired():
                raise
            raise ProviderError(f"the time that {self._who} took {limits.over('MODEL_REPLY_SECONDS')}") from None

    async def _receive(self, response: httpx.Response, draft: Draft) -> None:
        if response.status_code != 200:
            raise ModelRefusal(await _error_in(response), response.status_code, response.headers)
        framing, size, kind = self._wire.framing(), 0, response.headers.get("content-type", "")
        if isinstance(framing, ServerEvents) and "application/json" in kind:
            framing = WholeBody()
        async for chunk in response.aiter_bytes():
            if (size := size + len(chunk)) > limits.MODEL_REPLY_BYTES:
                raise ProviderError(f"the reply of {self._who} {limits.over('MODEL_REPLY_BYTES')}")
            if chunk:
                self._read(framing, chunk, draft)
        self._read(framing, b"", draft)
        if kind.startswith("text/html") and not (
            draft.finish or draft.has_output
        ):  # some servers give a stream that type
            raise ProviderError(f"{self._who} sent a web page", "Check `base_url`. It may lead to a sign-in page.")

    def _read(self, framing: Framing, chunk: bytes, draft: Draft) -> None:
        try:
            for event in framing.feed(chunk):
                self._wire.read(event, draft)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            if chunk or draft.finish:  # else the stream broke off inside an event, which `_require_whole` reports
                message = f"{self._who} sent something that isn't a reply of the `{self._target.api}` API"
                raise ProviderError(message, "Check `base_url` and `api`.") from None

    def _require_whole(self, draft: Draft) -> None:
        """No part of a reply that didn't end well is used, so a call that was cut short never runs."""
        if draft.finish is None:
            raise _transient(
                f"the reply of {self._who} ended before it was finished", "Try again, or check `base_url`."
            )
        if draft.finish == CUT:
            advice = "Raise the model's `max_tokens`, or shorten the conversation if the context is full."
            raise ProviderError(f"the reply of {self._who} was cut off at its token limit", advice)
        if draft.finish == GARBLED:
            raise _transient(f"{self._who} wrote a tool call that its server couldn't read", "Try again.")
        if draft.finish != WHOLE:
            raise ProviderError(f"{self._who} didn't complete its reply, for the reason {quoted(draft.finish, 60)}")

    def _require_something(self, draft: Draft, request: Request) -> None:
        """After a tool's result a model may have nothing to add. But Ollama drops a call that it can't read."""
        may_be_silent = request.messages[-1].role == "tool" and self._target.provider != "ollama"
        if not (draft.text or draft.calls or may_be_silent):
            advice = "Its server may have dropped a tool call that it couldn't read. Try again, or use another model."
            raise _transient(f"the reply of {self._who} was empty", advice)

    def _explained(self, cause: Exception, headers: dict[str, str], proxy: str | None) -> ProviderError:
        target, kind = self._target, type(cause).__name__
        if isinstance(cause, ProviderError):
            return cause
        if isinstance(cause, ModelRefusal):
            how = f"answered HTTP {cause.status}" if cause.status else "failed"
            said = quoted(" ".join(self._without_secrets(cause.said, headers).split()), 400)
            advice = cause.advice(self._sign_in.advice, target.preset.if_unknown.format(name=target.name))
            if cause.status == httpx.codes.NOT_FOUND and "`base_url`" in advice:
                advice += f" The request went to {quoted(self._url.path)}."
            return ProviderError(f"{self._who} {how}: {said}", advice, transient=cause.transient, wait=cause.wait)
        if isinstance(cause, NotHttp):
            return ProviderError(f"the reply of {self._who} isn't valid HTTP: {cause}", "Check `base_url`.")
        if isinstance(cause, httpx.DecodingError):
            return _transient(f"the compressed reply of {self._who} is damaged", "Try again.")
        if isinstance(cause, httpx.ProxyError):
            status = " ".join(re.findall(r"^\d{3}\b", str(cause))) or kind
            message = f"the proxy refused a connection to {self._who} ({status})"
            return ProviderError(message, "Check the agent's `proxy`, and what it allows.", transient=status[0] == "5")
        tls_error = _tls_error_in(cause)
        if isinstance(tls_error, ssl.SSLCertVerificationError):
            advice = "If a private authority signed it, name that authority's file in SSL_CERT_FILE."
            return ProviderError(f"the certificate of {self._who} isn't trusted", advice)
        if tls_error and re.search("ALERT.*(CERTIFICATE|UNKNOWN_CA)", str(getattr(tls_error, "reason", ""))):
            message = f"{self._who} wants a client certificate, and got none that it accepts"
            return ProviderError(message, "Check `client_certificate`.")
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            advice = "Check the agent's `proxy`." if proxy else target.preset.if_unreachable
            if not proxy and self._url.scheme == "https" and os.environ.keys() & {"HTTPS_PROXY", "https_proxy"}:
                advice += " HTTPS_PROXY isn't read: name a proxy in the agent's `proxy`, where a reviewer sees it."
            return _transient(f"can't connect to {self._who} ({kind})", advice)
        if isinstance(cause, httpx.TimeoutException):
            return _transient(f"{self._who} was silent for {target.timeout:g} s", "Raise the model's `timeout`.")
        return _transient(f"the connection to {self._who} broke ({kind})", "Try again.")

    def _without_secrets(self, text: str, headers: dict[str, str]) -> str:
        """Servers quote the key, the headers and the URL that they were sent."""
        query = self._target.address.query
        secrets = [*self._target.headers.values(), *re.split("[&=]", query), *(value for _, value in parse_qsl(query))]
        secrets += [value for name, value in headers.items() if name not in self._headers]
        words = {word for secret in secrets for word in secret.removeprefix("Bearer ").split()}
        for word in sorted(words, key=len, reverse=True):
            if len(word) >= _SHORTEST_SECRET:
                text = text.replace(word, "***")
        return text


def _transient(message: str, advice: str) -> ProviderError:
    return ProviderError(message, advice, transient=True)


def _tls_error_in(error: BaseException | None) -> ssl.SSLError | None:
    """httpx wraps the TLS library's error in others."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error


async def _error_in(response: httpx.Response) -> Any:
    body = b""
    async for chunk in response.aiter_bytes():
        if len(body := body + chunk) > _ERROR_BYTES:
            break
    try:
        return orjson.loads(body)
    except ValueError:
        return body.decode(errors="replace") or response.reason_phrase
