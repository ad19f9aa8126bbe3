"""What a period's counts would hide, for every command that gives those counts to say beside them."""

from __future__ import annotations

from collections.abc import Sequence

from governed.audit.populations.table_rows import Totals
from governed.ledger.findings import Verification
from governed.ledger.period import Period
from governed.ledger.several import period_missed


def period_notes(ledgers: Sequence[Verification], totals: Totals, period: Period) -> list[str]:
    return [*filter(None, [period_missed(ledgers, period), earlier_calls_note(totals, period)])]


def earlier_calls_note(totals: Totals, period: Period) -> str:
    """Empty if no call from before the period went on in it."""
    if not (count := totals.earlier_calls) or period.since is None:
        return ""
    calls, was, its = ("call", "was", "Its row is") if count == 1 else ("calls", "were", "Their rows are")
    until = period.since.replace(".000000", "")
    return (
        f"{count:,} {calls} that began before this period {was} answered or ran in it, and {was}n't counted."
        f" {its} in `governed ledger export --table calls --since {totals.earlier_since[:19]}Z --until {until}`."
    )
