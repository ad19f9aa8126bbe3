"""Tells when a stretch of a run that was killed has been read to its end, though no entry marks that end.

Until then its resumption in another ledger must wait. If it waited longer, it would hold up that whole ledger, and the
other runs in it would be read out of order.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from governed.audit.entry_stream import MALFORMED, Placed
from governed.errors import GovernedError
from governed.ledger.record_search import records_about
from governed.ledger.records import ApprovalRecord, RunFinished, RunOpening


@dataclass(frozen=True)
class _Stretch:
    folder: Path
    root: str
    first: int

    @cached_property
    def last(self) -> int:
        """Any process may record an approval's step, so those don't count."""
        last = self.first
        with suppress(GovernedError, OSError, *MALFORMED):  # the audit reports damage when it gets there
            for seq, record in records_about(self.folder, self.root, self.first + 1):
                if isinstance(record, RunOpening) and record.parent is None:
                    break
                if not isinstance(record, ApprovalRecord):
                    last = seq
        return last


class OpenStretches:
    def __init__(self) -> None:
        self._open: dict[str, _Stretch] = {}  # by root run
        self._read: dict[Path, int] = {}  # the last `seq` of each ledger so far

    def note(self, placed: Placed) -> None:
        record, seq = placed.record, placed.entry["seq"]
        self._read[placed.folder] = seq
        if isinstance(record, RunOpening) and record.parent is None:
            self._open[record.run] = _Stretch(placed.folder, record.run, seq)
        elif isinstance(record, RunFinished):
            self._open.pop(record.run, None)

    def was_cut_short(self, root: str) -> bool:
        stretch = self._open.get(root)
        return stretch is not None and self._read[stretch.folder] >= stretch.last
