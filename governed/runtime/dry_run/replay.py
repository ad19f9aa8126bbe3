"""Replay: a past run's logic again, with each reply and result taken from its journal and each call decided afresh."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from governed.agent import Agent, Result
from governed.agent.loop.seam import AgentRun, Origin
from governed.agent.result import Stop
from governed.errors import InputError, ModelError
from governed.guard import Guard, Outcome
from governed.guard.execution import Fail, Halt
from governed.guard.scope import RunScope
from governed.ledger import Ledger
from governed.ledger.recorder import Recorder
from governed.ledger.records import Record
from governed.models.messages import ToolCall
from governed.models.model import Model, Reply, Request
from governed.runtime.engine.call_journal import Supervision
from governed.runtime.engine.journalled import spend_step
from governed.runtime.engine.tree import Tree
from governed.runtime.state.journal_state import JournalState, PastCall, fingerprint


@dataclass(frozen=True, slots=True)
class Difference:
    where: str  # the id of a call, or of a run
    subject: str  # the tool, or else the agent
    before: str
    after: str
    reason: str


@dataclass(slots=True)
class Replay:
    """After a difference the replay goes on as the run really went, so that it finds the later ones too."""

    calls: int = 0
    differences: list[Difference] = field(default_factory=list)


class _SilentRecorder(Recorder):
    def write(self, record: Record) -> int:
        return 0


class _Unrecorded(Ledger):
    """Nothing happens in a replay, so nothing is written."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._recorder = _SilentRecorder(folder)


class _OffTheRecord(Halt):
    """The journal has no more to tell."""


class _Replayer:
    """The effects of one replayed run."""

    def __init__(self, tree: Tree, past: JournalState, found: Replay, agent: Agent[Any, Any], scope: RunScope) -> None:
        self._tree, self._past, self._found, self._agent, self._scope = tree, past, found, agent, scope
        self._own = past.runs[scope.run_id]
        self._executors = agent._executors
        self._guard = Guard(scope, self._executors, agent._interceptors, Supervision(tree, scope))
        self._children: Counter[str] = Counter()

    async def drive(self, input: Any, skill: str | None, lane: str | None) -> Result[Any]:
        agent, scope = self._agent, self._scope
        run = scope.host = AgentRun(agent, scope, self)
        if self._tree.thread and lane is not None:
            run.conversation = self._tree.conversation(run, lane)
        try:
            result: Result[Any] = Result(scope.run_id, "completed", await agent._drive(run, input, skill))
        except Stop as stop:
            result = Result(scope.run_id, "terminated", reason=str(stop))
        except (Exception, Fail) as error:
            result = Result(scope.run_id, "failed", reason=str(error))
        ended = self._own.ended
        if ended and ended["status"] != result.status:
            self._differs(scope.run_id, agent.name, ended["status"], result.status, result.reason)
        elif ended and result.status == "completed" and ended["output"] != agent._output.text(result.output):
            self._differs(scope.run_id, agent.name, "its output", "another output", "")
        for call in self._own.calls.values():
            self._differs(call.id, call.tool, call.verdict, "not called", "")
        return result

    async def ask(self, model: Model, request: Request) -> Reply:
        spend_step(self._scope.meter)
        if not self._own.replies:
            raise self._off_the_record("asks the model")
        if isinstance(reply := self._own.replies.popleft(), ModelError):
            raise reply
        self._scope.meter.add_usage(reply.usage)
        return reply

    async def call(self, skill: str, calls: Sequence[ToolCall]) -> list[Outcome]:
        recorded = self._own.take([fingerprint(call.name, call.arguments) for call in calls])
        for call, past in zip(calls, recorded, strict=True):
            if past is None:
                raise self._off_the_record(f"calls {call.name}")
            now = await self._guard._rehearse(skill, past.id, call, approved=past.started)
            self._found.calls += 1
            if now.verdict != past.verdict:
                self._differs(past.id, call.name, past.verdict, now.verdict, f"{now.reason} ({now.rule})")
        return [await self._outcome(skill, past) for past in recorded if past]

    async def once(self, name: str, produce: Callable[[], Awaitable[Any]]) -> Any:
        return self._own.values[name] if name in self._own.values else await produce()

    async def child(self, agent: Agent[Any, Any], input: Any, origin: Origin) -> Result[Any]:
        scope = self._tree.child_scope(agent, self._scope, origin, self._children)
        if scope.run_id not in self._past.runs:
            raise self._off_the_record(f"starts {agent.name}")
        replayer = _Replayer(self._tree, self._past, self._found, agent, scope)
        return await replayer.drive(agent._input.check(input), None, None if origin.ephemeral else agent.name)

    async def _outcome(self, skill: str, past: PastCall) -> Outcome:
        """The tool isn't run, so the children that it started are replayed in its place."""
        for began in [run.began for run in self._past.runs.values() if run.began and run.began.get("call") == past.id]:
            if (agent := self._agent._children.get(began["agent"])) is None:
                raise self._off_the_record(f"has no child {began['agent']}")
            await self.child(
                agent, agent._input.parse(began["input"]), Origin(skill, past.tool, past.id, began["ephemeral"])
            )
        if (outcome := past.typed_outcome(self._executors.get(skill, {}))) is None:
            raise _OffTheRecord
        tally = self._scope.tally
        tally.labels |= past.labels_met
        tally.trust_result(outcome)
        return outcome

    def _off_the_record(self, now: str) -> _OffTheRecord:
        if (ended := self._own.ended) and ended["status"] != "cancelled":
            self._differs(
                self._scope.run_id, self._agent.name, ended["status"], now, "The journal has no record of that."
            )
        return _OffTheRecord()

    def _differs(self, where: str, subject: str, before: str, after: str, reason: str) -> None:
        self._found.differences.append(Difference(where, subject, str(before), str(after), reason))


async def replay(tree: Tree, past: JournalState, agent: Agent[Any, Any]) -> Replay:
    """`tree` is a fresh one, for the same principal, workspace and thread."""
    found, header = Replay(), past.header
    if header["agent"] != agent.name:
        raise InputError(f"run {tree.root} belongs to the agent {header['agent']}, not to {agent.name}")
    tree.ledger, tree.emit = _Unrecorded(tree.ledger.folder), None
    await tree.read_thread(header["input"], header["turns"])
    tree.past.tally.labels = frozenset(header["labels"])  # not those that the thread has taken on since
    with suppress(_OffTheRecord):
        replayer = _Replayer(tree, past, found, agent, tree.scope(agent, tree.root))
        await replayer.drive(agent._input.restore(header["input"], header.get("member")), header["skill"], "")
    return found
