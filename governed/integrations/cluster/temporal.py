"""The connection to Temporal, and the names that one deployment uses there."""

from __future__ import annotations

import hmac
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from governed.errors import InputError
from governed.integrations.cluster.workflows import RunTicket, RunWorkflow, ThreadWorkflow, run_workflow_id
from governed.runtime.state.store import ThreadKey, Unavailable

_TIMEOUT = timedelta(seconds=10)


class Temporal:
    """The deployment's id comes from its database, so deployments that share a namespace never share a queue."""

    def __init__(self, client: Client, deployment: str, salt: UUID) -> None:
        self.client = client
        self.workflow_queue = f"governed-{deployment}"
        self._salt = salt.bytes

    def __str__(self) -> str:
        return f"Temporal at {self.client.service_client.config.target_host}"

    def queue_of(self, manifest: str) -> str:
        return f"{self.workflow_queue}-{manifest}"

    async def start(self, run: str, manifest: str, thread: ThreadKey | None) -> None:
        ticket, queue = RunTicket(run, self.queue_of(manifest)), self.workflow_queue
        with _explained(self):
            if thread is None:
                await self.client.start_workflow(
                    RunWorkflow.run, ticket, id=run_workflow_id(run), task_queue=queue, rpc_timeout=_TIMEOUT
                )
                return
            ticket.thread = self._workflow_of(thread)
            await self.client.start_workflow(
                ThreadWorkflow.run,
                [],
                id=ticket.thread,
                task_queue=queue,
                start_signal="queue_up",
                start_signal_args=[ticket],
                rpc_timeout=_TIMEOUT,
            )

    async def wake(self, run: str) -> None:
        with _explained(self):
            try:
                await self.client.get_workflow_handle(run_workflow_id(run)).signal("wake", rpc_timeout=_TIMEOUT)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:  # it has ended, or waits for its turn
                    raise

    async def has_dropped(self, run: str, thread: ThreadKey | None) -> bool:
        """Whether the run's workflow is over, or the one in which it waited for its turn."""
        # The thread's first, since it starts the run's before it ends.
        is_queued = thread is not None and await self._is_open(self._workflow_of(thread))
        is_open = await self._is_open(run_workflow_id(run))
        return not (is_queued if is_open is None else is_open)

    async def _is_open(self, workflow: str) -> bool | None:
        """None if Temporal doesn't know it."""
        with _explained(self):
            try:
                found = await self.client.get_workflow_handle(workflow).describe(rpc_timeout=_TIMEOUT)
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return None
                raise
        return found.status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)

    def _workflow_of(self, thread: ThreadKey) -> str:
        return f"governed-thread-{hmac.digest(self._salt, json.dumps(thread).encode(), 'sha256').hex()}"


async def connect(temporal: str | Client) -> Client:
    """The namespace, TLS and an API key come from the SDK's own variables, such as TEMPORAL_NAMESPACE."""
    if isinstance(temporal, Client):
        return temporal
    if not isinstance(temporal, str) or "@" in temporal or "/" in temporal or not temporal.rpartition(":")[2].isdigit():
        raise InputError("Temporal's address must be HOST:PORT, such as 127.0.0.1:7233")
    with _explained(f"Temporal at {temporal}"):
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = temporal
        return await Client.connect(**config)


@contextmanager
def _explained(server: object) -> Iterator[None]:
    try:
        yield
    except (RPCError, RuntimeError, ValueError) as error:
        raise Unavailable(f"{server} can't be used: {error}") from None
