"""A call on its way through the guard. Each stage is a value, made from the one before, and none is ever changed."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from msgspec import Struct

from governed.guard.approvals import ApprovalRequest
from governed.guard.interceptors import Substitute
from governed.guard.outcome import Outcome
from governed.models.messages import ToolCall
from governed.policy.arguments import added
from governed.policy.business.business_facts import BusinessRecord
from governed.policy.decide import Decision
from governed.policy.facts import CallFacts
from governed.policy.rules import Rules
from governed.tools.context import Host
from governed.tools.executor import Executor


class PendingCall(Struct, frozen=True):
    """As it was asked for. Nothing in `request` has been checked."""

    id: str
    request: ToolCall
    rules: Rules
    was_interrupted: bool = False  # an earlier process started this very call, and recorded no outcome


class ValidCall(Struct, frozen=True):
    """After step 3: its arguments have their types, and every interceptor has let it pass."""

    pending: PendingCall
    executor: Executor
    arguments: dict[str, Any]
    substitute: Substitute | None = None
    unintercepted: dict[str, Any] | None = None  # the arguments before any interceptor, if there is one


class Assessment(Struct, frozen=True):
    """After step 4: a verdict that isn't recorded yet, and what it rests on."""

    decision: Decision
    facts: CallFacts | None = None
    arguments: dict[str, Any] | None = None
    digest: str = ""
    business: BusinessRecord | None = None  # the facts of its business rules, as the ledger is to keep them


class DecidedCall(Struct, frozen=True):
    """After step 5, with the verdict `allow` or `ask`."""

    valid: ValidCall
    arguments: dict[str, Any]  # with paths resolved, as the executor gets them
    digest: str  # binds the manifest, the tool and those arguments
    facts: CallFacts
    decision: Decision
    seq: int  # of the decision's entry
    business: BusinessRecord | None = None

    @property
    def id(self) -> str:
        return self.valid.pending.id

    @property
    def rules(self) -> Rules:
        return self.valid.pending.rules

    @property
    def amounts(self) -> dict[str, Decimal]:
        """What it adds to each total."""
        return {name: added(Decimal(0), self.facts.values[name]) for name in self.rules.totalled}


class FinishedCall(Struct, frozen=True):
    """Denied, refused by a person, or run."""

    outcome: Outcome
    digest: str = ""  # empty if it was denied before its arguments were known
    labels_met: frozenset[str] = frozenset()  # those that the tool took on as it worked
    was_asked: bool = False  # the policy wanted approval for it
    had_no_effect: bool = False  # by its own word
    remembered: str | None = None  # what `earlier` holds of it, if a condition may ask


class CallObserver:
    """Follows calls from stage to stage, as the journal and the event stream do. If one raises, no tool starts."""

    def requested(self, call: PendingCall) -> None:
        """Before anything is checked."""

    async def decided(self, host: Host, call: ValidCall, found: Assessment) -> None:
        """After each decision of the policy, with the facts that it rests on."""

    async def asking(self, call: DecidedCall) -> None:
        """Before an answer is looked for."""

    async def waiting(self, call: DecidedCall, request: ApprovalRequest) -> None:
        """There is no answer yet, and the call goes no further for now."""

    async def starting(self, call: DecidedCall) -> None:
        """Before its executor starts."""

    async def finished(self, call: FinishedCall) -> None:
        """It has its outcome."""
