"""`RemoteAgent`: someone else's agent as a tool. Compiling one needs neither the SDK nor the agent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import cast

from msgspec import structs

from governed.agent.loading.agent_file import Reader, placed
from governed.formats.node import DocumentNode
from governed.integrations.endpoint import ENDPOINT_KEYS, Endpoint, read_endpoint
from governed.integrations.extras import needing
from governed.policy.tool_spec import Enforcement, ToolSpec
from governed.tools.context import Context, permit_of
from governed.tools.declaring import Tool


class RemoteAgent(Tool):
    """`url` is the one beneath which its card stands. The model sees your `description`, and nothing of the card."""

    risk = "high"
    effects = ("network", "remote")

    def __init__(
        self,
        name: str,
        url: str,
        *,
        description: str = "",
        token_env: str | None = None,
        headers_env: Mapping[str, str] | None = None,
        timeout: float = 300,
    ) -> None:
        self.name = name
        self.description = description or f"Ask the agent {name}."
        self.timeout = timeout
        self._endpoint = Endpoint(url, token_env, headers_env)
        self._describe()  # so that a mistake is reported where it was made

    async def run(self, ctx: Context, message: str) -> str:
        """Send it a message.

        Args:
            message: What to ask it, or your answer to what it has just asked.
        """
        with needing("a2a", f"The remote agent {self.name}"):
            from governed.integrations.a2a.conversation import RemoteConversation

        permit = permit_of(ctx)
        conversation = permit.held.setdefault(self, RemoteConversation(self.name, self._endpoint, permit.proxy))
        return await cast(RemoteConversation, conversation).send(message, float(permit.rules.spec.timeout or 0))

    def _enforcement(self) -> Enforcement:
        return Enforcement(files="remote", network="remote")

    def _describe(self) -> ToolSpec:
        return structs.replace(super()._describe(), a2a=self._endpoint.describe())


def read_agents(node: DocumentNode, reader: Reader) -> Iterator[Tool]:
    """The key `a2a` of an agent file."""
    for name, entry in node.mapping().items():
        keys = entry.mapping((*ENDPOINT_KEYS, "description"), required=("url",))
        description = keys["description"].text() if "description" in keys else ""
        with placed(entry):
            agent = RemoteAgent(name, description=description, **read_endpoint(keys))
        yield agent
