"""A task is a run, a context is a thread, and a pause is `input-required`."""

from __future__ import annotations

import json
from contextlib import aclosing
from typing import Any

from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import Message, TaskState

from governed.agent import Result
from governed.agent.definition import compiled
from governed.agent.run_events import Ended, TextDelta
from governed.errors import InputError, RefusedError
from governed.integrations.a2a.numbers import has_inexact
from governed.integrations.web.service import Service, reason_of
from governed.policy.principal import Principal

_ANSWER = "answer"  # the id of the one artifact
_STATES = {
    "paused": TaskState.TASK_STATE_INPUT_REQUIRED,
    "terminated": TaskState.TASK_STATE_REJECTED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}


class TaskExecutor(AgentExecutor):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._paused: dict[str, Result[Any]] = {}  # by task

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        principal: Principal = context.call_context.state["principal"]
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await task.start_work()
        try:
            if (result := self._paused.pop(task.task_id, None)) is None:
                result = await self._start(context, context.message, principal, task)
            elif not await self._service.waiting(result.run_id):  # a message is no approval, whatever it says
                result = await self._service.resume(result.run_id, principal)
        except (InputError, RefusedError) as error:
            return await task.reject(task.new_agent_message([new_text_part(error.message)]))
        return await self._report(result, task)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """The SDK then cancels `execute`, and with it a run that is under way."""
        assert context.task_id and context.context_id
        if paused := self._paused.pop(context.task_id, None):
            await self._service.abandon(paused.run_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def _start(self, context: RequestContext, message: Message, who: Principal, task: TaskUpdater) -> Result[Any]:
        skill = message.metadata.fields["skill"].string_value if "skill" in message.metadata.fields else None
        options, streamed = self._service.options(who, context.context_id, skill), False
        async with aclosing(self._service.stream(self._input(context, message), options)) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    await task.add_artifact([new_text_part(event.text)], _ANSWER, append=streamed)
                    streamed = True
                elif isinstance(event, Ended):
                    return event.result
        raise RefusedError("the run ended before it had started")

    def _input(self, context: RequestContext, message: Message) -> Any:
        typed, data = compiled(self._service.agent).input, get_data_parts(message.parts)
        if typed.schema is not None and len(data) == len(message.parts) == 1:
            if has_inexact(data[0]):
                raise InputError("a number past 2^53 is rounded in a data part; send the JSON as a text part")
            return data[0]
        if not all(part.HasField("text") for part in message.parts):
            raise InputError(f"this agent takes text{'' if typed.schema is None else ', or one data part'}")
        return typed.parse(context.get_user_input())

    async def _report(self, result: Result[Any], task: TaskUpdater) -> None:
        if result.status == "completed":
            output = self._service.output(result)
            output = json.dumps(output, ensure_ascii=False) if has_inexact(output) else output
            part = new_text_part(output) if isinstance(output, str) else new_data_part(output)
            await task.add_artifact([part], _ANSWER, last_chunk=True)  # in place of the text that was streamed
            return await task.complete()
        told = reason_of(result)
        if result.status == "paused":
            self._paused[task.task_id] = result
            calls = ", ".join(request.call for request in result.approvals)
            told += f" Once a person has answered {calls}, send any message to this task."
        return await task.update_status(_STATES[result.status], task.new_agent_message([new_text_part(told)]))
