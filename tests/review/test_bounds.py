"""Changes to the ceiling and the claims, and what a reviewer is told of them."""

import json

import pytest

from governed.review.gate.bound_changes import BoundChanges
from governed.review.gate.gate_report import GateReport
from governed.review.render.reports import as_json, as_sarif
from tests.kit import cli, write
from tests.review.kit import replace_in
from tests.review.repository import edit, merge, regenerate
from tests.review.test_pull_requests import CLAIMS, append, rename_refund, said

APPROVE = "manifest", "approve", "manifest.json", "manifest.json", "--base", "origin/main", "--key"


def test_a_ceiling_cannot_be_lowered_beneath_an_agent(github):
    replace_in("ceiling.yaml", "5000", "50")
    said(done := github.check(), 1, "above the proposed ceiling", "the ceiling denies it, the agent allows it")
    assert not any(words in done.stdout for words in ("can now", "no longer", "first merge"))
    edit("policy.yaml", "max: 100", "max: 50")
    said(github.check(), 0, "this change rewrites the ceiling")


def test_a_dropped_ceiling_and_claim_lead_the_comment(github):
    append("trust.yaml", CLAIMS)
    merge()
    replace_in("trust.yaml", f"ceiling: ceiling.yaml\n{CLAIMS}", "")
    said(github.check(), 0, "ok  claim small: proven\nnote")
    headings = [line for line in github.comments[0]["body"].splitlines() if line.startswith("#")]
    assert headings[0] == "## Agent permissions: this change drops the ceiling and the claim small"
    assert headings[1] == "### Claims: 1 of 1 proven, and 1 dropped by this change"


def test_the_reports_for_programs_name_a_dropped_claim_too():
    report = GateReport([], bounds=BoundChanges(dropped_claims=["small"]))
    [run] = json.loads(as_sarif(report))["runs"]
    assert json.loads(as_json(report))["bounds"] == run["properties"]["bounds"]
    assert run["properties"]["bounds"]["dropped_claims"] == ["small"]


def test_a_false_claim_on_the_base_is_left_by_making_it_true(github):
    append("trust.yaml", false := CLAIMS.replace("500", "50"))
    merge()
    replace_in("trust.yaml", false, "")
    said(github.check(), 1, "claim small: refuted")
    said(cli("gate", "--check", "compare"), 0)
    edit("policy.yaml", "max: 100", "max: 50")
    said(github.check(), 0)


def test_a_rename_gets_one_piece_of_advice_on_its_claim(github):
    replace_in("ceiling.yaml", "refund:", "'*':")
    append("trust.yaml", CLAIMS)
    merge()
    rename_refund()
    regenerate()
    said(done := github.check(), 1, "add that name to the claim in this change")
    assert "first merge" not in done.stdout + github.comments[0]["body"]


def test_approve_warns_of_the_ceiling_and_the_claims(github):
    append("trust.yaml", CLAIMS)
    merge()
    edit("policy.yaml", "max: 100", "max: 200")
    assert "WARNING" not in cli(*APPROVE, "sam.key").stdout
    edit("policy.yaml", "max: 200", "max: 9000")
    said(cli(*APPROVE, "sam.key"), 0, "Signed as sam", "is above the ceiling", "the claim small is refuted")


@pytest.mark.parametrize("terms", ["until: 2020-01-01", "from: 2999-01-01"])
def test_approve_warns_of_a_key_that_will_not_count(github, terms):
    replace_in("trust.yaml", "emails:", f"{terms}, emails:")
    merge()
    edit("policy.yaml", "max: 100", "max: 900")
    said(cli(*APPROVE, "sam.key"), 0, "Signed as sam", "won't count this review by sam: it is outside the dates")
    cli("keygen", "fred.key")
    said(cli(*APPROVE, "fred.key"), 0, "lists no reviewer with this key")


def test_a_broken_trust_file_stops_approve_only_if_it_was_named(github):
    edit("policy.yaml", "max: 100", "max: 900")
    write({"trust.yaml": "version: 1\nreviewer: {}"})
    said(refused := cli(*APPROVE, "sam.key", "--trust", "trust.yaml"), 2)
    assert "Signed" not in refused.stdout
    said(cli(*APPROVE, "sam.key"), 0, "Signed as sam", "weren't checked")
