"""What came of one call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import orjson
from pydantic_core import to_json

from governed import limits
from governed.guard.approvals import ApprovalRequest
from governed.policy.verdict import Verdict

Status = Literal["ok", "error", "substituted", "not_run", "unknown", "paused"]


@dataclass(slots=True)
class Outcome:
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

    @property
    def ok(self) -> bool:
        return self.status in ("ok", "substituted")

    def _text_with_request(self) -> str:
        """For a caller that can't pause, and can only ask again."""
        if self.request is None:
            return self.text
        return f"{self.text} Its approval id is {self.request.call}. Once a person has approved it, make the same call."

    def _set_output(self, status: Status, output: Any) -> None:
        text = (
            output
            if isinstance(output, str)
            else to_json(output, fallback=str, bytes_mode="base64", inf_nan_mode="strings").decode()
        )
        if len(text) > limits.TOOL_RESULT_BYTES or not text.isascii():
            data = text.encode(errors="replace")
            text = data[: limits.TOOL_RESULT_BYTES].decode(errors="ignore")
            if len(data) > limits.TOOL_RESULT_BYTES:
                output = text = f"{text}\n[cut here: the result {limits.over('TOOL_RESULT_BYTES')}]"
        self.status, self.output, self.text = status, text if isinstance(output, str) else output, text

    def _set_failure(self, status: Status, text: str) -> None:
        self._set_output(status, text)
        self.output = None

    def _to_data(self) -> list[Any]:
        form = "none" if self.output is None else "text" if isinstance(self.output, str) else "json"
        return [self.call_id, self.tool, self.verdict, self.rule, self.reason, self.status, form, self.text, self.seq]

    @classmethod
    def _from_data(cls, data: list[Any]) -> Outcome:
        call_id, tool, verdict, rule, reason, status, form, text, seq = data
        output = None if form == "none" else text if form == "text" else orjson.loads(text)
        return cls(call_id, tool, Verdict(verdict), rule, reason, status, output, text, seq=seq)
