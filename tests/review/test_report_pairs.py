"""Two edits of one agent that differ in meaning never get the same report."""

import json
import random
import re
from copy import deepcopy
from itertools import combinations
from pathlib import Path

import pytest

from governed import Manifest, ReadPath, tool
from governed.manifest.permissions import permissions_digest
from governed.review.gate.gate_report import GateReport
from governed.review.gate.ruling import Pair, rule
from governed.review.gate.trust import Trust
from governed.review.gate.weighing import Approvals
from governed.review.render.reports import FORMATS
from tests.kit import cli
from tests.review.kit import agent


@tool
def refund(customer: str, amount: int, currency: str, receipt: ReadPath) -> str:
    """Refund a customer."""


POLICY = {
    "filesystem": {"read": [f"notes/{number:0>30}/**" for number in range(30)], "deny": [".env"]},
    "tools": {
        "refund": {
            "record": ["customer"],
            "max_calls": 3,
            "arguments": {"amount": [{"max": 100, "otherwise": "ask"}, {"max": 500}], "currency": {"one_of": ["EUR"]}},
            "require": ["args.amount > 0"],
        }
    },
    "limits": {"daily": {"tools": ["refund"], "within": "24h", "max_calls": 9}},
}
BASE = agent(POLICY, [refund, "read_file"]).manifest().to_dict()


def rule_of(data):
    [rule] = data["policy"][0]["tools"].values()
    return rule


def tool_of(data):
    return next(spec for name, spec in data["tools"].items() if name != "read_file")


def renamed(old):
    def rename(data, number):
        data.update(json.loads(json.dumps(data).replace(f'"{old}"', f'"{old}_{number}"')))

    return rename


def bound(index):
    return lambda data, number: rule_of(data)["arguments"]["amount"][index].update(max=number * 450)


EDITS = [
    *map(renamed, ("answer", "refund", "support")),
    *map(bound, (0, 1)),
    lambda data, number: rule_of(data).update(max_calls=number * 2),
    lambda data, number: rule_of(data).update(record=[["amount"], ["currency", "customer"]][number - 1]),
    lambda data, number: rule_of(data).update(approval="required", approvers={"count": number + 1}),
    lambda data, number: rule_of(data)["require"][0].update(that=f"args.amount > -{number}"),
    lambda data, number: rule_of(data)["arguments"]["currency"][0]["one_of"].append(f"USD{number}"),
    lambda data, number: data["policy"][0]["limits"]["daily"].update(max_calls=number * 10),
    lambda data, number: data["policy"][0]["limits"]["daily"].update(within=f"{number}s"),
    lambda data, number: data["policy"][0]["filesystem"]["read"].append(f"z/{'x' * 300}{number}"),
    lambda data, number: data["policy"][0]["filesystem"]["read"].pop(-number),
    lambda data, number: tool_of(data)["parameters"]["properties"].update({f"to_{number}": {"type": "string"}}),
    lambda data, number: tool_of(data)["parameters"]["properties"]["customer"].update(maxLength=number),
    lambda data, number: data["budget"].update(max_steps=number * 20),
    lambda data, number: data["interceptors"].extend(["a:one", "a:two"][:: 3 - 2 * number]),
]


def edited(seed):
    """Two edits, each in two variants, so that a pair may differ in only one value."""
    chosen = random.Random(seed).sample(EDITS, 2)
    for numbers in ((1, 0), (1, 1), (1, 2), (2, 1), (0, 1)):
        data = deepcopy(BASE)
        for change, number in zip(chosen, numbers, strict=True):
            if number:
                change(data, number)
        yield Manifest(json.loads(json.dumps(data, sort_keys=True)))


def reports_on(old, new):
    """With no hash in them, which would tell any two apart and tell the reviewer nothing."""
    report = GateReport([rule(Pair("new.json", old, new), Trust(), Approvals())])
    texts = {form: render(report) for form, render in FORMATS.items()}
    if report.rulings[0].comparison.widened:
        Path("new.json").write_text(new.to_json())
        signed = cli("manifest", "approve", "old.json" if old else "none", "new.json", "--key", "a.key")
        texts["approve"] = signed.stdout.partition("Signed as")[0]
    return {form: re.sub(r"[0-9a-f]{64}", "", text) for form, text in texts.items()}


@pytest.mark.parametrize("seed", range(20))
def test_edits_that_differ_in_meaning_differ_in_every_report(seed):
    old = Manifest(BASE) if seed % 5 else None
    Path("old.json").write_text(Manifest(BASE).to_json())
    cli("keygen", "a.key")
    reports = {permissions_digest(new): reports_on(old, new) for new in edited(seed)}
    assert len(reports) > 1
    for first, second in combinations(reports.values(), 2):
        assert [form for form in first if first[form] == second.get(form)] == []
