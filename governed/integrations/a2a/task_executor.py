"""A task is a run, a context is a thread, and a pause is `input-required`."""

from __future__ import annotations

import json
from contextlib import aclosing
from typing import Any

from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus

from governed.agent import Result
from governed.agent.definition import compiled
from governed.agent.run_events import Ended, TextDelta
from governed.errors import InputError, RefusedError
from governed.integrations.a2a.numbers import has_inexact
from governed.integrations.web.service import Service
from governed.policy.principal import Principal
from governed.runtime.state.results import StoredResult

_ANSWER = "answer"  # the id of the one artifact
_STATES = {
    "running": TaskState.TASK_STATE_WORKING,
    "paused": TaskState.TASK_STATE_INPUT_REQUIRED,
    "terminated": TaskState.TASK_STATE_REJECTED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}


class TaskExecutor(AgentExecutor):
    def __init__(self, service: Service) -> None:
        self._service = service

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        principal: Principal = context.call_context.state["principal"]
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        await task.start_work()
        try:
            if (result := await self._service.of_task(task.task_id, principal)) is None:
                ended = await self._start(context, context.message, principal, task)
                result = await self._service.ended(ended, principal)
            elif not await self._service.waiting(result.run):  # a message is no approval, whatever it says
                await self._service.go_on(result.run, principal)
                result = await self._service.of_task(task.task_id, principal) or result
        except (InputError, RefusedError) as error:
            return await task.reject(task.new_agent_message([new_text_part(error.message)]))
        return await self._report(result, task)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """The SDK then cancels `execute`, and with it a run that is under way."""
        assert context.task_id and context.context_id
        principal: Principal = context.call_context.state["principal"]
        stored = await self._service.of_task(context.task_id, principal)
        if stored and await self._service.is_paused(stored.run):
            await self._service.abandon(stored.run, principal)
        elif stored and stored.status == "running" and stored.run not in self._service.engine.scheduler().runs:
            await self._service.cancel(stored.run, principal)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def _start(self, context: RequestContext, message: Message, who: Principal, task: TaskUpdater) -> Result[Any]:
        skill = message.metadata.fields["skill"].string_value if "skill" in message.metadata.fields else None
        options, streamed = self._service.options(who, context.context_id, skill), False
        async with aclosing(self._service.stream(self._input(context, message), options, task.task_id)) as events:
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

    async def _report(self, result: StoredResult, task: TaskUpdater) -> None:
        if result.status == "completed":
            await task.add_artifact([_output(result)], _ANSWER, last_chunk=True)  # in place of the streamed text
            return await task.complete()
        return await task.update_status(_state_of(result), task.new_agent_message([_explanation(result)]))


def task_of(result: StoredResult) -> Task:
    task = Task(id=result.served.task, context_id=result.thread)
    if result.status == "completed":
        task.status.state = TaskState.TASK_STATE_COMPLETED
        task.artifacts.append(Artifact(artifact_id=_ANSWER, parts=[_output(result)]))
    else:
        told = Message(message_id=f"{result.run}-{result.status}", role=Role.ROLE_AGENT, parts=[_explanation(result)])
        task.status.CopyFrom(TaskStatus(state=_state_of(result), message=told))
    task.status.timestamp.FromMicroseconds(int(result.time * 1e6))
    return task


def _state_of(result: StoredResult) -> TaskState:
    """A2A lets no failed task go on, so one whose server stopped asks for a message."""
    return _STATES["paused" if result.was_stopped else result.status]


def _output(result: StoredResult) -> Part:
    output = json.loads(result.output or "null")
    output = json.dumps(output, ensure_ascii=False) if has_inexact(output) else output
    return new_text_part(output) if isinstance(output, str) else new_data_part(output)


def _explanation(result: StoredResult) -> Part:
    if result.was_stopped:
        return new_text_part(f"{result.reason} To go on, send any message to this task.")
    if result.status != "paused":
        return new_text_part(result.reason)
    calls = ", ".join(result.approvals)
    return new_text_part(f"{result.reason} Once a person has answered {calls}, send any message to this task.")
