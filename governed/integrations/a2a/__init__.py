"""A2A 1.0 and 0.3 over JSON-RPC: another's agent as a tool, and yours as a server. See docs/serving.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from governed.integrations.a2a.remote import RemoteAgent
from governed.integrations.extras import needing

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from governed.agent import Agent
    from governed.integrations.web.access import Access
    from governed.integrations.web.service import Deps
    from governed.runtime import Runtime

__all__ = ["RemoteAgent", "create_app"]


def create_app(agent: Agent[Any, Any], runtime: Runtime, access: Access, *, deps: Deps | None = None) -> ASGIApp:
    """An ASGI app, to run or to mount. `deps` makes each run's `ctx.deps` from its principal. You close the runtime."""
    with needing("a2a", "Serving an agent over A2A"):
        from governed.integrations.a2a.routes import app_for
    from governed.integrations.web.service import Service

    return app_for(Service(agent, runtime, deps, "a2a"), access)
