"""Spends a run's budget, and with it the budgets of the runs above and the principal's quota."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import Protocol

from governed.manifest.spec import BudgetSpec
from governed.models.messages import Usage


@dataclass(frozen=True, slots=True)
class Exhausted:
    """The limit that forbids the next call or step."""

    rule: str
    reason: str


class Account(Protocol):
    """One principal's quota, which runs on any thread share."""

    def has_limit(self, limit: str) -> bool: ...

    def exhausted(self, limit: str) -> Exhausted | None: ...

    def take(self, limit: str) -> Exhausted | None:
        """Check for one more and charge it, with nothing in between."""

    def charge(self, limit: str, amount: int) -> None: ...


@dataclass(slots=True)
class Spending:
    """What a run and its descendants have spent."""

    steps: int = 0
    tool_calls: int = 0
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0  # before it was last resumed


class Meter:
    def __init__(self, budget: BudgetSpec, spent: Spending, parent: Meter | None, account: Account | None) -> None:
        """The run's clock starts now."""
        self.budget = budget
        self.spent = spent
        self.above: tuple[Meter, ...] = (parent, *parent.above) if parent else ()
        self._account = account
        self.deadline: float | None = None  # of this run's own budget, on the event loop's clock
        if budget.max_seconds is not None:
            self.deadline = asyncio.get_running_loop().time() + float(budget.max_seconds) - spent.seconds
        deadlines = [meter.deadline for meter in self._chain if meter.deadline is not None]
        self.first_deadline = min(deadlines, default=None)
        has_budget = any(meter.budget.max_tokens is not None for meter in self._chain)
        self.limits_tokens = has_budget or (account is not None and account.has_limit("max_tokens"))

    def check_call(self) -> Exhausted | None:
        """For a call that has yet to be approved, and so costs nothing."""
        return self._no_calls_left() or (self._account.exhausted("max_tool_calls") if self._account else None)

    def reserve_call(self) -> Exhausted | None:
        """For a call that is about to be allowed. The quota is charged at once, since other threads share it."""
        return self._no_calls_left() or (self._account.take("max_tool_calls") if self._account else None)

    def spend_call(self) -> None:
        for meter in self._chain:
            meter.spent.tool_calls += 1

    def take_step(self) -> Exhausted | None:
        """Spend one request to a model, unless a limit forbids it."""
        if exhausted := self._no_steps_left():
            return exhausted
        for meter in self._chain:
            meter.spent.steps += 1
        return None

    def add_usage(self, usage: Usage) -> None:
        if not usage.total_tokens:
            return
        for meter in self._chain:
            meter.spent.usage += usage
        if self._account:
            self._account.charge("max_tokens", usage.total_tokens)

    @property
    def _chain(self) -> tuple[Meter, ...]:
        return (self, *self.above)

    def _no_calls_left(self) -> Exhausted | None:
        for meter in self._chain:
            if (most := meter.budget.max_tool_calls) is not None and meter.spent.tool_calls >= most:
                return Exhausted("budget.max_tool_calls", f"The run has used up its tool calls ({most}).")
        return self._no_time_left()

    def _no_steps_left(self) -> Exhausted | None:
        for meter in self._chain:
            if (most := meter.budget.max_steps) is not None and meter.spent.steps >= most:
                return used_up("max_steps", most)
        for meter in self._chain:
            if (most := meter.budget.max_tokens) is not None and meter.spent.usage.total_tokens >= most:
                return used_up("max_tokens", most)
        return self._no_time_left() or (self._account.exhausted("max_tokens") if self._account else None)

    def _no_time_left(self) -> Exhausted | None:
        if self.first_deadline is None or asyncio.get_running_loop().time() < self.first_deadline:
            return None
        return next(meter for meter in self._chain if meter.deadline == self.first_deadline).out_of_time()

    def out_of_time(self) -> Exhausted:
        return used_up("max_seconds", f"{float(self.budget.max_seconds or 0):g}")


def used_up(limit: str, most: object) -> Exhausted:
    return Exhausted(f"budget.{limit}", f"The run has used up its budget: {limit} is {most}.")
