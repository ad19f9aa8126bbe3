"""Decisions without a runtime. Each is made a second time from its record, as an auditor makes it."""

import msgspec

from governed import Agent, ReadPath, Url, WritePath, tool
from governed.manifest.manifest import rulebook_of
from governed.policy.decide import decide
from governed.policy.facts import CallFacts, FactsRecord
from governed.policy.gather import gather, workspace_at
from governed.tools.markers import Argv, HttpMethod


@tool
def act(
    read: ReadPath | None = None,
    write: WritePath | None = None,
    urls: list[Url] = (),
    method: HttpMethod = "GET",
    x: str = "",
) -> str:
    """Do any of several things."""
    return "done"


@tool
def start(argv: Argv) -> str:
    """Start a program."""
    return "done"


def rules_for(policy, name="act"):
    return rulebook_of(Agent("a", tools=[act, start], policy=policy).manifest()).rules("default", name)


def decision_on(rules, *, principal=None, typed="", before=None, **arguments):
    """`before` holds the facts that earlier calls have made."""
    workspace = workspace_at(".")
    facts, _ = gather(rules, {"method": "GET", **arguments}, workspace, principal, {"user": [typed]})
    facts = msgspec.structs.replace(facts, **before or {})
    decision = decide(rules, facts)
    record = msgspec.json.decode(msgspec.json.encode(facts.record(b"salt")), type=FactsRecord)
    again = decide(rules, CallFacts.from_record(record, workspace))
    if decision.rule == "commands":  # the advice names the program, which the record seals
        again = msgspec.structs.replace(again, wanted=decision.wanted)
    assert again == decision
    return decision
