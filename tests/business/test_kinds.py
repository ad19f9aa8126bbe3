"""A comparison that could never hold, or never fail, is found when the agent is built."""

from dataclasses import dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel

from governed import Agent, BuildError, Policy, tool
from tests.kit import write


class Account(BaseModel):
    frozen: bool
    balance: Decimal
    owner: str | None
    tags: list[str]


@dataclass
class Screening:
    clear: bool


@tool(idempotent=True)
def get_account(number: str) -> Account: ...
@tool(idempotent=True)
def get_anything(number: str) -> dict: ...
@tool
def screen(payee: str) -> Screening: ...
@tool
def pay(number: str, amount: Decimal) -> str: ...


def build(condition):
    lookups = {name: {"tool": f"get_{name}", "parameters": ["number"]} for name in ("account", "anything")}
    rule = {"let": {"a": "account(args.number)"}, "require": [condition]}
    policy = {"lookups": lookups, "tools": {"pay": rule}}
    return Agent("bank", tools=[pay, screen], lookups=[get_account, get_anything], policy=policy)


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ('a.frozen != "true"', "`!=` compares true or false and text"),
        ("a.owner != principal", "compares text and a record"),
        ('a.tags != "blocked"', "compares a list and text"),
        ('a.balance >= "100"', "compares a number and text"),
        ("principal.id != 7", "compares text and a number"),
        ('earlier.screen.all(s, s.result.clear != "no")', "compares true or false and text"),
        ("!a.frozn", "Did you mean `frozen`"),
        ("principal.attributes.branch == 1", "Write `principal.NAME`"),
        ("a.owner == ${principal.id}", "with no `\\$"),
        ("not a.frozen", "CEL writes"),
    ],
)
def test_a_slip_is_a_build_error(condition, words):
    with pytest.raises(BuildError, match=words):
        build(condition)


def test_what_could_be_so_builds():
    fine = "a.owner != null && a.balance >= args.amount && a.owner == principal.id && anything('x').frozen != 'true'"
    assert build(fine).name == "bank"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("{require: [{that: 'true', say: New payee, wait a day.}]}", "a comma ends a value"),
        ("{arguments: {amount: {max: 25,000}}}", "a comma ends a value"),
        ("{lock: args.number}", "`lock` needs a name"),
        ("{approval: required, approvers: {by: {branch: principal.branch}}}", 'write "\\${principal.branch}"'),
    ],
)
def test_a_usual_slip_in_the_file_gets_its_own_advice(rule, words):
    write({"policy.yaml": f"version: 1\ntools:\n  pay: {rule}\n"})
    with pytest.raises(BuildError, match=words):
        Policy.load("policy.yaml")
