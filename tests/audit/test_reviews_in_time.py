"""The audit agrees with the gate on what was reviewed, and says whether that came first."""

import json
import re
from datetime import datetime
from pathlib import Path

import pytest

from governed import Agent, Ledger, Runtime, ScriptedModel
from governed.audit import audit
from governed.errors import RefusedError
from governed.formats.notes import Note, SigningKey
from governed.review.gate import reviews
from tests.audit.kit import refund
from tests.audit.month import clock
from tests.kit import LEDGER, cli, write
from tests.ledger.kit import make_key

TRUST = ["--trust", "trust.yaml"]


def limited_to(most):
    policy = {"tools": {"refund": {"arguments": {"amount": {"max": most}}}}}
    return Agent("desk", model=ScriptedModel(["Done."]), tools=[refund], policy=policy)


def trust(**terms):
    write(
        {
            "trust.yaml": json.dumps(
                {"version": 1, "reviewers": {"ana": {"key": Path("ana.pub").read_text().strip(), **terms}}}
            )
        }
    )


def review(old, new, day):
    class Then(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromisoformat(f"2026-{day}T08:00Z")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reviews, "datetime", Then)
        step = reviews.ReviewedStep(old and limited_to(old).manifest(), limited_to(new).manifest())
        reviews.sign(step, SigningKey.load("ana"))


def run(most, day, hour="09", **options):
    with clock() as set_time:
        set_time(f"2026-{day}T{hour}:00")
        with Runtime(**options) as runtime:
            runtime.run_sync(limited_to(most), "Go")


def findings(**options):
    return [each.message for each in audit(LEDGER, trust="trust.yaml", **options).findings]


def rows(*given):
    return [
        json.loads(line) for line in cli("ledger", "export", *given, "--table", "manifests", *TRUST).stdout.splitlines()
    ]


@pytest.fixture(autouse=True)
def reviewer(work):
    make_key("ana")
    trust()


def test_a_review_that_came_a_month_after_the_use_is_a_finding():
    run(100, "03-01")
    review(None, 100, "04-01")
    run(100, "04-02")
    (late,) = findings()
    assert late.endswith("at 2026-03-01 09:00:00 UTC, and its review came after, at 2026-04-01 08:00:00 UTC")
    assert findings(since="2026-04-02") == []


def test_a_review_with_no_time_is_said_to_have_none():
    run(100, "03-01")
    note = Note(f"governed review v1\ndesk\nnone\n{limited_to(100).manifest().hash}\n").signed(SigningKey.load("ana"))
    write({"reviews/old.note": str(note)})
    done = cli("ledger", "audit", *TRUST)
    assert done.exit_code == 0 and "carry no time, so they may have come after the use" in done.stdout
    assert rows()[0]["review"] == "reviewed at an unknown time"


def test_the_ledger_itself_shows_the_order_under_a_trust_file():
    review(None, 100, "02-01")
    run(100, "03-01", trust="trust.yaml")
    (row,) = rows()
    assert row["review"] == "reviewed before use, as the ledger shows"
    assert [(each["name"], each["signed"][:10]) for each in row["reviewers"]] == [("ana", "2026-02-01")]


def test_a_limit_that_is_lowered_and_raised_again_fails_the_audit_as_it_fails_the_gate():
    def gate():
        write({f"{most}.json": limited_to(most).manifest().to_json() for most in (50, 100)})
        return cli("manifest", "diff", "50.json", "100.json", *TRUST).exit_code

    review(None, 100, "02-01")
    run(100, "03-01")
    run(50, "03-05")
    assert findings() == []
    run(100, "03-10")
    assert gate() == 1 and findings()[0].endswith("at 2026-03-10 09:00:00 UTC, and no new review allowed that")
    assert findings(until="2026-03-10") == []
    review(50, 100, "03-09")
    assert gate() == 0 and findings() == []
    run(50, "03-15")
    run(100, "03-20")
    assert "2026-03-20" in findings()[0]


def test_two_manifests_that_take_turns_in_a_rolling_deploy_are_noted_and_pass():
    review(None, 100, "02-01")
    for hour, most in enumerate((100, 50, 100, 50, 100, 50), 10):
        run(most, "03-01", hour)
    found = audit(LEDGER, trust="trust.yaml")
    assert found.ok and found.notes[0].endswith("side by side.")


def test_a_profile_with_its_own_review_replaces_no_other():
    review(None, 100, "02-01")
    review(None, 50, "02-02")
    for day, most in (("03-01", 100), ("03-05", 50), ("03-10", 100)):
        run(most, day)
    assert findings() == []


def test_a_reviewer_who_left_keeps_their_earlier_reviews_and_gains_no_later_one():
    review(None, 100, "02-01")
    run(100, "03-01")
    trust(until="2026-02-15")
    assert findings() == []
    review(100, 200, "03-02")
    run(200, "03-03")
    assert "wider than every reviewed manifest" in findings()[0]


def test_a_bundle_brings_the_reviews_and_what_they_are_of(work, monkeypatch):
    make_key(".governed/signing.key")
    review(None, 100, "02-01")
    run(50, "03-01", ledger=Ledger(LEDGER, key=".governed/signing.key"))
    assert cli("ledger", "bundle", "-o", "apart/all.zip").exit_code == 0
    Path("trust.yaml").rename("apart/trust.yaml")
    monkeypatch.chdir("apart")
    assert rows("all.zip")[0]["review"] == "reviewed before use, by the signer's clock"


def test_neither_the_audit_nor_a_runtime_needs_the_file_of_the_ceiling():
    write({"trust.yaml": json.dumps(json.loads(Path("trust.yaml").read_text()) | {"ceiling": "absent.yaml"})})
    review(None, 100, "02-01")
    run(100, "03-01", trust="trust.yaml")
    assert findings() == [] and cli("ledger", "report", *TRUST).exit_code == 0
    write({"m.json": limited_to(100).manifest().to_json()})
    assert "absent.yaml" in cli("manifest", "diff", "none", "m.json", *TRUST).stderr


def test_a_review_outside_its_signers_dates_is_named_with_its_date():
    review(None, 100, "02-20")
    trust(until="2026-02-15")
    words = r"The review by ana doesn't count: its date, 2026-02-20, is outside .* \(until 2026-02-15\)"
    with pytest.raises(RefusedError, match=words):
        run(100, "03-01", trust="trust.yaml")
    run(100, "03-01")
    assert re.search(words, findings()[0])
