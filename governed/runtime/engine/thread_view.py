"""A thread as one root run sees it: the turns before it, and the turn that it will add."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from governed.agent.loop.seam import AgentRun
from governed.guard.tally import Tally
from governed.memory.memory import Ask, Conversation
from governed.memory.vector import VectorStore
from governed.models.messages import Message
from governed.policy.arguments import USER
from governed.runtime.state.store import Store, ThreadKey, Turn

Notes = dict[str, dict[str, Any]]  # each memory's own data, by lane and agent


@dataclass(frozen=True, slots=True)
class Contribution:
    """What one completed run adds to the turn. A lane is "" for the root, and a child's name for the child."""

    lane: str
    messages: Sequence[Message]
    notes: Notes  # those that have changed


class ThreadView:
    def __init__(self, key: ThreadKey, turns: Sequence[Turn], visible: int | None, vectors: VectorStore) -> None:
        """A resumed run sees only the `visible` turns that it saw at first, but takes on the labels of all."""
        self.key = key
        self.labels = frozenset(label for turn in turns for label in turn.labels)
        self.turns = turns[:visible]
        self._vectors = vectors
        self._added: list[Contribution] = []

    @classmethod
    async def read(cls, store: Store, key: ThreadKey, visible: int | None) -> ThreadView:
        return cls(key, await store.turns(key), visible, store.vectors)

    def trust_the_user(self, tally: Tally) -> None:
        """What they typed in earlier turns counts for `from: user`."""
        for text in self.said():
            tally.trust(USER, text)

    def said(self) -> list[str]:
        return [turn.lanes[""][0].text for turn in self.turns if "" in turn.lanes]

    def conversation(self, lane: str, agent: str, ask: Ask) -> Conversation:
        turns = {turn.run: turn.lanes[lane] for turn in self.turns if lane in turn.lanes}
        return Conversation(turns, deepcopy(self._notes(f"{lane}/{agent}")), ask, self._vectors)

    def contribution_of(self, run: AgentRun, lane: str, input: Any, output: Any) -> Contribution:
        agent, key = run.agent, f"{lane}/{run.agent.name}"
        said = run.said or agent.input.message(input)
        messages = run.transcript or [said, Message("assistant", agent.output.text(output))]
        notes = run.conversation.notes if run.conversation else {}
        return Contribution(lane, messages, {} if notes == self._notes(key) else {key: notes})

    def add(self, contribution: Contribution) -> None:
        self._added.append(contribution)

    def turn(self, root: str, labels: frozenset[str]) -> Turn:
        lanes: dict[str, list[Message]] = {}
        notes: Notes = {}
        for each in self._added:
            lanes.setdefault(each.lane, []).extend(each.messages)
            notes |= each.notes
        return Turn(root, lanes, notes, sorted(labels))

    def _notes(self, key: str) -> dict[str, Any]:
        return next((turn.notes[key] for turn in reversed(self.turns) if key in turn.notes), {})
