"""`Target`: where a provider's model is, and how it is asked."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, quote

from governed.errors import missing_extra
from governed.formats.canonical import digest
from governed.models.http.tls import ClientCertificate
from governed.models.providers.presets import COMPATIBLE, PRESETS, Preset
from governed.models.providers.traits import Traits

if TYPE_CHECKING:
    from governed.models.wires.wire import Wire


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)  # the address and the headers may hold secrets
class Target:
    """A `ProviderModel`'s settings, checked, and with the provider's defaults filled in."""

    provider: str
    name: str
    preset: Preset
    traits: Traits
    api: str
    address: SplitResult
    key_variable: str | None
    key_header: str | None
    token: Callable[[], object] | None
    token_file: str | None
    certificate: ClientCertificate | None
    region: str | None
    temperature: float | None
    max_tokens: int | None
    context: int | None
    reasoning: str | int | None
    constrained: bool | None
    cache: bool
    timeout: float
    headers: Mapping[str, str]
    parameters: Mapping[str, Any]

    def endpoints(self) -> list[dict[str, Any]]:
        entry = {"provider": self.provider, "name": self.name, "endpoint": self.endpoint}
        if self.key_variable:
            entry["api_key_env"] = self.key_variable
        if self.token_file:  # what a request carries off the machine is for a reviewer to see
            entry["token_file"] = self.token_file
        if self.parameters:  # one may switch on a tool of the provider's own, such as a web search
            entry["parameters"] = digest(json.dumps(self.parameters, sort_keys=True))
        return [entry]

    @cached_property
    def endpoint(self) -> str:
        """With no query, which may hold a secret."""
        address = self.address
        return f"{address.scheme}://{address.netloc.lower()}{address.path.rstrip('/')}"

    @property
    def who(self) -> str:
        return f"{self.name} at {self.endpoint}"

    @cached_property
    def issuer(self) -> str:
        """Names the model that signed a piece of reasoning."""
        return f"{self.api} {self.endpoint} {self.name}"

    @cached_property
    def wire(self) -> Wire:
        if self.api == "converse" and find_spec("botocore") is None:
            raise missing_extra("bedrock", "Bedrock")
        if self.provider == "vertex":
            on_vertex: Wire = import_module("governed.models.wires.vertex").WIRES[self.api]
            return on_vertex
        module = "anthropic_messages" if self.api == "messages" else self.api
        wire: Wire = import_module(f"governed.models.wires.{module}").WIRE
        return wire

    @cached_property
    def url(self) -> str:
        base = self.endpoint
        if self.provider in ("ollama", "anthropic"):  # people write their addresses with and without the version
            base = base.removesuffix("/v1") + ("" if self.api == "ollama" else "/v1")
        if (self.provider, self.api) == ("perplexity", "responses"):
            base = base.removesuffix("/v1") + "/v1"
        if self.provider == "azure" and self.address.path.rstrip("/") in ("", "/openai"):
            base = base.removesuffix("/openai") + "/openai/v1"
        model = quote(self.name.removeprefix("models/"), safe="@" if self.provider == "vertex" else "")
        path, _, own_query = self.wire.path.format(model=model).partition("?")
        query = "&".join(filter(None, (own_query, self.address.query)))
        return f"{base}{path}?{query}" if query else f"{base}{path}"


def preset_for(provider: str, base_url: str | None) -> Preset:
    if provider == "openai" and is_elsewhere(provider, base_url):
        return COMPATIBLE
    return PRESETS[provider]


def is_elsewhere(provider: str, base_url: str | None) -> bool:
    return base_url is not None and str(base_url).rstrip("/") != PRESETS[provider].base_url


def vertex_url(base_url: str | None, project: str, region: str) -> str:
    if region == "global":
        host = "aiplatform.googleapis.com"
    elif region in ("us", "eu"):
        host = f"aiplatform.{region}.rep.googleapis.com"
    else:
        host = f"{region}-aiplatform.googleapis.com"
    base = (base_url or f"https://{host}").rstrip("/").removesuffix("/v1")
    return f"{base}/v1/projects/{project}/locations/{region}"
