"""`ProviderModel`: a model behind a provider's HTTP API, and its settings."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, urlsplit

from governed.errors import BuildError, Whereabouts, suggest
from governed.formats.text import quoted
from governed.models.http.tls import ClientCertificate
from governed.models.model import Model, Reply, Request
from governed.models.providers.presets import PRESETS
from governed.models.providers.target import Target, is_elsewhere, preset_for, vertex_url
from governed.models.providers.traits import Traits, traits_of
from governed.models.wrappers.fallback import Retrying

# The run decides these. Through `parameters` they would change the model, or give it tools that the guard never sees.
_RESERVED = frozenset(
    {"model", "models", "messages", "input", "contents", "system", "systemInstruction", "instructions", "stream"}
    | {"tools", "functions", "toolConfig", "mcp_servers"}
)
# Whoever sets one of these has written `parameters` for Chat Completions.
_CHAT_ONLY = frozenset(
    {"reasoning_effort", "max_completion_tokens", "max_tokens", "response_format", "verbosity", "stream_options"}
    | {"seed", "stop", "n", "logit_bias", "logprobs", "frequency_penalty", "presence_penalty", "web_search_options"}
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
    project: str | None = None
    context: int | None = None
    api_key_header: str | None = None
    token: Callable[[], object] | None = None
    token_file: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None

    def __post_init__(self) -> None:
        if self.provider not in PRESETS:
            raise BuildError(f"{quoted(str(self.provider))} is no provider", suggest(str(self.provider), PRESETS))
        preset = preset_for(self.provider, self.base_url)
        if self.api and self.api not in preset.apis:
            raise BuildError(f"{self.provider} has no API {quoted(self.api)}", suggest(self.api, preset.apis))
        self._check_settings()
        self._check_place()
        self._check_sign_in()
        self._target  # noqa: B018  (so that a bad address fails now)

    def endpoints(self) -> list[dict[str, Any]]:
        return self._target.endpoints()

    async def respond(self, request: Request) -> Reply:
        return await self._sender.respond(request)

    def _code(self) -> Iterable[object]:
        return [self.token] if self.token else []

    def _check_place(self) -> None:
        has_region = self.provider == "bedrock" or (self.provider == "vertex" and self.region is not None)
        if not (_matches(r"[a-z0-9-]+", self.region) if has_region else self.region is None):
            message = "bedrock needs a `region`, such as us-east-1; but for vertex, no other provider has one"
            raise BuildError(message, "", Whereabouts(key="region"))
        if not (_matches(r"[a-z0-9][a-z0-9.:-]*", self.project) if self.provider == "vertex" else self.project is None):
            message = "vertex needs the id of a `project`, and no other provider has one"
            raise BuildError(message, "", Whereabouts(key="project"))
        if self.provider == "azure" and self.base_url is None:
            raise _bad_setting("base_url", "is needed for azure", "Write it as https://RESOURCE.openai.azure.com.")

    def _check_sign_in(self) -> None:
        if self.api_key_env is not None and not _matches(r"[A-Z_][A-Z0-9_]*", self.api_key_env):
            fault = "must name a variable in capitals, such as OPENAI_API_KEY, and not hold the key"
            raise _bad_setting("api_key_env", fault)
        if self.api_key_header is not None and not _is_header(self.api_key_header, "key"):
            raise _bad_setting("api_key_header", "must be the name of a header, such as api-key")
        if self.token is not None and not callable(self.token):
            raise _bad_setting("token", "must be a function that gives the current token, and not the token")
        if len(given := [key for key in ("api_key_env", "token", "token_file") if getattr(self, key)]) > 1:
            raise _bad_setting(given[1], f"can't be used with `{given[0]}`", "Keep one way to sign in.")
        for key in ("token_file", "client_certificate", "client_key"):
            if (path := getattr(self, key)) is None:
                continue
            if not isinstance(path, str | os.PathLike) or not os.path.isabs(os.path.expanduser(path)):
                raise _bad_setting(key, "must be the whole path of a file, from `/` or `~`")
            object.__setattr__(self, key, os.fspath(path))
        if self.client_key and not self.client_certificate:
            raise _bad_setting("client_key", "needs a `client_certificate`")

    def _check_settings(self) -> None:
        """No message repeats a value, since a key may have been pasted in its place."""
        if not _matches(r"[^\x00-\x1f\x7f]{1,2048}", self.name):
            raise _bad_setting("name", "must be one line of text")
        if self.reasoning not in (None, "low", "medium", "high") and not _is_count(self.reasoning, 1):
            raise _bad_setting("reasoning", "must be low, medium, high or a number of tokens")
        if self.max_tokens is not None and not _is_count(self.max_tokens, 1):
            raise _bad_setting("max_tokens", "must be a whole number from 1 up")
        if self.context is not None and not (_is_count(self.context, 1) and self.provider == "ollama"):
            raise _bad_setting("context", "must be a number of tokens, and is for ollama alone")
        if not _is_count(self.retries, 0):
            raise _bad_setting("retries", "must be a whole number from 0 up")
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise _bad_setting("timeout", "must be a positive number of seconds")
        if not all(_is_header(name, value) for name, value in self.headers.items()):
            raise _bad_setting("headers", "must be plain ASCII, one line each, and can't set Host or the body's length")
        if reserved := _RESERVED.intersection(self.parameters):
            raise _bad_setting("parameters", f"can't set `{min(reserved)}`", "The agent's definition decides that.")
        try:  # copied, so that what the manifest says of them stays true
            object.__setattr__(self, "parameters", json.loads(json.dumps(dict(self.parameters), allow_nan=False)))
        except (TypeError, ValueError):
            raise _bad_setting("parameters", "must be JSON data") from None

    @cached_property
    def _target(self) -> Target:
        preset = preset_for(self.provider, self.base_url)
        base_url = preset.base_url.format(region=self.region) if self.base_url is None else self.base_url
        if self.project:
            base_url = vertex_url(self.base_url, self.project, self.region or "global")
        # A provider's usual key goes only to its usual address.
        has_own_way = self.token or self.token_file or is_elsewhere(self.provider, self.base_url)
        usual_key = None if has_own_way else preset.api_key_env
        traits = self._traits()
        best_api = (self.reasoning and traits.api_when_reasoning) or traits.api
        certificate = ClientCertificate(self.client_certificate, self.client_key) if self.client_certificate else None
        return Target(
            provider=self.provider,
            name=self.name,
            preset=preset,
            traits=traits,
            api=self.api or (best_api if best_api and best_api in preset.apis else preset.apis[0]),
            address=_address(base_url),
            key_variable=self.api_key_env or usual_key,
            key_header=self.api_key_header,
            token=self.token,
            token_file=self.token_file,
            certificate=certificate,
            region=self.region,
            context=self.context,
            temperature=self.temperature,
            max_tokens=self.max_tokens,
            reasoning=self.reasoning,
            constrained=self.constrained,
            cache=self.cache,
            timeout=self.timeout,
            headers=self.headers,
            parameters=self.parameters,
        )

    def _traits(self) -> Traits:
        if self.provider in ("openai", "azure") and not _CHAT_ONLY.isdisjoint(self.parameters):
            return Traits(api="chat")
        traits = traits_of(self.provider, self.name)
        if self.provider == "openai" and is_elsewhere(self.provider, self.base_url):  # it may speak only Chat
            return replace(traits, api=None, api_when_reasoning=None)
        return replace(traits, schemas=None) if self.provider == "bedrock" else traits

    @cached_property
    def _sender(self) -> Model:
        from governed.models.http.exchange import Exchange

        return Retrying(Exchange(self._target), self.retries)


def model_named(text: str, **settings: Any) -> ProviderModel:
    """From "provider:name". Any other text, such as "qwen3:8b", names a model of the local Ollama."""
    provider, colon, name = text.partition(":")
    if colon and provider in PRESETS:
        return ProviderModel(provider, name, **settings)
    return ProviderModel("ollama", text, **settings)


def _bad_setting(key: str, fault: str, advice: str = "") -> BuildError:
    return BuildError(f"`{key}` {fault}", advice, Whereabouts(key=key))


def _is_header(name: str, value: str) -> bool:
    is_allowed = _matches(r"(?i)(?!(host|content-length|transfer-encoding)$)[a-z0-9_-]+", name)
    return is_allowed and _matches(r"[!-~]([ -~]*[!-~])?", value)


def _address(base_url: str) -> SplitResult:
    try:
        parts = urlsplit(base_url) if _matches(r"[!-~]+", base_url) else None
        if parts is None or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise _bad_setting("base_url", "isn't an HTTP or HTTPS URL", "Write it as https://host/v1.") from None
    if "@" in parts.netloc:
        raise _bad_setting("base_url", "can't hold a password", "Name the key's variable in `api_key_env`.")
    return parts


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _is_count(value: object, least: int) -> bool:
    return type(value) is int and value >= least
