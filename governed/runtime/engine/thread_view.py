"""A thread as one root run sees it: the turns before it, and the turn that it will add."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from governed.agent.definition import CompiledAgent
from governed.agent.loop.seam import AgentRun
from governed.guard.tally import Tally
from governed.memory.memory import Ask, Conversation
from governed.memory.vector import VectorStore
from governed.memory.window import NoMemory, Window
from governed.models.messages import Message
from governed.policy.arguments import USER
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.store import Store, ThreadKey, Turn
from governed.runtime.state.unfinished_turns import UnfinishedTurns

Notes = dict[str, dict[str, Any]]  # each memory's own data, by lane and agent
Unfinished = Sequence[tuple[int, Turn]]

_LEAST_TURNS = 4  # which an approver's card quotes


@dataclass(frozen=True, slots=True)
class _Span:
    skipped: int
    visible: int | None  # a resumed run sees only the turns that it saw at first


@dataclass(frozen=True, slots=True)
class Contribution:
    """What one completed run adds to the turn. A lane is "" for the root, and a child's name for the child."""

    lane: str
    messages: Sequence[Message]
    notes: Notes  # those that have changed


class ThreadView:
    def __init__(
        self, key: ThreadKey, span: _Span, turns: Sequence[Turn], unfinished: Unfinished, vectors: VectorStore
    ) -> None:
        """`turns` begin after those that the span skips. A resumed run takes on the labels of later ones too."""
        self.key = key
        self.length = span.skipped + len(turns)  # now
        self.visible = self.length if span.visible is None else span.visible
        self.turns = turns[: self.visible - span.skipped]
        every = (*turns, *(turn for _, turn in unfinished))
        self.labels = frozenset(label for turn in every for label in turn.labels)
        self._skipped = span.skipped
        self._unfinished: dict[int, list[Message]] = defaultdict(list)  # by the number of turns before them
        for before, turn in unfinished:
            self._unfinished[before] += turn.lanes.get("", ())
        self._vectors = vectors
        self._added: list[Contribution] = []

    @classmethod
    async def read(cls, store: Store, key: ThreadKey, agent: CompiledAgent, history: JournalState) -> ThreadView:
        """Only as far back as the agent looks. Each turn holds the labels of all before it."""
        visible = history.header.turns if history.rows else None
        skipped = 0
        if (recalled := _turns_recalled(agent)) is not None:
            skipped = max((await _length(store, key) if visible is None else visible) - recalled, 0)
        turns = await store.turns(key, skipped)
        if skipped and not all(turn.lanes for turn in turns):  # a window looks past those that were erased
            skipped, turns = 0, await store.turns(key)
        unfinished = await UnfinishedTurns(store.tables).of(key, skipped)
        others = [(before, turn) for before, turn in unfinished if turn.run != history.root]
        return cls(key, _Span(skipped, visible), turns, others, store.vectors)

    def trust_the_user(self, tally: Tally) -> None:
        """What they typed in earlier turns counts for `from: user`."""
        for text in self.said():
            tally.trust(USER, text)

    def said(self) -> list[str]:
        return [turn.lanes[""][0].text for turn in self.turns if "" in turn.lanes]

    def conversation(self, lane: str, agent: str, ask: Ask) -> Conversation:
        """An unfinished turn goes with the next one, so that the turns keep their places if it is finished later."""
        unfinished = self._unfinished if lane == "" else {}
        turns = {
            turn.run: [*unfinished.get(before, ()), *turn.lanes[lane]]
            for before, turn in enumerate(self.turns, self._skipped)
            if lane in turn.lanes
        }
        notes = deepcopy(self._notes(f"{lane}/{agent}"))
        return Conversation(turns, notes, ask, self._vectors, unfinished.get(self.visible, ()))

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


def _turns_recalled(agent: CompiledAgent) -> int | None:
    """None if any turn may matter: to its memory, to a child's, or to `from: user`."""
    if agent.children or any(USER in layer.sources for layer in agent.rulebook.all_layers()):
        return None
    if type(agent.memory) is NoMemory:
        return _LEAST_TURNS
    return max(agent.memory.turns, _LEAST_TURNS) if type(agent.memory) is Window else None


async def _length(store: Store, key: ThreadKey) -> int:
    query = "SELECT number FROM governed.turns WHERE owner = $1 AND thread = $2 ORDER BY number DESC LIMIT 1"
    return next((number for (number,) in await store.tables.rows(query, *key)), 0)
