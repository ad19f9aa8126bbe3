"""Asks a server what it offers, for the lock. A local one is in its sandbox here too."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError

from governed.errors import BuildError, InputError, ToolError
from governed.formats import strict_json
from governed.formats.node import DocumentNode
from governed.integrations.endpoint import TurnedAway
from governed.integrations.mcp.connection import Connection
from governed.integrations.mcp.declaration import Declaration
from governed.integrations.mcp.lock_file import Pins, ServerOffer
from governed.integrations.mcp.oauth import OpenUrl, sign_in
from governed.integrations.mcp.tools import LockedTool
from governed.policy.decide import Decision, decide_url
from governed.policy.facts import UrlFact
from governed.policy.gather import workspace_at
from governed.policy.layer import Layer
from governed.policy.policy import Policy, granting, written
from governed.policy.policy_spec import PolicySpec
from governed.policy.rules import Rules
from governed.review.lint.lookalikes import lookalikes
from governed.runtime.state.choosing import FOLDER
from governed.sandbox.machine import NotStarted
from governed.sandbox.process import Sandbox
from governed.sandbox.settings import read_settings, terms_of
from governed.tools.declaring import executor_of

_LISTING_SECONDS = 60


class SignInWanted(ToolError):
    """A server with no credentials of its own was turned away."""


async def discover(
    server: Declaration, policies: Sequence[Policy], settings: Mapping[str, Any], workspace: str, proxy: str | None
) -> ServerOffer:
    sandbox = None if server.endpoint else _sandbox(server.policies or policies, settings, workspace, proxy)
    connection = Connection(server, sandbox, proxy, _decline)

    async def ask(client: Client) -> tuple[Pins, str]:
        return await connection.pins(client), (client.instructions or "").strip()

    try:
        pins, instructions = await connection.use(ask, min(server.timeout, _LISTING_SECONDS))
    except ToolError as error:
        cause, _, words = error.message.partition("\n")
        kind = SignInWanted if isinstance(connection.failure, TurnedAway) else ToolError
        advice = error.advice if isinstance(error, NotStarted) else connection.advice()
        raise kind(cause, f"{words}\n{advice}".strip()) from None
    finally:
        await connection.aclose()
    faults = {name: fault for name, pin in pins.items() if (fault := _fault_of(server, name, pin))}
    usable = {name: pin for name, pin in pins.items() if name not in faults}
    return ServerOffer(usable, instructions.encode(errors="replace").decode(), connection.left_out | faults)


async def log_in(server: Declaration, proxy: str | None, open_url: OpenUrl | None = None) -> None:
    """The server is asked first, since its refusal says where to sign in, and for what."""
    if server.oauth is None or server.oauth.grant:
        raise InputError(f"nobody signs in to the server {server.name}", "Give it `oauth: true`.")
    connection = Connection(server, None, proxy, None)
    with suppress(ToolError):
        await connection.use(connection.pins, _LISTING_SECONDS)
    await connection.aclose()
    challenge = connection.refusal.challenge if isinstance(connection.refusal, AuthorizationRequiredError) else None
    await sign_in(server, proxy, open_url, challenge)


def _fault_of(server: Declaration, name: str, pin: Mapping[str, Any]) -> str:
    try:
        strict_json.check({"servers": {"": {"tools": {name: pin}}}})
        lookalikes(executor_of(LockedTool(server, name, pin)).schema.parameters)
    except BuildError as error:
        return error.message
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return f"its schema can't be used: {error}"
    return ""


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
