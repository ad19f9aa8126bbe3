"""What the routes take and give. The OpenAPI schema is made from these."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Start(Body):
    input: Any
    thread: str | None = Field(None, description="A conversation to go on with. Each principal has their own.")
    skill: str | None = Field(None, description="Instead of routing.")


class Resume(Body):
    accept: str | None = Field(None, description="The agent's new manifest hash, if it has changed since the pause.")


class Answer(Body):
    approved: bool
    arguments_digest: str = Field(description="As listed, so that the answer is to the very call that was seen.")
    approval: str | None = Field(None, description="As listed, since one call may be asked about twice.")
    reason: str = Field("", max_length=2000, description="A note. The model and the requester read a rejection's.")


class SignInCode(Body):
    code: str
    code_verifier: str
    redirect_uri: str
    nonce: str


class SignedIn(BaseModel):
    token: str


class SignInWays(BaseModel):
    token: bool = Field(description="Whether the server has tokens of its own.")
    authorization_url: str | None = Field(description="Of the OpenID provider, with the client's id and the scope.")


class Me(BaseModel):
    id: str
    tenant: str | None
    agent: str
    tools: list[str]
    approves: bool = Field(description="Whether any call so far was one for you to approve.")


class NeedSeen(BaseModel):
    text: str
    count: int
    met_by: list[str]


class AnswerSeen(BaseModel):
    by: str
    approved: bool
    note: str
    at: float


class CallSeen(BaseModel):
    tool: str
    arguments: str
    status: str


class Waiting(BaseModel):
    call: str
    run: str
    agent: str
    manifest: str
    skill: str
    tool: str
    arguments: dict[str, Any] = Field(description="As the tool will get them.")
    arguments_digest: str
    rule: str
    reason: str
    requester: str | None
    expires: float = Field(description="Seconds since the epoch, like each time here.")
    shown: dict[str, str] = Field(description="Each argument as JSON text, with hidden characters spelled out.")
    may_approve: bool = Field(description="For the requester, this means to confirm.")
    why_not: str = Field(description="Why you may not approve a call that waits.")
    is_mine: bool
    approval: str
    state: str
    outcome: str = Field(description="Where it stands, as a sentence.")
    asked: float
    thread: str | None
    reasons: list[str]
    needs: list[NeedSeen]
    answers: list[AnswerSeen]
    words: list[str] = Field(description="The requester's, in the last turns.")
    model_words: str = Field(description="Unchecked. Only approvers get this and the earlier calls.")
    earlier_calls: list[CallSeen]
    calls_left_out: int


class Run(BaseModel):
    run_id: str
    status: Literal["running", "completed", "terminated", "paused", "failed", "cancelled"]
    output: Any = None
    reason: str = ""
    usage: dict[str, int] = {}
    manifest: str
    thread: str | None = None
    approvals: list[str] = Field(default=[], description="The calls that a paused run waits for.")
    resumable: bool = Field(default=False, description="It failed on its model or its server, and may be resumed.")


class Said(BaseModel):
    role: str
    text: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Error(BaseModel):
    error: str
