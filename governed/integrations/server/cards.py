"""A case as one person is shown it. Hidden characters are spelled out, since one can reverse what follows."""

from __future__ import annotations

import json

from governed.formats.text import inert
from governed.guard.approvals import person_for, quorum_of
from governed.integrations.server.bodies import AnswerSeen, CallSeen, NeedSeen, Waiting
from governed.policy.principal import Principal
from governed.runtime.approvals import life
from governed.runtime.approvals.cases import Background, Case


def card_for(case: Case, reader: Principal, *, can_go_on: bool) -> Waiting:
    """A requester gets neither the model's words nor its calls, which no guardrail has seen, nor an approval's note."""
    request, quorum = case.request, quorum_of(case.request)
    is_mine = reader.id == request.requester
    background = Background(words=case.background.words) if is_mine else case.background
    why_not = _why_not(case, reader) if case.state is life.WAITING else ""
    places = zip(quorum.needs, quorum.places(case.approvers), strict=True)
    return Waiting(
        call=request.call,
        run=request.run,
        agent=request.agent,
        manifest=request.manifest,
        skill=request.skill,
        tool=request.tool,
        arguments=dict(request.arguments),
        arguments_digest=request.arguments_digest,
        rule=request.rule,
        reason=request.reason,
        requester=request.requester,
        expires=request.expires,
        # As text, since a browser would round a large number.
        shown={inert(key): inert(json.dumps(each, ensure_ascii=False)) for key, each in request.arguments.items()},
        may_approve=case.state is life.WAITING and not why_not,
        why_not=why_not,
        is_mine=is_mine,
        approval=case.id,
        state=case.state,
        outcome=_outcome(case, can_go_on),
        asked=request.asked,
        thread=case.thread if is_mine else None,
        reasons=[*map(_prose, request.reasons)],
        needs=[NeedSeen(text=inert(str(need)), count=need.count, met_by=names) for need, names in places],
        answers=[
            AnswerSeen(
                by=each.person.name,
                approved=each.approved,
                note="" if is_mine and each.approved else _prose(each.note),
                at=each.at,
            )
            for each in case.answers
        ],
        words=[*map(_prose, background.words)],
        model_words=_prose(background.model_words),
        earlier_calls=[
            CallSeen(tool=inert(each.tool), arguments=inert(each.arguments), status=each.status)
            for each in background.calls
        ],
        calls_left_out=background.calls_left_out,
    )


def _why_not(case: Case, reader: Principal) -> str:
    quorum, is_mine = quorum_of(case.request), reader.id == case.request.requester
    if reader.id in case.request.approved_by:
        return "You have confirmed this call." if is_mine else "You have approved this call."
    if quorum.lacking([*case.approvers, person_for(case.request, reader)]) < quorum.lacking(case.approvers):
        return ""
    return (
        "You asked for this call, so you can't approve it."
        if is_mine
        else "It has all the approvals that you could give."
    )


def _outcome(case: Case, can_go_on: bool) -> str:
    approved = f"Approved by {', '.join(case.request.approved_by)}."
    match case.state:
        case life.WAITING:
            lacking = quorum_of(case.request).lacking(case.approvers)
            more = " more" if case.approvers else ""
            return f"Waiting for {lacking}{more} {'person' if lacking == 1 else 'people'}."
        case life.APPROVED:
            return f"{approved} {_next_step(case, can_go_on)}"
        case life.REJECTED:
            note = _prose(case.answers[-1].note)
            return f"Rejected by {case.by}" + (f": {note}" if note else ", who gave no reason.")
        case life.EXPIRED:
            return f"{approved} It expired before it could run." if case.cause else "Expired before it was approved."
        case life.WITHDRAWN:
            by = f" by {case.by}" if case.by else ""
            return f"Withdrawn{by}" + (f": {case.cause.rstrip('.')}." if case.cause else ".")
        case life.TAKEN:
            return f"{approved} It is running."
        case life.RAN:
            return f"{approved} It ran."
        case life.FAILED:
            return f"{approved} The tool failed."
        case life.DENIED:
            return f"{approved} It didn't run: when it was checked again, it was denied ({case.cause})."
        case _:
            return f"{approved} Nobody knows whether it took effect."


def _next_step(case: Case, can_go_on: bool) -> str:
    if not case.can_pause:
        return "It will run when its caller makes the same call again."
    if not case.surface:
        return "It will run when its application resumes the run."
    return (
        "It is about to run."
        if can_go_on
        else "The agent has changed since, so it waits until its run is resumed with `accept`."
    )


def _prose(text: str) -> str:
    return inert(text, keep="\n\t")
