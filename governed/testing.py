"""For your own tests: run an agent with a scripted model in a temporary ledger, and assert on its calls."""

from __future__ import annotations

import atexit
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from governed import events
from governed.agent import Agent, Result
from governed.agent.definition import compiled
from governed.errors import suggest
from governed.guard import Outcome
from governed.guard.validation import parse_arguments
from governed.ledger import Ledger
from governed.models import ScriptedModel, ToolCall
from governed.runtime.approvals.run_approvals import Approver
from governed.runtime.runtime import RunOptions, Runtime
from governed.tools.built_in import BUILT_IN
from governed.tools.signature import InvalidArguments

__all__ = ["ScriptedModel", "ToolCall", "Trial", "trial"]


@dataclass(frozen=True, slots=True)
class Trial:
    """Each assertion takes a tool's name, and any arguments that the call must have had."""

    result: Result[Any]
    calls: Sequence[tuple[ToolCall, str, Outcome | None]]  # each with its verdict, and its outcome unless it waits
    tools: Collection[str] | None = None  # the agent's and its children's

    def assert_allowed(self, tool: str, /, **arguments: Any) -> None:
        self._assert("allow", tool, arguments)

    def assert_denied(self, tool: str, /, **arguments: Any) -> None:
        """By a rule or an interceptor. One that broke down denies too, and fails this."""
        self._assert("deny", tool, arguments)
        for call, _, outcome in self.calls:
            if call.name == tool and _has(call, arguments) and outcome and (outcome.error or outcome.rule == "error"):
                raise AssertionError(f"{tool} was denied by a breakdown, which the log shows.{self._story()}")

    def assert_waiting(self, tool: str, /, **arguments: Any) -> None:
        self._assert("ask", tool, arguments)

    def assert_not_called(self, tool: str, /, **arguments: Any) -> None:
        is_known = self.tools is None or tool in self.tools or tool in BUILT_IN
        if not is_known and not self._verdicts(tool, {}):
            raise AssertionError(f"The agent has no tool {tool}. {suggest(tool, self.tools or ())}")
        if self._verdicts(tool, arguments):
            raise AssertionError(f"{tool} {arguments} was called.{self._story()}")

    def _assert(self, verdict: str, tool: str, arguments: Mapping[str, Any]) -> None:
        """There must be such a call, and every such call must have this verdict."""
        if (found := self._verdicts(tool, arguments)) != {verdict}:
            got = " and ".join(sorted(found)) or "no such call"
            raise AssertionError(f"Expected {verdict} for {tool} {arguments}, and found {got}.{self._story()}")

    def _verdicts(self, tool: str, wanted: Mapping[str, Any]) -> set[str]:
        return {verdict for call, verdict, _ in self.calls if call.name == tool and _has(call, wanted)}

    def _story(self) -> str:
        calls = (
            f"\n  {verdict} {call.name} {call.arguments} {outcome.reason if outcome else ''}"
            for call, verdict, outcome in self.calls
        )
        return f"{''.join(calls)}\n  {self.result.status} {self.result.reason}"


def trial(
    agent: Agent[Any, Any], input: Any, *, approver: Approver | None = None, **options: Unpack[RunOptions]
) -> Trial:
    """Its tools really run, in `workspace`. The ledger is thrown away. A `thread` lasts until the test ends."""
    seen: list[events.Event] = []
    with TemporaryDirectory() as folder:
        ledger = Ledger(f"{folder}/ledger", sync="os")
        state = _state_of(os.environ.get("PYTEST_CURRENT_TEST")).name if options.get("thread") else f"{folder}/state"
        with Runtime(ledger=ledger, state=state, approver=approver, listeners=[seen.append]) as runtime:
            result = runtime.run_sync(agent, input, **options)
    ended = [each.outcome for each in seen if isinstance(each, events.ToolDenied | events.ToolFinished)]
    outcomes = {outcome.call_id: outcome for outcome in ended}
    verdicts = {request.call: "ask" for request in result.approvals} | {
        each.call_id: str(each.verdict) for each in ended
    }
    requested = [each for each in seen if isinstance(each, events.ToolRequested)]
    return Trial(
        result,
        [(each.call, verdicts.get(each.call_id, "unfinished"), outcomes.get(each.call_id)) for each in requested],
        {name for each in compiled(agent).walk() for name in each.tools},
    )


@lru_cache(maxsize=1)
def _state_of(test: str | None) -> TemporaryDirectory[str]:
    """Outside pytest, it lasts as long as the process."""
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    return folder


def _has(call: ToolCall, wanted: Mapping[str, Any]) -> bool:
    try:
        given = parse_arguments(call.arguments)
    except InvalidArguments:
        given = {}
    return all(name in given and given[name] == value for name, value in wanted.items())
