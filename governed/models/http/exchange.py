"""One request to a provider and its streamed reply: the only I/O that the wire formats need."""

from __future__ import annotations

import asyncio
import os
import re
import ssl
from contextlib import aclosing
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

import httpx
import orjson

from governed import limits
from governed.formats.text import quoted
from governed.models.http.connections import Connections
from governed.models.http.failures import ModelRefusal, ProviderError
from governed.models.http.request_bodies import Bodies
from governed.models.model import Model, Reply, Request, sending_of
from governed.models.providers.target import Target
from governed.models.wires.draft import CUT, WHOLE, Draft
from governed.models.wires.framing import Framing, ServerEvents, WholeBody

if TYPE_CHECKING:
    from governed.models.providers.aws_signing import AwsSigner

_CONNECT_SECONDS = 10
_ERROR_BYTES = 64 * 1024
_SHORTEST_SECRET = 6  # a shorter value, such as a version, would blank out parts of ordinary words


class Exchange(Model):
    def __init__(self, target: Target) -> None:
        self._target = target
        self._wire = target.wire
        self._who = f"{target.name} at {target.endpoint}"
        try:
            self._url = httpx.URL(target.url)
        except httpx.InvalidURL:
            raise ProviderError(f"the address of {self._who} isn't valid", "Check `base_url`.") from None
        fixed = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "governed"}
        given = (*self._wire.headers, *target.preset.headers.items(), *target.headers.items())
        self._headers = fixed | {name.lower(): value for name, value in given}
        self._timeouts = httpx.Timeout(target.timeout, connect=min(target.timeout, _CONNECT_SECONDS)).as_dict()

    def endpoints(self) -> list[dict[str, Any]]:
        return self._target.endpoints()

    async def respond(self, request: Request) -> Reply:
        target, draft = self._target, Draft(request.on_delta)
        if (bodies := request.scratch.get(self)) is None:
            bodies = request.scratch[self] = Bodies(target)
        body, names = bodies.build(request), bodies.names
        headers = await self._authorised(body)
        sent = httpx.Request("POST", self._url, headers=headers, content=body, extensions={"timeout": self._timeouts})
        sending = sending_of(request)
        try:
            if sending.connections:
                await self._send(sending.connections, sent, request.proxy, draft)
            else:
                async with aclosing(Connections()) as connections:
                    await self._send(connections, sent, request.proxy, draft)
            self._require_whole(draft)
            if sending.needs_usage and not draft.usage.total_tokens:
                message = f"{self._who} reported no usage, so the budget's `max_tokens` can't be kept"
                raise ProviderError(message, "Use a server that counts tokens, or limit `max_steps` instead.")
        except (ModelRefusal, httpx.TransportError, OSError, ProviderError) as cause:
            error = self._explained(cause, headers, request.proxy)
            raise ProviderError(
                error.message,
                error.advice,
                transient=error.transient,
                wait=error.wait,
                after_output=draft.has_output,
                usage=draft.usage if draft.usage.total_tokens else None,
            ) from None  # the cause may repeat a header or the query
        return Reply(draft.message(target.issuer, names), draft.usage, target.endpoint, target.name)

    async def _authorised(self, body: bytes) -> dict[str, str]:
        """The key is read now, and kept nowhere."""
        target = self._target
        if variable := target.key_variable:
            key = os.environ.get(variable, "").strip()
            if not re.fullmatch(r"[!-~]+", key):
                state = "holds characters that no key has" if key else "isn't set"
                raise ProviderError(f"{variable} {state}, and {self._who} needs it", f"Set {variable} to your key.")
            name, form = self._wire.key_header
            return self._headers | {name: form.format(key=key)}
        if target.provider == "bedrock":
            return await asyncio.to_thread(self._signer.signed, str(self._url), self._headers, body)
        return self._headers

    @cached_property
    def _signer(self) -> AwsSigner:
        from governed.models.providers.aws_signing import AwsSigner

        return AwsSigner(self._target.region or "")

    async def _send(self, connections: Connections, sent: httpx.Request, proxy: str | None, draft: Draft) -> None:
        async with connections.send(sent, proxy) as response:
            if response.status_code != 200:
                raise ModelRefusal(await _error_in(response), response.status_code, response.headers.get("retry-after"))
            framing, size = self._wire.framing(), 0
            if isinstance(framing, ServerEvents) and "application/json" in response.headers.get("content-type", ""):
                framing = WholeBody()
            async for chunk in response.aiter_raw():
                if (size := size + len(chunk)) > limits.MODEL_REPLY_BYTES:
                    raise ProviderError(f"the reply of {self._who} {limits.over('MODEL_REPLY_BYTES')}")
                if chunk:
                    self._read(framing, chunk, draft)
            self._read(framing, b"", draft)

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
        if draft.finish != WHOLE:
            raise ProviderError(f"{self._who} didn't complete its reply, for the reason {quoted(draft.finish, 60)}")

    def _explained(self, cause: Exception, headers: dict[str, str], proxy: str | None) -> ProviderError:
        target, kind = self._target, type(cause).__name__
        if isinstance(cause, ProviderError):
            return cause
        if isinstance(cause, ModelRefusal):
            how = f"answered HTTP {cause.status}" if cause.status else "failed"
            said = quoted(" ".join(self._without_secrets(cause.said, headers).split()), 400)
            advice = cause.advice(target.key_variable, target.preset.if_unknown.format(name=target.name))
            return ProviderError(f"{self._who} {how}: {said}", advice, transient=cause.transient, wait=cause.wait)
        if _is_untrusted(cause):
            advice = "If a private authority signed it, name that authority's file in SSL_CERT_FILE."
            return ProviderError(f"the certificate of {self._who} isn't trusted", advice)
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            advice = "Check the agent's `proxy`." if proxy else target.preset.if_unreachable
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


def _is_untrusted(error: BaseException | None) -> bool:
    """httpx wraps the TLS library's error in others."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


async def _error_in(response: httpx.Response) -> Any:
    body = b""
    async for chunk in response.aiter_raw():
        if len(body := body + chunk) > _ERROR_BYTES:
            break
    try:
        return orjson.loads(body)
    except ValueError:
        return body.decode(errors="replace") or response.reason_phrase
