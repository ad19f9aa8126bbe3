"""`Quota`: how much each principal may use in a period."""

from __future__ import annotations

import threading
from collections import Counter, deque
from dataclasses import dataclass
from time import monotonic

from governed.errors import InputError, RefusedError
from governed.guard.meter import Exhausted
from governed.policy.principal import name_in


@dataclass(frozen=True, slots=True, kw_only=True)
class Quota:
    """Counted over a sliding period, by all processes that share the state, and held at each start, call and step.

    Runs with no principal share one.
    """

    max_runs: int | None = None
    max_tool_calls: int | None = None
    max_tokens: int | None = None
    seconds: float = 3_600

    def __post_init__(self) -> None:
        limits = (self.max_runs, self.max_tool_calls, self.max_tokens)
        if not self.seconds > 0 or any(limit is not None and (type(limit) is not int or limit < 0) for limit in limits):
            raise InputError("a quota's limits must be whole numbers from 0 up, and its period must be positive")


def used_up(quota: Quota, who: str, limit: str) -> str:
    return f"{who} has used up the quota: {limit} is {getattr(quota, limit)} in {quota.seconds:g} seconds"


class Accounts:
    """What each principal has used in this process, which lets `spawn` refuse at once. See also `SharedQuota`."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._mutex = threading.RLock()
        self._charges: deque[tuple[float, str, str, int]] = deque()  # oldest first
        self._totals: Counter[tuple[str, str]] = Counter()

    def admit(self, owner: str) -> None:
        """Count a run that starts, or refuse it."""
        with self._mutex:
            for limit in ("max_runs", "max_tool_calls", "max_tokens"):
                if self.exhausted(owner, limit):
                    raise RefusedError(used_up(self._quota, name_in(owner) or "the runtime", limit), "Try again later.")
            self.charge(owner, "max_runs", 1)

    def has_limit(self, limit: str) -> bool:
        return getattr(self._quota, limit) is not None

    def exhausted(self, owner: str, limit: str) -> Exhausted | None:
        if (most := getattr(self._quota, limit)) is None:
            return None
        with self._mutex:
            self._forget_old_charges()
            if self._totals[owner, limit] < most:
                return None
        return Exhausted(f"budget.quota.{limit}", f"{used_up(self._quota, 'The caller', limit)}.")

    def take(self, owner: str, limit: str) -> Exhausted | None:
        with self._mutex:
            if not (exhausted := self.exhausted(owner, limit)):
                self.charge(owner, limit, 1)
            return exhausted

    def charge(self, owner: str, limit: str, amount: int) -> None:
        if self.has_limit(limit):
            with self._mutex:
                self._charges.append((monotonic(), owner, limit, amount))
                self._totals[owner, limit] += amount

    def _forget_old_charges(self) -> None:
        while self._charges and self._charges[0][0] <= monotonic() - self._quota.seconds:
            _, owner, limit, amount = self._charges.popleft()
            self._totals[owner, limit] -= amount
            if not self._totals[owner, limit]:
                del self._totals[owner, limit]


@dataclass(frozen=True, slots=True)
class PrincipalAccount:
    """One principal's part of the accounts, as a run's meter uses it."""

    accounts: Accounts
    owner: str

    def admit(self) -> None:
        self.accounts.admit(self.owner)

    def has_limit(self, limit: str) -> bool:
        return self.accounts.has_limit(limit)

    def exhausted(self, limit: str) -> Exhausted | None:
        return self.accounts.exhausted(self.owner, limit)

    def take(self, limit: str) -> Exhausted | None:
        return self.accounts.take(self.owner, limit)

    def charge(self, limit: str, amount: int) -> None:
        self.accounts.charge(self.owner, limit, amount)
