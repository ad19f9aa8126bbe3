"""Spends a run's budget, and with it the budgets of the runs above and the principal's quota."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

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


class Meter:
    def __init__(
        self,
        budget: Mapping[str, Any],
        parent: Meter | None = None,
        account: Account | None = None,
        seconds_spent: float = 0,
    ) -> None:
        """`budget` is the manifest's. The run's clock starts now."""
        self.budget = budget
        self.spent = {"max_steps": 0, "max_tool_calls": 0, "max_tokens": 0}
        self.usage = Usage()
        self.chain: tuple[Meter, ...] = (self, *(parent.chain if parent else ()))
        has_budget = any("max_tokens" in meter.budget for meter in self.chain)
        self.limits_tokens = has_budget or (account is not None and account.has_limit("max_tokens"))
        self._account = account
        self.deadline: float | None = None  # of this run's own budget, on the event loop's clock
        if "max_seconds" in budget:
            self.deadline = asyncio.get_running_loop().time() + float(budget["max_seconds"]) - seconds_spent
        deadlines = [meter.deadline for meter in self.chain if meter.deadline is not None]
        self.first_deadline = min(deadlines, default=None)

    def check_call(self) -> Exhausted | None:
        """For a call that has yet to be approved, and so costs nothing."""
        return self._no_calls_left() or (self._account.exhausted("max_tool_calls") if self._account else None)

    def reserve_call(self) -> Exhausted | None:
        """For a call that is about to be allowed. The quota is charged at once, since other threads share it."""
        return self._no_calls_left() or (self._account.take("max_tool_calls") if self._account else None)

    def check_step(self) -> Exhausted | None:
        for limit in ("max_steps", "max_tokens"):
            if (most := self._used_up(limit)) is not None:
                return Exhausted(f"budget.{limit}", f"The run has used up its budget: {limit} is {most}.")
        return self._no_time_left() or (self._account.exhausted("max_tokens") if self._account else None)

    def spend(self, limit: str) -> None:
        for meter in self.chain:
            meter.spent[limit] += 1

    def add_usage(self, usage: Usage) -> None:
        if not usage.total_tokens:
            return
        for meter in self.chain:
            meter.usage += usage
            meter.spent["max_tokens"] = meter.usage.total_tokens
        if self._account:
            self._account.charge("max_tokens", usage.total_tokens)

    def _no_calls_left(self) -> Exhausted | None:
        if (most := self._used_up("max_tool_calls")) is not None:
            return Exhausted("budget.max_tool_calls", f"The run has used up its tool calls ({most}).")
        return self._no_time_left()

    def _no_time_left(self) -> Exhausted | None:
        if self.first_deadline is None or asyncio.get_running_loop().time() < self.first_deadline:
            return None
        first = next(meter for meter in self.chain if meter.deadline == self.first_deadline)
        seconds = float(first.budget["max_seconds"])
        return Exhausted("budget.max_seconds", f"The run has used up its budget: max_seconds is {seconds:g}.")

    def _used_up(self, limit: str) -> int | None:
        """The figure that has been reached, in this run or in one above it."""
        for meter in self.chain:
            if limit in meter.budget and meter.spent[limit] >= meter.budget[limit]:
                return int(meter.budget[limit])
        return None
