"""The one interface that every model has: a request goes in, and a reply comes out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from governed.errors import BuildError
from governed.models.http.connections import Connections
from governed.models.http.failures import ProviderError
from governed.models.messages import Message, Usage, message_from_data, message_to_data, usage_to_data

OnDelta = Callable[[Literal["text", "reasoning"], str], None]


@dataclass(frozen=True, slots=True)
class ToolSchema:
    name: str
    description: str
    parameters: Mapping[str, Any]


class Attempt(NamedTuple):
    """One request that may have left the machine. Each gets an entry in the ledger."""

    endpoint: str
    model: str
    usage: Usage | None = None
    error: str = ""  # the class alone, since the text may hold anything


@dataclass(frozen=True, slots=True)
class Sending:
    """How a run has one request sent, and where each attempt at it is noted."""

    connections: Connections | None = None
    needs_usage: bool = False  # a budget counts tokens
    attempts: list[Attempt] = field(default_factory=list)


@dataclass(slots=True)
class Request:
    """A loop passes the same `messages` list at each step and only appends to it, so a model may cache its work."""

    messages: Sequence[Message]
    instructions: Sequence[str] = ()
    tools: Sequence[ToolSchema] = ()
    output_schema: Mapping[str, Any] | None = None
    quiet: bool = False  # its text is for the runtime, as a summary's is, and isn't streamed to the user
    # The rest is filled in by the run.
    step: int = 0  # how many requests this run has made of this model before
    proxy: str | None = None
    on_delta: OnDelta | None = None
    scratch: dict[Any, Any] = field(default_factory=dict)  # lasts as long as the run, for a model's caches
    context: Any = None  # the `Context` of the skill that asks, if one does
    _sending: Sending = field(default_factory=Sending)  # shared by every copy that a wrapper makes


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer to one request."""

    message: Message
    usage: Usage = field(default_factory=Usage)
    endpoint: str = ""  # which of the model's endpoints answered, and under which model name
    model: str = ""


class Model(ABC):
    """Subclass this for a model of your own."""

    @abstractmethod
    def endpoints(self) -> list[dict[str, Any]]:
        """Every place that a request can go, for the manifest: `provider`, `name` and `endpoint`, with no secret."""

    @abstractmethod
    async def respond(self, request: Request) -> Reply:
        """A whole reply, or a `ModelError`. Text goes to `request.on_delta` as it arrives."""

    def _code(self) -> Iterable[object]:
        """The user's functions that steer it, whose files define the agent too."""
        return ()


class Wrapper(Model):
    """A model that asks others, and so can reach all that they can."""

    def __init__(self, *models: Model) -> None:
        if not models:
            raise BuildError(f"{type(self).__name__} needs a model")
        for model in models:
            if not isinstance(model, Model):
                raise BuildError(f"{type(self).__name__}: expected a Model, not {model!r:.60}")
        self._models = models

    def endpoints(self) -> list[dict[str, Any]]:
        return [endpoint for model in self._models for endpoint in model.endpoints()]

    def _code(self) -> Iterable[object]:
        return [code for model in self._models for code in code_of(model)]


async def attempt(model: Model, request: Request) -> Reply:
    """How the run and each wrapper ask a model. The innermost notes where the request went."""
    attempts = sending_of(request).attempts
    known = len(attempts)
    try:
        reply = await model.respond(request)
    except BaseException as error:
        if len(attempts) == known:  # the request may have gone out all the same
            first = model.endpoints()[0]
            usage = error.usage if isinstance(error, ProviderError) else None
            attempts.append(Attempt(first["endpoint"], first["name"], usage, type(error).__name__))
        raise
    if len(attempts) == known:
        endpoint = reply.endpoint or model.endpoints()[0]["endpoint"]
        attempts.append(Attempt(endpoint, reply.model or model.endpoints()[0]["name"], reply.usage))
    return reply


def code_of(model: Model) -> Iterable[object]:
    return model._code()  # noqa: SLF001


def sending_of(request: Request) -> Sending:
    return request._sending  # noqa: SLF001


def send_by(request: Request, connections: Connections, *, needs_usage: bool) -> list[Attempt]:
    """Ready a request for one step of a run. Gives the list in which each attempt at it will be noted."""
    sending = Sending(connections, needs_usage)
    request._sending = sending  # noqa: SLF001
    return sending.attempts


def reply_to_data(reply: Reply) -> dict[str, Any]:
    message, usage = message_to_data(reply.message), usage_to_data(reply.usage)
    return {"message": message, "usage": usage, "endpoint": reply.endpoint, "model": reply.model}


def reply_from_data(data: Mapping[str, Any]) -> Reply:
    return Reply(message_from_data(data["message"]), Usage(**data["usage"]), data["endpoint"], data["model"])
