"""Reads the `model:` key of an agent file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from governed.errors import BuildError, whereabouts
from governed.formats.node import DocumentNode
from governed.models.messages import ToolCall
from governed.models.model import Model
from governed.models.providers.presets import PRESETS
from governed.models.providers.provider import ProviderModel, model_named
from governed.models.scripted import ScriptedModel, Step
from governed.models.wrappers.fallback import Fallback
from governed.models.wrappers.inline_tools import InlineTools
from governed.models.wrappers.prefix_guard import PrefixGuard


def read_model(node: DocumentNode) -> Model:
    """A mapping, a name such as `openai:gpt-6-luna`, or a list of those: the first, and then its fallbacks."""
    models = [_model(item) for item in node.items()]
    if not models:
        node.fail("`model` is empty", "Name a model, or remove the key.")
    return models[0] if len(models) == 1 else Fallback(*models)


def _model(node: DocumentNode) -> Model:
    if isinstance(node.value, str):
        return _built(node, model_named, node.text())
    keys = node.mapping()
    provider = keys["provider"].choice((*PRESETS, "scripted")) if "provider" in keys else "ollama"
    if provider == "scripted":
        script = node.mapping(("provider", "script"), required=("script",))["script"]
        return ScriptedModel([_step(step) for step in script.items()])
    node.mapping((*_SETTINGS, *_WRAPPERS, "provider"), required=("name",))
    settings = {key: read(keys[key]) for key, read in _SETTINGS.items() if key in keys}
    model = _built(node, ProviderModel, provider, **settings)
    for key, wrapper in _WRAPPERS.items():
        if key in keys and keys[key].boolean():
            model = wrapper(model)
    return model


def _built(node: DocumentNode, build: Callable[..., Model], *arguments: Any, **settings: Any) -> Model:
    try:
        return build(*arguments, **settings)
    except BuildError as error:
        keys = node.mapping() if settings else {}
        keys.get(whereabouts(error).key, node).fail(error.message, error.advice)


def _reasoning(node: DocumentNode) -> str | int | None:
    if node.text()[:1].isdigit():
        return node.count(least=1)
    return None if node.text() == "false" or node.choice(("off", "low", "medium", "high")) == "off" else node.text()


def _step(node: DocumentNode) -> Step:
    if isinstance(node.value, str):
        return node.text()
    calls = (item.mapping(("tool", "arguments"), required=("tool",)) for item in node.items())
    return [ToolCall(call["tool"].text(), call["arguments"].data() if "arguments" in call else {}) for call in calls]


_WRAPPERS: dict[str, Callable[[Model], Model]] = {"inline_tools": InlineTools, "prefix_guard": PrefixGuard}
_SETTINGS: dict[str, Callable[[DocumentNode], Any]] = {
    "name": DocumentNode.text,
    "base_url": DocumentNode.text,
    "api_key_env": DocumentNode.text,
    "api": DocumentNode.text,
    "region": DocumentNode.text,
    "project": DocumentNode.text,
    "api_key_header": DocumentNode.text,
    "token_file": DocumentNode.text,
    "client_certificate": DocumentNode.text,
    "client_key": DocumentNode.text,
    "context": DocumentNode.count,
    "temperature": lambda node: float(node.number()),
    "max_tokens": DocumentNode.count,
    "reasoning": _reasoning,
    "constrained": DocumentNode.boolean,
    "cache": DocumentNode.boolean,
    "retries": DocumentNode.count,
    "timeout": lambda node: node.seconds() if node.text()[-1:].isalpha() else float(node.number()),
    "headers": lambda node: {name: value.text() for name, value in node.mapping().items()},
    "parameters": lambda node: {name: value.data() for name, value in node.mapping().items()},
}
