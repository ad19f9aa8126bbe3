"""The providers, as data. `traits.py` has what differs between the models of one provider."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from governed.models.providers.traits import SchemaSupport, Template


@dataclass(frozen=True, slots=True)
class Preset:
    base_url: str
    api_key_env: str | None
    apis: tuple[str, ...] = ("chat",)  # the first is the default
    # Which output schemas it enforces: a strict subset, even beside tools; any, but then no tool can be called; none.
    schemas: SchemaSupport = "none"
    headers: Mapping[str, str] = field(default_factory=dict)
    key_header: tuple[str, str] | None = None  # in place of the format's own
    if_unknown: str = "Check the model's `name`, and `base_url`."
    if_unreachable: str = "Check that the server is running, and `base_url`."
    # The rest are the dialects of Chat Completions.
    always: Template = field(default_factory=lambda: {"stream_options": {"include_usage": True}})
    reasoning_on: Template = field(default_factory=lambda: {"reasoning_effort": "$effort"})
    reasoning_off: Template = field(default_factory=dict)
    cache: Template = field(default_factory=dict)
    max_tokens_key: str = "max_tokens"
    call_ids: str = r"[!-~]{1,40}"


_THINKING = {"thinking": {"type": "enabled"}}
_NO_THINKING = {"thinking": {"type": "disabled"}}

PRESETS = {
    "ollama": Preset(
        "http://127.0.0.1:11434",
        None,
        ("ollama", "chat", "responses", "messages"),
        schemas="alone",
        if_unknown="Get it with `ollama pull {name}`.",
        if_unreachable="Start it with `ollama serve`, or set `base_url`.",
        reasoning_off={"reasoning_effort": "none"},
    ),
    "openai": Preset(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        ("chat", "responses"),
        schemas="strict",
        cache={"prompt_cache_key": "$prefix"},
        max_tokens_key="max_completion_tokens",
    ),
    "anthropic": Preset("https://api.anthropic.com", "ANTHROPIC_API_KEY", ("messages",), schemas="strict"),
    "gemini": Preset("https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY", ("gemini",), "alone"),
    "bedrock": Preset("https://bedrock-runtime.{region}.amazonaws.com", None, ("converse",)),
    "azure": Preset(
        "",
        None,
        ("responses", "chat"),
        schemas="strict",
        key_header=("api-key", "{key}"),
        if_unknown="On Azure, `name` is the name of the deployment. Check it, and `base_url`.",
        max_tokens_key="max_completion_tokens",
    ),
    "vertex": Preset(
        "",
        None,
        ("gemini", "messages"),
        schemas="alone",
        if_unknown="Check the model's `name`, and that it is enabled in this `project` and `region`.",
    ),
    "deepseek": Preset(
        "https://api.deepseek.com", "DEEPSEEK_API_KEY", reasoning_on=_THINKING, reasoning_off=_NO_THINKING
    ),
    "kimi": Preset(
        "https://api.moonshot.ai/v1",
        "MOONSHOT_API_KEY",
        reasoning_on=_THINKING,
        reasoning_off=_NO_THINKING,
        call_ids=r"[!-~]{1,128}",
    ),
    "openrouter": Preset(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        headers={"X-Title": "Governed"},
        reasoning_on={"reasoning": {"effort": "$effort"}},
        cache={"cache_control": {"type": "ephemeral"}},
    ),
    "perplexity": Preset(
        "https://api.perplexity.ai", "PERPLEXITY_API_KEY", ("chat", "responses"), schemas="alone", always={}
    ),
    "mistral": Preset(
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        schemas="alone",
        always={},
        reasoning_on={"reasoning_effort": "high"},  # the one effort that all its models take
        cache={"prompt_cache_key": "$prefix"},
        call_ids=r"[A-Za-z0-9]{9}",
    ),
    "qwen": Preset(
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        reasoning_on={"enable_thinking": True, "thinking_budget": "$budget"},
        reasoning_off={"enable_thinking": False},
    ),
}

# `openai` at another address, where only what all such servers understand is sent.
COMPATIBLE = Preset("", None, PRESETS["openai"].apis, schemas="alone")


def filled(template: Template, values: Mapping[str, Any]) -> dict[str, Any]:
    def fill(value: Any) -> Any:
        if isinstance(value, Mapping):
            return filled(value, values)
        return values.get(value, value) if isinstance(value, str) else value

    return {key: fill(value) for key, value in template.items()}
