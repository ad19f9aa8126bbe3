"""The sentences that the text and the Markdown report share. Their caller makes them inert."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from governed.review.claims.answers import ClaimAnswer, RefutingCall, RefutingRun
from governed.review.diff.changes import Change
from governed.review.gate.gate_report import GateReport
from governed.review.gate.ruling import Impact, Ruling

_PAST = {"deny": "denied", "ask": "held for approval", "allow": "allowed"}
_MOST_RUNS = 6


def rows_of(ruling: Ruling) -> Iterator[tuple[str, Change]]:
    yield from (("exceeds", change) for change in ruling.excesses)
    yield from ((change.effect, change) for change in ruling.comparison.changes)


def advice_on(ruling: Ruling) -> Iterator[str]:
    if ruling.stale:
        yield "The manifest isn't what the agent compiles to. Run `governed gate --write`, and commit it."
    if ruling.ceiling_is_proposed:
        yield "Once merged, this ceiling would fail every change. Narrow the policy in this change, or lower it less."
    elif ruling.excesses:
        yield "No review can allow what exceeds the ceiling. Narrow the policy, or first merge a change to the ceiling."
    elif ruling.unreviewed:
        yield f"A widening needs review, and has {len(ruling.backing.approvers)} of {ruling.threshold} approvals."
        yield from ruling.backing.passed_over


def advice_on_claims(report: GateReport) -> str | None:
    if not (broken := [answer for answer in report.claims if answer.status != "proven"]):
        return None
    if all(answer.of_this_change for answer in broken):
        return "No review can override a claim. Mend the claim or the policy in this change."
    return "No review can override a claim. Mend the policy, or first merge a change to the claim."


def approve_command(ruling: Ruling, report: GateReport) -> str:
    file = shlex.quote(ruling.file)
    if ruling.step and ruling.step.old is None:
        return f"governed manifest approve none {file} --key YOUR.key"
    if report.base is None:
        return f"governed manifest approve OLD {file} --key YOUR.key"
    base = shlex.quote(report.base.removeprefix("refs/remotes/"))
    return f"governed manifest approve {file} {file} --base {base} --key YOUR.key"


def impact_lines(impact: Impact) -> Iterator[str]:
    moved, unknown = sum(each.count for each in impact.moved), sum(impact.unknown.values())
    yield f"Of {impact.calls:,} recorded calls, {moved:,} would get another verdict, and {unknown:,} can't be told."
    for each in impact.moved:
        yield f"{each.count:,} of {each.tool}: were {_PAST[each.before]}, now {_PAST[each.after]} ({each.rule})"
        yield from (f"  such as {example}" for example in each.examples)
    for tool, count in impact.unknown.items():
        yield f"{count:,} of {tool}: what would settle it is sealed, or wasn't recorded"
    if impact.unreadable:
        yield f"{impact.unreadable:,} entries couldn't be read, or lack their run or manifest."


def refutation_lines(answer: ClaimAnswer) -> Iterator[str]:
    is_cut = len(answer.runs) > _MOST_RUNS
    shows_time = len({run.time for run in answer.runs}) > 1 or "now" in str(answer.claim)
    for run in answer.runs[: _MOST_RUNS - 1] if is_cut else answer.runs:
        yield from _run_lines(run, shows_time)
    if is_cut:
        yield f"… {sum(run.times for run in answer.runs[_MOST_RUNS - 1 : -1]):,} more runs, which JSON lists, and then:"
        yield from _run_lines(answer.runs[-1], shows_time)


def _run_lines(run: RefutingRun, shows_time: bool) -> Iterator[str]:
    parts = [f"{run.times:,} runs of {run.agent}, each" if run.times > 1 else f"A run of {run.agent}"]
    parts += ["in the same thread"] if run.same_thread else []
    parts += [f"for {_json(run.principal)}"] if run.principal else []
    parts += [f"who typed {_json(run.input)}"] if run.input else []
    parts += [f"at {run.time}"] if shows_time else []
    yield " ".join(parts) + ":"
    for call in run.calls:
        yield f"  {_call_text(call, run)}"
        for lookup in call.lookups:
            outcome = "fails" if lookup.fails else f"gives {_json(lookup.result)}"
            yield f"    where {lookup.tool}({_listed(lookup.arguments)}) {outcome}"


def _call_text(call: RefutingCall, run: RefutingRun) -> str:
    caller = "" if call.agent == run.agent else f"{call.agent} calls "
    times = f"{call.times:,} times: " if call.times > 1 else ""
    result = "" if call.result is None else f", and returns {_json(call.result)}"
    return f"{times}{caller}{call.tool}({_listed(call.arguments)}) is {call.verdict}{result}"


def _listed(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_json(value)}" for name, value in arguments.items())


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
