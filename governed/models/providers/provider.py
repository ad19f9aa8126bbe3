"""`ProviderModel`: a model behind a provider's HTTP API, and its settings."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, quote, urlsplit

from governed.errors import BuildError, missing_extra, suggest
from governed.formats.canonical import digest
from governed.formats.text import quoted
from governed.models.model import Model, Reply, Request
from governed.models.providers.presets import COMPATIBLE, PRESETS, Preset
from governed.models.wrappers.fallback import Retrying

if TYPE_CHECKING:
    from governed.models.wires.wire import Wire

# The run decides these. Through `parameters` they would change the model, or give it tools that the guard never sees.
_RESERVED = frozenset(
    {"model", "models", "messages", "input", "contents", "system", "systemInstruction", "instructions", "stream"}
    | {"tools", "functions", "toolConfig", "mcp_servers"}
)


@dataclass(frozen=True, eq=False)
class ProviderModel(Model):
    """docs/models.md describes each setting. `dataclasses.replace` gives one agent a variant of a shared model."""

    provider: str
    name: str
    _: KW_ONLY
    base_url: str | None = field(default=None, repr=False)
    api_key_env: str | None = None
    api: str | None = None
    region: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning: str | int | None = None
    constrained: bool | None = None
    cache: bool = True
    retries: int = 2
    timeout: float = 300
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    parameters: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.provider not in PRESETS:
            raise BuildError(f"{quoted(str(self.provider))} is no provider", suggest(str(self.provider), PRESETS))
        if self._api not in self._preset.apis:
            raise BuildError(f"{self.provider} has no API {quoted(self._api)}", suggest(self._api, self._preset.apis))
        self._check_settings()
        self._address  # noqa: B018  (so that a bad one fails now)

    def endpoints(self) -> list[dict[str, Any]]:
        entry: dict[str, Any] = {"provider": self.provider, "name": self.name, "endpoint": self._endpoint}
        if self._key_variable:
            entry["api_key_env"] = self._key_variable
        if self.parameters:  # one may switch on a tool of the provider's own, such as a web search
            entry["parameters"] = digest(json.dumps(self.parameters, sort_keys=True))
        return [entry]

    async def respond(self, request: Request) -> Reply:
        return await self._sender.respond(request)

    def _check_settings(self) -> None:
        """No message repeats a value, since a key may have been pasted in its place."""
        checks = {
            "`name` must be one line of text": _matches(r"[^\x00-\x1f\x7f]{1,2048}", self.name),
            "`api_key_env` must name a variable in capitals, such as OPENAI_API_KEY, and not hold the key": (
                self.api_key_env is None or _matches(r"[A-Z_][A-Z0-9_]*", self.api_key_env)
            ),
            "bedrock needs a `region`, such as us-east-1, and no other provider has one": (
                _matches(r"[a-z0-9-]+", self.region) if self.provider == "bedrock" else self.region is None
            ),
            "`reasoning` must be low, medium, high or a number of tokens": (
                self.reasoning in (None, "low", "medium", "high") or _is_count(self.reasoning, 1)
            ),
            "`max_tokens` must be a whole number from 1 up": self.max_tokens is None or _is_count(self.max_tokens, 1),
            "`retries` must be a whole number from 0 up": _is_count(self.retries, 0),
            "`timeout` must be a positive number of seconds": isinstance(self.timeout, int | float)
            and self.timeout > 0,
            "`headers` must be plain ASCII, one line each, and can't set Host or the body's length": all(
                _matches(r"(?i)(?!(host|content-length|transfer-encoding)$)[a-z0-9_-]+", name)
                and _matches(r"[!-~]([ -~]*[!-~])?", value)
                for name, value in self.headers.items()
            ),
        }
        for message, passed in checks.items():
            if not passed:
                raise BuildError(message)
        if reserved := _RESERVED.intersection(self.parameters):
            raise BuildError(f"`parameters` can't set `{min(reserved)}`", "The agent's definition decides that.")
        try:  # copied, so that what the manifest says of them stays true
            object.__setattr__(self, "parameters", json.loads(json.dumps(dict(self.parameters), allow_nan=False)))
        except (TypeError, ValueError):
            raise BuildError("`parameters` must be JSON data") from None

    @cached_property
    def _preset(self) -> Preset:
        preset = PRESETS[self.provider]
        return COMPATIBLE if self.provider == "openai" and self._is_elsewhere else preset

    @property
    def _is_elsewhere(self) -> bool:
        return self.base_url is not None and str(self.base_url).rstrip("/") != PRESETS[self.provider].base_url

    @property
    def _api(self) -> str:
        return self.api or self._preset.apis[0]

    @cached_property
    def _wire(self) -> Wire:
        if self._api == "converse" and find_spec("botocore") is None:
            raise missing_extra("bedrock", "Bedrock")
        wire: Wire = import_module(f"governed.models.wires.{self._api}").WIRE
        return wire

    @cached_property
    def _key_variable(self) -> str | None:
        """A provider's usual key goes only to its usual address."""
        return self.api_key_env or (None if self._is_elsewhere else self._preset.api_key_env)

    @cached_property
    def _address(self) -> SplitResult:
        given = self._preset.base_url.format(region=self.region) if self.base_url is None else self.base_url
        try:
            parts = urlsplit(given) if _matches(r"[!-~]+", given) else None
            if parts is None or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise BuildError("`base_url` isn't an HTTP or HTTPS URL", "Write it as https://host/v1.") from None
        if "@" in parts.netloc:
            raise BuildError("`base_url` can't hold a password", "Name the key's variable in `api_key_env`.")
        return parts

    @cached_property
    def _endpoint(self) -> str:
        """With no query, which may hold a secret."""
        parts = self._address
        return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"

    @cached_property
    def _url(self) -> str:
        base, name = self._endpoint, self.name.removeprefix("models/")
        path, _, own_query = self._wire.path.format(model=quote(name, safe="")).partition("?")
        if self.provider in ("ollama", "anthropic"):  # people write their addresses with and without the version
            base = base.removesuffix("/v1") + ("" if self._api == "ollama" else "/v1")
        query = "&".join(filter(None, (own_query, self._address.query)))
        return f"{base}{path}?{query}" if query else f"{base}{path}"

    @cached_property
    def _issuer(self) -> str:
        return f"{self._api} {self._endpoint} {self.name}"

    @cached_property
    def _sender(self) -> Model:
        from governed.models.http.exchange import Exchange

        return Retrying(Exchange(self), self.retries)


def model_named(text: str, **settings: Any) -> ProviderModel:
    """From "provider:name". Any other text, such as "qwen3:8b", names a model of the local Ollama."""
    provider, colon, name = text.partition(":")
    if colon and provider in PRESETS:
        return ProviderModel(provider, name, **settings)
    return ProviderModel("ollama", text, **settings)


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _is_count(value: object, least: int) -> bool:
    return type(value) is int and value >= least
