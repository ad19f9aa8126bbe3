"""`governed approvals`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any

import click

from governed_cli.agents import STATE, Command, check_state, json_option, state_option
from governed_cli.ledgers import LEDGER, SIGNING_KEY, open_ledger, signing_key, vouching_options
from governed_cli.output import note, print_json, say

if TYPE_CHECKING:
    from governed.guard import ApprovalRequest
    from governed.ledger.recorder import Recorder
    from governed.runtime.approvals.broker import ApprovalBroker
    from governed.runtime.approvals.cases import Case


@click.group()
def approvals() -> None:
    """See and answer the calls that wait for a person."""


@approvals.command("list")
@state_option
@click.option("--tenant", metavar="NAME", help="Only this tenant's calls.")
@json_option
def list_waiting(state: str | None, tenant: str | None, as_json: bool) -> None:
    """Show each waiting call, exactly as it would run."""
    from governed.runtime.approvals.terminal import describe

    async def waiting() -> list[ApprovalRequest]:
        async with _broker_on(state) as broker:
            return [request for request in await broker.waiting() if tenant in (None, request.tenant)]

    requests = asyncio.run(waiting())
    if as_json:
        print_json([asdict(request) for request in requests])
    elif requests:
        say("\n\n".join(map(describe, requests)))
    elif state is None and not os.path.isdir(STATE):
        note(f"No call waits for approval: this folder has no {STATE}. Name another with --state.")
    else:
        note("No call waits for approval.")


def _call_options(command: Command) -> Command:
    for option in (
        click.option("--payload-key", metavar="FILE", help="Keep the reason, encrypted with this key."),
        vouching_options,
        click.option("--ledger-key", metavar="FILE", help=f"Signs the ledger. Default: {SIGNING_KEY}, if any."),
        click.option("--ledger", metavar="DIR", help="Default: the run's own, or with PostgreSQL this machine's."),
        state_option,
        click.option("--tenant", metavar="NAME", help="Whose call it is, if it has a tenant."),
        click.option("--by", metavar="NAME", help="Your name, which is recorded as unauthenticated."),
        click.argument("call"),
    ):
        command = option(command)
    return command


_key_option = click.option("--key", metavar="FILE", help="Sign with a key that the policy lists under approvals.keys.")


@approvals.command()
@_call_options
@_key_option
@click.option("--reason", default="", help="A note, which the ledger seals.")
def approve(**options: Any) -> None:
    """Let one call run, once."""
    from governed.guard.approvals import quorum_of

    case = asyncio.run(_answer(True, **options))
    lacking = quorum_of(case.request).lacking(case.approvers)
    _report(case, "Approved", f" It waits for {lacking} more." if lacking else "")


@approvals.command()
@_call_options
@_key_option
@click.option("--reason", default="", help="What the model and the requester are told.")
def reject(**options: Any) -> None:
    """Refuse one call. The run can then go on without it."""
    _report(asyncio.run(_answer(False, **options)), "Rejected")


@approvals.command()
@_call_options
def withdraw(call: str, by: str | None, tenant: str | None, **places: Any) -> None:
    """Take back a call that is no longer wanted, even if it was approved."""
    if not by:
        raise click.UsageError("Give --by.")

    async def withdrawn() -> Case:
        async with _broker_on(**places) as broker:
            _check_tenant(await broker.get(call), tenant)
            return await broker.withdraw(call, by)

    _report(asyncio.run(withdrawn()), "Withdrew")


async def _answer(
    approved: bool, call: str, by: str | None, key: str | None, tenant: str | None, reason: str, **places: Any
) -> Case:
    from governed import Approval
    from governed.formats.notes import SigningKey

    if bool(by) == bool(key):
        raise click.UsageError("Give either --by or --key.")
    async with _broker_on(**places) as broker:
        request = (await broker.get(call)).request
        answer = request.signed(approved, SigningKey.load(key), reason) if key else Approval(approved, by or "", reason)
        return await broker.answer(call, answer, lambda case: _check_tenant(case, tenant))


def _check_tenant(case: Case, tenant: str | None) -> None:
    from governed.guard.approvals import NoSuchCall

    if case.request.tenant != tenant:
        advice = "A call that has a tenant takes --tenant NAME."
        raise NoSuchCall(f"no call {case.call} waits {'in that tenant' if tenant else 'outside a tenant'}", advice)


def _report(case: Case, done: str, more: str = "") -> None:
    say(f"{done} {case.request.tool} in call {case.call}.{more}")
    if not all(step.ledgers for step in case.steps):
        note("No ledger here could take that. The next process that can will record it, with the time that it has now.")


@asynccontextmanager
async def _broker_on(
    state: str | None, ledger: str | None = None, ledger_key: str | None = None, payload_key: str | None = None
) -> AsyncIterator[ApprovalBroker]:
    from governed.ledger.ledger import recorder_of
    from governed.runtime.approvals.broker import ApprovalBroker
    from governed.runtime.state.choosing import open_store

    check_state(state, "Name the one that the run was given.")
    store, ledgers = open_store(state), ExitStack()

    @cache
    def opened(folder: str) -> Recorder:
        """The default key signs no ledger of someone else's that has been kept without one."""
        is_ours = folder == LEDGER or os.path.exists(os.path.join(folder, "checkpoint"))
        key = signing_key(ledger_key) if is_ours else ledger_key
        return recorder_of(ledgers.enter_context(open_ledger(folder, key=key, payload_key=payload_key)))

    def ledger_for(case: Case) -> Recorder:
        is_here = not store.shared and os.path.isdir(case.ledger)
        return opened(ledger or (case.ledger if is_here else LEDGER))

    try:
        with ledgers:
            yield ApprovalBroker(store, ledger_for)
    finally:
        await store.aclose()
