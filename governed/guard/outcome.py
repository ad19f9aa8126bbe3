"""What came of one call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct
from pydantic_core import to_json

from governed import limits
from governed.guard.approvals import ApprovalRequest
from governed.policy.decide import Decision
from governed.policy.verdict import Verdict

Status = Literal["ok", "error", "substituted", "not_run", "unknown", "paused"]


@dataclass(slots=True)
class Outcome:
    """What came of one call: the verdict, and the result if it ran."""

    call_id: str
    tool: str
    verdict: Verdict
    rule: str
    reason: str
    status: Status = "not_run"
    output: Any = None  # what the tool returned
    text: str = ""  # what to give the model: the output, the error or the denial
    advice: str = ""  # for the developer: which rule, in which file, and what to add
    seq: int = 0  # of the decision's entry in the ledger
    request: ApprovalRequest | None = None  # what waits for an answer, when the verdict is `ask`
    error: str | None = None  # the class of what the tool or an interceptor raised

    @property
    def ok(self) -> bool:
        return self.status in ("ok", "substituted")


class ToolResult(Struct, frozen=True):
    """The half of an outcome that isn't the decision."""

    status: Status
    text: str
    output: Any = None
    error_class: str | None = None  # for the ledger, which never gets an error's text
    no_effect: bool = False


def returned(status: Status, output: Any) -> ToolResult:
    if isinstance(output, str):
        text, _ = _bounded(output)
        return ToolResult(status, text, text)
    as_json = to_json(output, fallback=str, bytes_mode="base64", inf_nan_mode="strings").decode()
    text, was_cut = _bounded(as_json)
    return ToolResult(status, text, text if was_cut else output)


def failed(status: Status, text: str, error_class: str | None = None) -> ToolResult:
    return ToolResult(status, _bounded(text)[0], error_class=error_class)


def outcome_of(call_id: str, tool: str, decision: Decision, seq: int, result: ToolResult) -> Outcome:
    verdict, rule, reason = decision.verdict, decision.rule, decision.reason
    ended = result.status, result.output, result.text
    return Outcome(call_id, tool, verdict, rule, reason, *ended, decision.advice, seq, None, result.error_class)


def text_with_request(outcome: Outcome) -> str:
    """For a caller that can't pause, and can only ask again."""
    if outcome.request is None:
        return outcome.text
    call = outcome.request.call
    return f"{outcome.text} Its approval id is {call}. Once a person has approved it, make the same call."


def _bounded(text: str) -> tuple[str, bool]:
    """Valid UTF-8 of at most the limit, and whether it was cut."""
    if len(text) <= limits.TOOL_RESULT_BYTES and text.isascii():
        return text, False
    data = text.encode(errors="replace")
    kept = data[: limits.TOOL_RESULT_BYTES].decode(errors="ignore")
    if len(data) <= limits.TOOL_RESULT_BYTES:
        return kept, False
    return f"{kept}\n[cut here: the result {limits.over('TOOL_RESULT_BYTES')}]", True
