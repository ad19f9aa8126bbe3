"""`governed approvals`."""

from __future__ import annotations

import asyncio
import os
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from governed.runtime.runtime import engine_of
from governed_cli.agents import STATE, Command, check_state, json_option, state_option
from governed_cli.output import note, print_json, say

if TYPE_CHECKING:
    from governed import Runtime
    from governed.guard import ApprovalRequest


@click.group()
def approvals() -> None:
    """See and answer the calls that wait for a person."""


@approvals.command("list")
@state_option
@json_option
def list_waiting(state: str | None, as_json: bool) -> None:
    """Show each waiting call, exactly as it would run."""
    from governed.runtime.approvals.terminal import describe

    async def waiting() -> list[ApprovalRequest]:
        async with _runtime_on(state) as runtime:
            return await runtime.approvals()

    requests = asyncio.run(waiting())
    if as_json:
        print_json([asdict(request) for request in requests])
    elif requests:
        say("\n\n".join(map(describe, requests)))
    elif state is None and not os.path.isdir(STATE):
        note(f"No call waits for approval: this folder has no {STATE}. Name another with --state.")
    else:
        note("No call waits for approval.")


def _runtime_on(state: str | None) -> Runtime:
    from governed import Runtime

    check_state(state, "Name the one that the run was given.")
    return Runtime(state=state)


def _answer_options(command: Command) -> Command:
    for option in (
        state_option,
        click.option("--key", metavar="FILE", help="Sign with a key that the policy lists under approvals.keys."),
        click.option("--by", metavar="NAME", help="Your name, which is recorded as unauthenticated."),
        click.argument("call"),
    ):
        command = option(command)
    return command


@approvals.command()
@_answer_options
def approve(call: str, by: str | None, key: str | None, state: str | None) -> None:
    """Let one call run, once."""
    request = asyncio.run(_answer(True, call, by, key, state, ""))
    say(f"Approved {request.tool} in call {request.call}.")


@approvals.command()
@_answer_options
@click.option("--reason", default="", help="What the model is told.")
def reject(call: str, by: str | None, key: str | None, state: str | None, reason: str) -> None:
    """Refuse one call. The run can then go on without it."""
    request = asyncio.run(_answer(False, call, by, key, state, reason))
    say(f"Rejected {request.tool} in call {request.call}.")


async def _answer(
    approved: bool, call: str, by: str | None, key: str | None, state: str | None, reason: str
) -> ApprovalRequest:
    from governed import Approval
    from governed.formats.notes import SigningKey

    if bool(by) == bool(key):
        raise click.UsageError("Give either --by or --key.")
    async with _runtime_on(state) as runtime:
        request = await engine_of(runtime).broker.find(call)
        answer = request.signed(approved, SigningKey.load(key), reason) if key else Approval(approved, by or "", reason)
        return await runtime.answer(call, answer)
