"""What differs between the models of one provider, as one table. The first row that matches a model's name counts.

The rows follow the makers' SDKs and API references. Each family's last row takes the models that are yet to come, which
are likeliest to behave as the newest do. A name that no row matches is asked in the provider's plainest way.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

Template = Mapping[str, Any]  # `$effort`, `$budget` and `$prefix` stand for the request's own values
SchemaSupport = Literal["strict", "alone", "none"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Traits:
    api: str | None = None  # in place of the provider's first, if the provider has it
    api_when_reasoning: str | None = None
    reasoning_as: Literal["effort", "budget", "either"] = "either"
    always_reasons: bool = False  # even when it isn't asked to
    temperature: Literal["always", "unless_reasoning", "never"] = "always"  # when it may be sent
    output_tokens: int | None = None  # the most in one reply, for the APIs that have no default
    binds_reasoning: bool = False  # signed reasoning is refused once anything before it has changed
    schemas: SchemaSupport | None = None  # in place of the provider's
    most_unions: int | None = None  # in a strict schema
    cache_points: Literal["anywhere", "after_text", "none"] = "none"  # on Bedrock
    reasoning_on: Template | None = None  # in place of the provider's
    reasoning_off: Template | None = None
    refused_keys: tuple[str, ...] = ()


PLAIN = Traits()

_CLAUDE = ("anthropic", "bedrock", "vertex")
_GPT = ("openai", "azure")
_GEMINI = ("gemini", "vertex")


def _claude(**own: Any) -> Traits:
    shared = Traits(
        api="messages", temperature="unless_reasoning", schemas="strict", most_unions=16, cache_points="anywhere"
    )
    return replace(shared, **own)


_TABLE: tuple[tuple[tuple[str, ...], str, Traits], ...] = (
    (_CLAUDE, r"claude-\w+-4-5", _claude(reasoning_as="budget", output_tokens=64_000)),
    (_CLAUDE, r"claude-\w+-4-6", _claude(output_tokens=128_000)),
    (_CLAUDE, r"claude-\w+-4-[789]\b", _claude(reasoning_as="effort", temperature="never", output_tokens=128_000)),
    (_CLAUDE, r"claude-(v?[1-4]|instant|\w+-4\b)", _claude(reasoning_as="budget")),
    (
        _CLAUDE,
        r"claude-",
        _claude(reasoning_as="effort", temperature="never", output_tokens=128_000, binds_reasoning=True),
    ),
    (("bedrock",), r"anthropic\.", Traits(reasoning_as="budget", cache_points="anywhere")),
    (("bedrock",), r"amazon\.nova", Traits(cache_points="after_text")),
    (_GPT, r"^gpt-([34]|oss|5-chat)", PLAIN),
    (_GPT, r"^(gpt-|o\d).*-(pro|codex)\b", Traits(api="responses", always_reasons=True, temperature="never")),
    (_GPT, r"^gpt-5\.[123]\b", Traits(temperature="unless_reasoning")),
    (_GPT, r"^gpt-5\.4\b", Traits(api_when_reasoning="responses", temperature="unless_reasoning")),
    (_GPT, r"^(gpt-5(\.5)?(-|$)|o\d)", Traits(always_reasons=True, temperature="never")),
    # On Chat Completions these refuse tools while they reason.
    (_GPT, r"^gpt-\d", Traits(api="responses", always_reasons=True, temperature="never")),
    (_GEMINI, r"gemini-2\.5", Traits(reasoning_as="budget")),
    (
        ("kimi",),
        r"^kimi-k[3-9]",
        Traits(reasoning_on={"reasoning_effort": "high"}, reasoning_off={"reasoning_effort": "low"}),
    ),
    (("kimi",), r"^kimi-k2\.7|thinking", Traits(reasoning_on={}, reasoning_off={})),
    (("qwen",), r"thinking|^qwq|^qvq|^qwen(3\.[89]|[4-9])[\d.]*-max", Traits(reasoning_off={})),
    (("mistral",), r"^magistral", Traits(reasoning_on={})),
    # Perplexity serves other makers' models, and tools, only through Responses.
    (("perplexity",), r"/", Traits(api="responses", schemas="none", refused_keys=("include",))),
)


def traits_of(provider: str, name: str) -> Traits:
    matching = (traits for providers, pattern, traits in _TABLE if provider in providers and re.search(pattern, name))
    return next(matching, PLAIN)
