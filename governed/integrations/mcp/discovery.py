"""Asks a server what it offers, for the lock. A local one is in its sandbox here too."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mcp import types

from governed.errors import ToolError
from governed.formats import strict_json
from governed.formats.node import DocumentNode
from governed.integrations.mcp.connection import Connection
from governed.integrations.mcp.declaration import Declaration
from governed.integrations.mcp.lock_file import Pins
from governed.policy.decide import Decision, decide_url
from governed.policy.facts import UrlFact
from governed.policy.gather import workspace_at
from governed.policy.layer import Layer
from governed.policy.policy import Policy, granting, written
from governed.policy.policy_spec import PolicySpec
from governed.policy.rules import Rules
from governed.runtime.state.choosing import FOLDER
from governed.sandbox.process import Sandbox
from governed.sandbox.settings import read_settings, terms_of

_LISTING_SECONDS = 60


async def discover(
    server: Declaration, policies: Sequence[Policy], settings: Mapping[str, Any], workspace: str, proxy: str | None
) -> Pins:
    sandbox = None if server.endpoint else _sandbox(server.policies or policies, settings, workspace, proxy)
    connection = Connection(server, sandbox, proxy, _decline)
    try:
        pins = await connection.use(connection.pins, min(server.timeout, _LISTING_SECONDS))
    except ToolError as error:
        cause, _, words = error.message.partition("\n")
        raise ToolError(cause, words) from None
    finally:
        await connection.aclose()
    try:
        strict_json.check({"servers": {"": {"tools": pins}}})
    except ValueError as error:
        raise ToolError(f"The tools of the server {server.name} can't be locked: {error}.") from None
    return pins


def _sandbox(policies: Sequence[Policy], settings: Mapping[str, Any], workspace: str, proxy: str | None) -> Sandbox:
    """With no run there is no ledger, so it may write nothing but its own scratch folder."""
    first, *rest = [written(policy).spec for policy in policies] or [PolicySpec()]
    layers = tuple(Layer("policy", data) for data in (granting(first), *rest))
    terms = terms_of(read_settings(DocumentNode.of(settings, "sandbox")), (first, *rest))
    place = workspace_at(os.path.expanduser(workspace), [FOLDER, os.path.join(workspace, FOLDER)])

    async def admit(url: UrlFact) -> Decision:
        return decide_url(Rules("", "", None, (), layers), url)

    return Sandbox(layers, place, terms, admit, may_write=False, proxy=proxy)


async def _decline(*_: object) -> types.ErrorData:
    """We say that we can sample, since some servers list more tools when a client does."""
    return types.ErrorData(code=types.INVALID_REQUEST, message="No model is there to ask")
