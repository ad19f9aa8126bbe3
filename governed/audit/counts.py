"""Adds each limit up again, over all the ledgers at hand, and finds a call that was told too low a count.

Ledgers that aren't at hand can only add to a count, and a share that was given back may have gone at any time. So what
is worked out here is the least that the count can have been.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate

from governed.audit.entry_stream import Placed
from governed.ledger.findings import Finding
from governed.policy.arguments import EXACT
from governed.policy.business.business_facts import BusinessRecord, CountRecord


@dataclass(slots=True)
class _Taking:
    count: CountRecord
    at: int
    now: int
    call: str
    place: tuple[str, int, int]  # its entry's file, line and seq
    is_given_back: bool = False


class RecordedCounts:
    def __init__(self) -> None:
        self._by_counter: dict[str, list[_Taking]] = defaultdict(list)
        self._by_call: dict[str, list[_Taking]] = defaultdict(list)

    def take(self, placed: Placed, call: str, record: BusinessRecord) -> None:
        place = str(placed.segment), placed.line, placed.entry["seq"]
        for count in record.counts:
            taking = _Taking(count, count.at or 0, record.now, call, place)
            self._by_counter[count.counter].append(taking)
            self._by_call[call].append(taking)

    def give_back(self, call: str) -> None:
        for taking in self._by_call.pop(call, ()):
            taking.is_given_back = True

    def contradictions(self) -> Iterator[Finding]:
        for takings in self._by_counter.values():
            # Two limits of one call may share a counter, and then charge it once.
            kept = {(each.at, each.call): each for each in takings if not each.is_given_back}
            order = sorted(kept)
            totals = [*accumulate((Decimal(kept[key].count.amount) for key in order), EXACT.add, initial=Decimal(0))]
            for taking in takings:
                count = taking.count
                start = -1 if count.within is None else taking.now - count.within * 1_000_000
                first, end = bisect_right(order, (start + 1, "")), bisect_right(order, (taking.at, taking.call))
                end -= (taking.at, taking.call) in kept
                least = EXACT.subtract(totals[end], totals[min(first, end)])
                if Decimal(count.used) < least:
                    message = f"the call {taking.call} found {count.used} of {count.limit} used"
                    yield Finding("facts", f"{message}, and the calls before it add up to {least:f}", *taking.place)
