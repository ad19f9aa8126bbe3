"""A root run: its journal, its turn in a thread, and taking it up again."""

from __future__ import annotations

import asyncio
import time
from dataclasses import replace
from typing import Any

from governed.agent import Agent, Result
from governed.errors import GovernedError, RefusedError
from governed.ledger import Ledger
from governed.ledger.entry import now
from governed.ledger.ledger import recorder_of
from governed.ledger.records import ToolEnded
from governed.runtime.engine.recovery import boot_id, reconcile
from governed.runtime.engine.runner import Conduct, contribute, is_interruption, uninterrupted
from governed.runtime.engine.tree import Tree
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.store import VERSION, Journal, Row


def check_resumable(past: JournalState, agent: Agent[Any, Any], accepted: str | None) -> None:
    run, current = past.header["run"], agent.manifest().hash
    if past.runs[run].ended:
        raise RefusedError(f"run {run} has ended already")
    if past.header["agent"] != agent.name:
        raise RefusedError(f"run {run} belongs to the agent {past.header['agent']}, not to {agent.name}")
    if accepted not in (None, current):
        raise RefusedError(f"{agent.name} has the manifest {current}, not the one that was named")
    if past.manifest != current and accepted is None:
        advice = f"To go on under the new one, name it: `--accept {current}`, or `accept=` in Python."
        raise RefusedError(f"run {run} began under the manifest {past.manifest}, and {agent.name} has changed", advice)


class Root:
    def __init__(self, tree: Tree, agent: Agent[Any, Any], input: Any, skill: str | None) -> None:
        self._tree, self._store, self._agent, self._input, self._skill = tree, tree.store, agent, input, skill
        self.can_resume = bool(tree.past.rows)

    async def conduct(self, keep_journal: bool) -> Result[Any]:
        """The caller holds the thread, and releases `tree.journal` afterwards."""
        tree, began = self._tree, time.monotonic()
        await tree.read_thread(
            self._agent._input.message(self._input).text, tree.past.header["turns"] if tree.past.rows else None
        )
        scope = tree.scope(self._agent, tree.root)
        conduct = Conduct(tree, self._agent, scope, "", self._skill)
        try:
            await (self._resume if tree.past.rows else self._start)(conduct)
        except GovernedError as error:
            return conduct.end(conduct.stopped_by(error))
        try:
            result = await conduct.drive(self._input)
        except asyncio.CancelledError:
            await self._conclude(conduct, conduct.result("cancelled"), began, keep_journal)
            raise
        return await self._conclude(conduct, result, began, keep_journal)

    async def _start(self, conduct: Conduct) -> None:
        tree, principal = self._tree, self._tree.principal
        header = {
            "kind": "header",
            "version": VERSION,
            **self._attempt(conduct.begin(self._input, self._handover())),
            "agent": self._agent.name,
            "input": self._agent._input.text(self._input),
            "member": self._agent._input.member(self._input),
            "skill": self._skill,
            "principal": principal and {"id": principal.id, "attributes": principal.attributes},
            "workspace": tree.site.root,
            "thread": tree.thread,
            "turns": len(tree.turns),
            "labels": sorted(tree.past.tally.labels),
            "salt": tree.salt.hex(),
        }
        tree.journal = await self._create_journal(header)

    async def _resume(self, conduct: Conduct) -> None:
        tree, past, current = self._tree, self._tree.past, self._agent.manifest().hash
        assert tree.journal
        for row in past.rows:
            contribute(tree, row)
        changed = {} if past.manifest == current else {"previous_manifest": past.manifest}
        seq = conduct.begin(self._input, changed | self._handover())
        await tree.journal.append({"kind": "resumed", **self._attempt(seq)})

    async def _create_journal(self, header: Row) -> Journal:
        return await self._store.create_journal(header)

    def _handover(self) -> Row:
        """What its first entry says of earlier attempts. Nothing, since `recover` has read their ledger."""
        return {}

    def _attempt(self, seq: int) -> Row:
        place = {"ledger": str(self._tree.ledger.folder), "seq": seq, "boot": boot_id(), "time": now()}
        return {"run": self._tree.root, "manifest": self._agent.manifest().hash, **place}

    async def _conclude(self, conduct: Conduct, result: Result[Any], began: float, keep_journal: bool) -> Result[Any]:
        tree = self._tree
        assert tree.journal
        try:
            if result.status == "completed" and (key := tree.thread_key):
                contribute(tree, conduct.contribution(self._input, result.output))
                tree.turn.labels = sorted(tree.past.tally.labels)
                result = replace(result, turn=await uninterrupted(self._store.add_turn(key, tree.turn)))
            if result.status == "paused":
                await tree.journal.append({"kind": "paused", "run": tree.root, "seconds": time.monotonic() - began})
            elif not is_interruption(result):
                if tree.waiting or tree.past.rows:
                    await uninterrupted(self._store.drop_requests(tree.root))
                if keep_journal:
                    await tree.journal.append(ended_row(self._agent, result))
        except GovernedError as error:
            result = conduct.stopped_by(error)
        self.can_resume = is_interruption(result)
        return conduct.end(result)


def ended_row(agent: Agent[Any, Any], result: Result[Any]) -> Row:
    output = agent._output.text(result.output) if result.status == "completed" else None
    return {"kind": "ended", "run": result.run_id, "status": result.status, "reason": result.reason, "output": output}


async def recover(tree: Tree) -> None:
    """After a crash, give each decision its outcome, and count those that the journal never heard of."""
    past = tree.past
    assert tree.journal
    if past.rows[-1]["kind"] == "paused" or tree.store.shared:  # see handover.py
        return
    orphans, outcomes = await asyncio.to_thread(reconcile, past, Ledger(past.ledger or tree.ledger.folder))
    for row in orphans:
        await tree.journal.append(row)
        past.add(row)
    for fields in outcomes:
        recorder_of(tree.ledger).write(ToolEnded(**fields))
