"""Steps 7 and 8: run an allowed call under its limits, and write its outcome whatever happens."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from governed.errors import LedgerError, StateError, ToolError
from governed.guard.records import record_decision, record_outcome
from governed.guard.scope import RunScope
from governed.guard.ticket import Ticket
from governed.ledger.ledger import recorder_of
from governed.policy.decide import Decision, decide, decide_connection, decide_path, flow_inside
from governed.policy.facts import CallFacts, PathFact, UrlFact
from governed.policy.gather import resolve
from governed.policy.network import Address
from governed.policy.verdict import Verdict
from governed.sandbox.machine import NotStarted
from governed.sandbox.process import Sandbox
from governed.tools.threads import on_late


class Halt(BaseException):
    """Ends the run from inside a tool, as a child's pause must. `except Exception` in the tool doesn't catch it."""


class Fail(Halt):
    """A child failed, and its parent fails with it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Unanswered(ToolError):
    """The call was sent, and no answer came. Its outcome is `unknown`."""


class HandedBack(Exception):
    """Another framework's tool handed control back to that framework, as to ask a person. It didn't fail."""


class Execution:
    """One allowed call. It is also the tool's `Permit`."""

    def __init__(self, scope: RunScope, ticket: Ticket) -> None:
        self.rules = ticket.rules
        self.workspace = scope.site
        self.proxy = scope.proxy
        self.public_only = ticket.decision.public_only
        self.labels: frozenset[str] = frozenset()
        self._scope = scope
        self._ticket = ticket
        self._hops = 0

    async def run(self) -> None:
        scope, ticket, outcome = self._scope, self._ticket, self._ticket.outcome
        if ticket.substitute:
            outcome._set_output("substituted", ticket.substitute.result)
            return record_outcome(scope, ticket)
        context = scope.context(self.rules.skill, ticket.id)
        context._permit = self
        seconds = self.rules.spec.timeout
        timer = asyncio.timeout(None if seconds is None else float(seconds))
        token = on_late.set(self._record_late)
        failure, unanswered = "", False
        doubt = "the call was stopped before it ended, and may or may not have taken effect."
        outcome.status, ticket.started = "unknown", True  # until it is known
        try:
            async with timer:
                output = await ticket.executor._execute(context, ticket.arguments)
            if not timer.expired():
                outcome._set_output("ok", output)
        except (LedgerError, StateError):
            raise
        except Fail as signal:
            failure = type(signal.error).__name__
            outcome._set_failure("error", f"Error: {signal.error}")
            raise
        except Unanswered as error:
            unanswered = True
            doubt = f"the call was sent, and may or may not have taken effect. {error}"
        except HandedBack:
            outcome._set_failure("paused", "Paused: the tool handed control back to its framework.")
        except (Exception, SystemExit) as error:
            failure = type(error).__name__
            if not timer.expired():
                told = str(error) if isinstance(error, ToolError) else f"{failure}: {error}"
                outcome._set_failure("not_run" if isinstance(error, NotStarted) else "error", f"Error: {told}")
        finally:
            on_late.reset(token)
            scope.tally.labels |= self.labels
            if outcome.status == "unknown":
                scope.tally.unknown.add(ticket.digest)
                outcome._set_failure("unknown", f"Unknown: {doubt}")
            elif self.rules.is_source:
                scope.tally.trust_result(outcome)
            record_outcome(scope, ticket, self.labels, failure)
        if timer.expired() and failure != "TimeoutError" and not unanswered:  # it ended, though it was cancelled
            self._record_late(bool(failure))
        return None

    def may_read(self, path: str) -> bool:
        try:
            fact = PathFact("", "read", *resolve(path, self.workspace))
        except ValueError:
            return False
        decision = decide_path(self.rules, self.workspace, fact)
        self.labels |= decision.labels
        return decision.verdict is Verdict.ALLOW

    async def follow(self, url: str, method: str) -> str:
        """The call as it was decided, with the new URL in place of the old. No approval carries over."""
        original = self._ticket.facts
        argument = original.urls[0].argument
        values = {name: found for name, found in original.values.items() if name != argument}
        facts = replace(original, urls=(), values=values, approved=False, repeats_unknown=False)
        try:
            address, url = Address.parse(url)
            facts = replace(facts, urls=(UrlFact(argument, method, address),))
        except ValueError as error:
            facts = replace(facts, unusable=f"The URL can't be used: {error}.")
        self._hops += 1
        decision, _ = record_decision(self._scope, self._ticket, 7, decide(self.rules, facts), facts, self._hops)
        if decision.verdict is not Verdict.ALLOW:
            raise ToolError(f"The response was a redirect, which wasn't followed. {decision.reason}")
        await recorder_of(self._scope.ledger).durable()
        self.public_only = decision.public_only
        return url

    def sandbox(self) -> tuple[Sandbox, str]:
        rules = self.rules
        if rules.sandbox is None:
            raise NotStarted(f"The manifest gives {rules.tool} no sandbox.")
        flow = flow_inside(rules, "write", self._scope.tally.labels, self._ticket.facts.approved)
        layers = rules.process_layers
        sandbox = Sandbox(layers, self.workspace, rules.sandbox, self._admit, may_write=flow is None, proxy=self.proxy)
        return sandbox, f"It could write only to TMPDIR. {flow.reason}" if flow else ""

    async def _admit(self, url: UrlFact) -> Decision:
        """Decide and record one connection of the call's process, under the labels that the run has by now."""
        facts = CallFacts(
            self.workspace, urls=(url,), labels=self._scope.tally.labels, approved=self._ticket.facts.approved
        )
        self._hops += 1
        decision, _ = record_decision(
            self._scope, self._ticket, 7, decide_connection(self.rules, facts), facts, self._hops
        )
        await recorder_of(self._scope.ledger).durable()
        return decision

    def _record_late(self, failed: bool) -> None:
        with suppress(LedgerError):  # the call already stands as unknown, and nobody is left to tell
            self._scope.record("tool.late", {"call": self._ticket.id, "status": "error" if failed else "ok"})
