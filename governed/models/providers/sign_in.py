"""How a request proves who sends it. Each way reads its secret when the request is made, and keeps it nowhere."""

from __future__ import annotations

import asyncio
import inspect
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol

from governed.models.http.failures import ProviderError
from governed.models.providers.target import Target

Headers = dict[str, str]
TokenSource = Callable[[], Awaitable[str]]
_TOKEN = re.compile(r"[!-~]+")


class SignIn(Protocol):
    advice: str  # for when the server turns it down

    async def signed(self, url: str, headers: Headers, body: bytes) -> Headers: ...


class Anonymous:
    advice = "Name the key's variable in `api_key_env`."

    async def signed(self, url: str, headers: Headers, body: bytes) -> Headers:
        return headers


class TokenHeader:
    def __init__(self, source: TokenSource, header: tuple[str, str], advice: str) -> None:
        self.advice = advice
        self._source = source
        self._name, self._form = header

    async def signed(self, url: str, headers: Headers, body: bytes) -> Headers:
        return headers | {self._name: self._form.format(key=await self._source())}


def sign_in_for(target: Target) -> SignIn:
    key_header = target.preset.key_header or target.wire.key_header
    token_header = ("authorization", "Bearer {key}")
    if target.key_header:
        name = target.key_header.lower()
        key_header = token_header = token_header if name == "authorization" else (name, "{key}")
    if target.token:
        return TokenHeader(_from_function(target.token), token_header, "Check the token that `token` gives.")
    if target.token_file:
        return TokenHeader(_from_file(target.token_file), token_header, f"Check the token in {target.token_file}.")
    if variable := target.key_variable:
        return TokenHeader(_from_variable(variable, target.who), key_header, f"Check the key in {variable}.")
    match target.provider:
        case "bedrock":
            from governed.models.providers.aws_signing import AwsSigner

            return AwsSigner(target.region or "")
        case "azure":
            from governed.models.providers.cloud_tokens import EntraToken

            return TokenHeader(EntraToken(), token_header, "Check the role of the identity that Entra ID signed in.")
        case "vertex":
            from governed.models.providers.cloud_tokens import GoogleToken

            return TokenHeader(GoogleToken(), token_header, "Check the role of Google's default credentials.")
    return Anonymous()


def _from_variable(variable: str, who: str) -> TokenSource:
    async def read() -> str:
        key = os.environ.get(variable, "").strip()
        if not _TOKEN.fullmatch(key):
            state = "holds characters that no key has" if key else "isn't set"
            raise ProviderError(f"{variable} {state}, and {who} needs it", f"Set {variable} to your key.")
        return key

    return read


def _from_file(path: str) -> TokenSource:
    async def read() -> str:
        try:
            data = await asyncio.to_thread(Path(path).expanduser().read_bytes)
        except OSError as error:
            raise ProviderError(f"the `token_file` {path} can't be read: {error.strerror}") from None
        return _checked(data.decode("utf-8-sig", "replace"), f"the `token_file` {path}")

    return read


def _from_function(function: Callable[[], object]) -> TokenSource:
    async def call() -> str:
        try:
            token = await asyncio.to_thread(function)
            token = await token if inspect.isawaitable(token) else token
        except Exception as error:  # its text may hold a secret
            raise ProviderError(f"the model's `token` function raised {type(error).__name__}") from None
        return _checked(token, "the model's `token` function")

    return call


def _checked(token: object, source: str) -> str:
    if not isinstance(token, str) or not _TOKEN.fullmatch(token.strip()):
        raise ProviderError(f"{source} gave no token", "A token is one line of plain ASCII, with no spaces.")
    return token.strip()
