"""`Tasks`: the SDK's task store, over the state. Memory adds only the messages of this process's latest tasks."""

from __future__ import annotations

from a2a.server.context import ServerCallContext
from a2a.server.tasks import InMemoryTaskStore, TaskStore
from a2a.types import ListTasksRequest, ListTasksResponse, Task, TaskState
from msgspec.structs import replace

from governed.integrations.a2a.task_executor import task_of
from governed.integrations.web.service import Service
from governed.runtime.state.results import RUNS_KEPT, StoredResult

_LISTED = 10 * RUNS_KEPT  # paused tasks are kept beyond `RUNS_KEPT`


class Tasks(TaskStore):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._latest: dict[tuple[str, str], Task] = {}  # by user and id, oldest first

    async def save(self, task: Task, context: ServerCallContext) -> None:
        self._latest[context.user.user_name, task.id] = _copy_of(task)
        if len(self._latest) > RUNS_KEPT:
            del self._latest[next(iter(self._latest))]

    async def delete(self, task_id: str, context: ServerCallContext) -> None:
        self._latest.pop((context.user.user_name, task_id), None)

    async def get(self, task_id: str, context: ServerCallContext) -> Task | None:
        if task := self._latest.get((context.user.user_name, task_id)):
            if not await self._is_gone(task, context):
                return _copy_of(task)
            await self.delete(task_id, context)
        if (stored := await self._service.of_task(task_id, context.state["principal"])) is None:
            return None
        return task_of(replace(stored, status="paused") if await self._takes_a_message(stored) else stored)

    async def list(self, params: ListTasksRequest, context: ServerCallContext) -> ListTasksResponse:
        """The SDK filters them and cuts the page."""
        owner, listing = context.user.user_name, InMemoryTaskStore()
        stored = await self._service.of_owner(context.state["principal"], _LISTED)
        tasks = {each.served.task: task_of(each) for each in stored.results if each.served.task}
        for (user, name), task in self._latest.items():
            is_current = task.status.state == tasks[name].status.state if name in tasks else not _is_answered(task)
            if user == owner and is_current:
                tasks[name] = task
        for task in tasks.values():
            await listing.save(task, context)
        return await listing.list(params, context)

    async def _takes_a_message(self, stored: StoredResult) -> bool:
        """The SDK refuses one to a task that has ended, but its sender may not know that it went on by itself."""
        return stored.status != "cancelled" and not stored.was_stopped and await self._service.has_paused(stored.run)

    async def _is_gone(self, task: Task, context: ServerCallContext) -> bool:
        """Erased, or too old."""
        return _is_answered(task) and await self._service.of_task(task.id, context.state["principal"]) is None


def _is_answered(task: Task) -> bool:
    """The state has had every such task."""
    return task.status.state in (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED)


def _copy_of(task: Task) -> Task:
    copy = Task()
    copy.CopyFrom(task)
    return copy
