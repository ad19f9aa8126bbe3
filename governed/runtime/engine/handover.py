"""Taking a run over from a replica whose ledger is out of reach.

A shared journal loses no row, and has each call before it starts, so it is all that the next replica needs. The ledger
of the last one may hold more, such as a decision that it made just before it died. So each attempt's first entry says
which ledger it follows, how far, and which calls were under way, and `audit` joins the two by that.
"""

from __future__ import annotations

from governed.ledger import Ledger
from governed.ledger.ledger import recorder_of
from governed.runtime.engine.root import Root
from governed.runtime.engine.runner import Conduct
from governed.runtime.state.store import Journal, Row


class SharedRoot(Root):
    """A root run whose state is shared."""

    async def _create_journal(self, header: Row) -> Journal:
        tree, header = self._tree, header | await _position(self._tree.ledger)
        if tree.journal:  # a worker holds it before the run begins
            await tree.journal.append(header)
        return _Positioned(tree.journal or await self._store.create_journal(header), tree.ledger)

    async def _resume(self, conduct: Conduct) -> None:
        tree = self._tree
        assert tree.journal
        tree.journal = _Positioned(tree.journal, tree.ledger)
        await super()._resume(conduct)
        if tree.past.rows[-1]["kind"] != "paused":  # a pause gives each call its outcome itself
            for call, run in _unsettled(self._attempts()[-1]).items():
                conduct.run.scope.record("tool.finished", {"run": run, "call": call, "status": "unknown"})

    def _handover(self) -> Row:
        if not (attempts := self._attempts()):
            return {"attempt": 1}
        rows = attempts[-1]
        follows = {"origin": rows[0]["origin"], "worker": rows[0]["worker"], "size": max(row["size"] for row in rows)}
        return {"attempt": len(attempts) + 1, "follows": follows, "unsettled": [*_unsettled(rows)]}

    def _attempt(self, seq: int) -> Row:
        return super()._attempt(seq) | {"origin": recorder_of(self._tree.ledger).origin(), "worker": self._tree.worker}

    def _attempts(self) -> list[list[Row]]:
        """The rows of each earlier one."""
        found: list[list[Row]] = []
        for row in self._tree.past.rows:
            if row["kind"] in ("header", "resumed"):
                found.append([])
            found[-1].append(row)
        return found


class _Positioned:
    """A journal whose every row says how far the ledger had got."""

    def __init__(self, journal: Journal, ledger: Ledger) -> None:
        self._journal, self._ledger = journal, ledger

    async def append(self, row: Row) -> None:
        await self._journal.append(row | await _position(self._ledger))

    async def release(self, keep: bool) -> None:
        await self._journal.release(keep)


async def _position(ledger: Ledger) -> Row:
    """How many entries the ledger has. They are flushed first, so that no power cut makes this untrue."""
    size = recorder_of(ledger).size()
    await recorder_of(ledger).durable()
    return {"size": size}


def _unsettled(rows: list[Row]) -> dict[str, str]:
    """The run of each call that started and has no outcome."""
    found = {}
    for row in rows:
        if row["kind"] == "starting":
            found[row["call"]] = row["run"]
        elif row["kind"] == "finished":
            found.pop(row["call"], None)
    return found
