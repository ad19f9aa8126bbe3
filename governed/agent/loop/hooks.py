"""Hooks: your own changes to what a model is sent and what it says. The guard comes after them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypeVar

from governed.errors import InputError
from governed.guard.interceptors import Points
from governed.models.messages import Message, ToolCall
from governed.models.model import Model, Reply, Request, Wrapper
from governed.tools.context import Context
from governed.tools.threads import settled

T = TypeVar("T")
Changed: TypeAlias = T | Awaitable[T | None] | None


class Hook:
    """Override any of these, sync or async. None leaves things as they are. A hook that raises fails the run."""

    def before_request(self, ctx: Context, request: Request) -> Changed[Request]:
        """Change its messages, instructions, tools or output schema. It is a copy, made for this request alone."""
        return None

    def stream(self, ctx: Context, chunks: AsyncIterator[str]) -> AsyncIterator[str]:
        """An async generator. What it yields is what is streamed, and becomes the reply's text."""
        return chunks

    def after_reply(self, ctx: Context, message: Message) -> Changed[Message]:
        """Its text has been streamed by now. Its calls have yet to meet the guard."""
        return None

    def after_tool(self, ctx: Context, call: ToolCall, text: str) -> Changed[str]:
        """`text` is what the model is about to be told: a result, an error or a denial."""
        return None


class Hooks(Points):
    def __init__(self, members: Iterable[object] = ()) -> None:
        super().__init__(members, Hook)
        self._touch_models = any(self.at[point] for point in ("before_request", "stream", "after_reply"))

    def around(self, model: Model) -> Model:
        return _Hooked(model, self) if self._touch_models else model

    async def after_tool(self, context: Context, message: Message) -> Message:
        return replace(message, text=await self.applied("after_tool", message.text, context, message.answers))

    async def applied(self, point: str, subject: T, *arguments: Any) -> T:
        for name, hook in self.at[point]:
            changed = await settled(hook(*arguments, subject))
            if not isinstance(changed, type(subject) | None):
                wanted = type(subject).__name__
                raise InputError(f"{name}.{point} returned {type(changed).__name__}", f"Return a {wanted}, or None.")
            subject = subject if changed is None else changed
        return subject


class _Hooked(Wrapper):
    """Inside the seam, so that the journal holds the changed reply and a resumed run doesn't change it twice."""

    def __init__(self, model: Model, hooks: Hooks) -> None:
        super().__init__(model)
        self._hooks = hooks

    async def respond(self, request: Request) -> Reply:
        copy = _with_content(request, request)
        request = _with_content(request, await self._hooks.applied("before_request", copy, request.context))
        reply = await (self._streamed(request) if self._hooks.at["stream"] else self._models[0]._attempt(request))
        return replace(reply, message=await self._hooks.applied("after_reply", reply.message, request.context))

    async def _streamed(self, request: Request) -> Reply:
        queue: asyncio.Queue[str | None] = asyncio.Queue()

        def on_delta(channel: Literal["text", "reasoning"], text: str) -> None:
            if channel == "text":
                queue.put_nowait(text)
            elif request.on_delta:
                request.on_delta(channel, text)

        async def arriving() -> AsyncIterator[str]:
            streamed = 0
            while (text := await queue.get()) is not None:
                streamed += len(text)
                yield text
            if rest := asking.result().message.text[streamed:]:  # from a model that doesn't stream
                yield rest

        asking = asyncio.create_task(self._models[0]._attempt(replace(request, on_delta=on_delta)))
        asking.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            chunks, kept = arriving(), []
            for _, hook in self._hooks.at["stream"]:
                chunks = hook(request.context, chunks)
            async for text in chunks:
                kept.append(text)
                if text and request.on_delta:
                    request.on_delta("text", text)
            reply = await asking
        finally:
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)
        return replace(reply, message=replace(reply.message, text="".join(kept)))


def _with_content(request: Request, content: Request) -> Request:
    """A hook chooses what is said. Where it goes, and how it is recorded, stay the run's."""
    return replace(
        request,
        messages=list(content.messages),
        instructions=list(content.instructions),
        tools=list(content.tools),
        output_schema=content.output_schema,
    )
