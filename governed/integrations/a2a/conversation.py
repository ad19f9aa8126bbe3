"""One run's conversation with one remote agent.

Its ids are kept here and never shown to the model, which could otherwise name another user's task.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from typing import Any

import httpx
from a2a.client import A2ACardResolver, A2AClientError, Client, ClientConfig, ClientFactory
from a2a.helpers import get_data_parts, new_text_message
from a2a.types import CancelTaskRequest, GetTaskRequest, Part, Role, SendMessageRequest, StreamResponse, TaskState
from a2a.utils.errors import A2AError

from governed.errors import ToolError
from governed.formats.text import quoted
from governed.guard.signals import Unanswered
from governed.integrations.a2a.numbers import with_inexact_named
from governed.integrations.endpoint import Endpoint, TurnedAway, cause_of

_UNDER_WAY = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
_POLL_SECONDS = 0.5
_CANCEL_SECONDS = 2
_OWN_SHARE = 0.95  # of the call's time. The guard's timer can't tell whether the message has left.


class RemoteConversation:
    def __init__(self, name: str, endpoint: Endpoint, proxy: str | None) -> None:
        self._name, self._endpoint, self._proxy = name, endpoint, proxy
        self._http: Any = None
        self._client: Client | None = None
        self._context = ""
        self._asking = ""  # the task that waits for our next message
        self._one_at_a_time = asyncio.Lock()

    async def send(self, text: str, seconds: float) -> str:
        """`seconds` is the call's time. If it runs out before the message has left, the call is a plain error."""
        async with AsyncExitStack() as turn:
            try:
                async with asyncio.timeout(seconds * _OWN_SHARE):
                    await turn.enter_async_context(self._one_at_a_time)
                    self._client = client = self._client or await self._connect()
            except TimeoutError:
                raise ToolError(f"The agent {self._name} wasn't ready in time, so nothing was sent.") from None
            except Exception as error:
                raise ToolError(await self._failed(error)) from None
            reply = _Reply()
            try:
                await self._exchange(client, text, reply)
            except asyncio.CancelledError:
                await self._withdraw(reply.task)
                raise
            except Exception as error:
                await self._withdraw(reply.task)
                failure = ToolError if not reply.task and _was_refused(error) else Unanswered
                raise failure(await self._failed(error)) from None
            is_asking = reply.state == TaskState.TASK_STATE_INPUT_REQUIRED
            self._context, self._asking = reply.context or self._context, reply.task if is_asking else ""
        if reply.state == TaskState.TASK_STATE_UNSPECIFIED:
            raise Unanswered(f"The agent {self._name} didn't say how its task ended.")
        if is_asking:
            return f"{self._name} needs more input, and takes your next message as the answer.\n{reply.text}"
        if reply.state != TaskState.TASK_STATE_COMPLETED:
            state = TaskState.Name(reply.state).removeprefix("TASK_STATE_").lower()
            raise ToolError(f"The task of {self._name} ended as {state}. {reply.text}".strip())
        return reply.text

    async def aclose(self) -> None:
        http, self._http, self._client = self._http, None, None
        if http:
            await http.aclose()

    async def _failed(self, error: Exception) -> str:
        await self.aclose()
        return self._endpoint.scrubbed(f"The agent {self._name} failed: {cause_of(error)}.")

    async def _exchange(self, client: Client, text: str, reply: _Reply) -> None:
        message = new_text_message(text, context_id=self._context, task_id=self._asking, role=Role.ROLE_USER)
        self._asking = ""
        async for event in client.send_message(SendMessageRequest(message=message)):
            reply.take(event)
        while reply.state in _UNDER_WAY:
            await asyncio.sleep(_POLL_SECONDS)
            reply.take(StreamResponse(task=await client.get_task(GetTaskRequest(id=reply.task))))

    async def _connect(self) -> Client:
        """The card says where to send messages, and the token with them. Only the reviewed origin will do."""
        self._http = self._http or self._endpoint.client(httpx, self._proxy)
        parameters = {"params": httpx.URL(self._endpoint.url).params}
        card = await A2ACardResolver(self._http, self._endpoint.shown).get_agent_card(http_kwargs=parameters)
        offered = [*card.supported_interfaces]
        reviewed = [each for each in offered if _origin(each.url) == _origin(self._endpoint.url)]
        if offered and not reviewed:
            raise ToolError(f"its card points to {quoted(offered[0].url)}, which isn't where the manifest says it is")
        del card.supported_interfaces[:]
        card.supported_interfaces.extend(reviewed)
        config = ClientConfig(httpx_client=self._http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
        return ClientFactory(config).create(card)

    async def _withdraw(self, task: str) -> None:
        if self._client and task:
            with suppress(Exception):  # the call stands as unknown whatever the agent says
                await asyncio.wait_for(self._client.cancel_task(CancelTaskRequest(id=task)), _CANCEL_SECONDS)


class _Reply:
    """A task, as the events so far describe it."""

    def __init__(self) -> None:
        self.task = self.context = self._said = ""
        self.state: Any = TaskState.TASK_STATE_UNSPECIFIED
        self._artifacts: dict[str, str] = {}

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (*self._artifacts.values(), self._said)))

    def take(self, event: StreamResponse) -> None:
        if event.HasField("message"):
            self.context, self._said = event.message.context_id, _text(event.message.parts)
            self.state = TaskState.TASK_STATE_COMPLETED
        elif event.HasField("task"):
            self._artifacts = {each.artifact_id: _text(each.parts) for each in event.task.artifacts}
            self._update(event.task.id, event.task)
        elif event.HasField("status_update"):
            self._update(event.status_update.task_id, event.status_update)
        elif event.HasField("artifact_update"):
            artifact = event.artifact_update.artifact
            before = self._artifacts.get(artifact.artifact_id, "") if event.artifact_update.append else ""
            self._artifacts[artifact.artifact_id] = before + _text(artifact.parts)

    def _update(self, task: str, news: Any) -> None:
        self.task, self.context = task, news.context_id
        self.state, self._said = news.status.state, _text(news.status.message.parts)


def _was_refused(error: Exception) -> bool:
    """Whether a message is known to have been turned down, or never to have arrived."""
    match error.__cause__:
        case httpx.ConnectError() | httpx.ConnectTimeout() | httpx.ProxyError():
            return True
        case httpx.HTTPStatusError(response=response):
            return not response.is_server_error
    is_agents_own = isinstance(error, A2AError) and not isinstance(error, A2AClientError)
    return is_agents_own or isinstance(error, TurnedAway)


def _text(parts: Iterable[Part]) -> str:
    return "".join(part.text if part.HasField("text") else f"\n{_described(part)}\n" for part in parts)


def _described(part: Part) -> str:
    if part.HasField("data"):
        return json.dumps(with_inexact_named(get_data_parts([part])[0]), ensure_ascii=False)
    return f"[a file, which isn't shown: {part.filename} {part.media_type} {part.url or f'{len(part.raw):,} bytes'}]"


def _origin(url: str) -> tuple[object, ...]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.raw_host, parsed.port
