"""Messages, and the models that answer them: providers over HTTP, wrappers round them, and a scripted one."""

from typing import TYPE_CHECKING

from governed.lazy import lazily
from governed.models.images import Image
from governed.models.messages import Message, ToolCall, Usage
from governed.models.model import Model, Reply, Request
from governed.models.scripted import ScriptedModel

if TYPE_CHECKING:
    from governed.models.providers.provider import ProviderModel, model_named
    from governed.models.wrappers.fallback import Fallback
    from governed.models.wrappers.inline_tools import InlineTools
    from governed.models.wrappers.prefix_guard import PrefixGuard
    from governed.models.wrappers.switch import Switch
else:
    __getattr__ = lazily(
        __name__,
        {
            "wrappers.inline_tools": ("InlineTools",),
            "wrappers.prefix_guard": ("PrefixGuard",),
            "providers.provider": ("ProviderModel", "model_named"),
            "wrappers.fallback": ("Fallback",),
            "wrappers.switch": ("Switch",),
        },
    )

__all__ = [
    "Fallback",
    "Image",
    "InlineTools",
    "Message",
    "Model",
    "PrefixGuard",
    "ProviderModel",
    "Reply",
    "Request",
    "ScriptedModel",
    "Switch",
    "ToolCall",
    "Usage",
    "model_named",
]
