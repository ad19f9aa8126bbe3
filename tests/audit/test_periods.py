"""A period's counts don't pass for all that happened in it."""

import re
from pathlib import Path

import pytest

from governed import Ledger, Runtime, ToolCall
from governed.audit import audit
from tests.audit.kit import CUSTOMER, MANAGER, support
from tests.audit.month import clock
from tests.kit import LEDGER, cli
from tests.ledger.kit import make_key

COMMANDS = [
    ["audit"],
    ["report"],
    ["bundle", "-o", "b.zip"],
    ["export", "--table", "approvals"],
    ["sample", "--table", "calls", "--size", 1, "--seed", 1],
]


@pytest.fixture(autouse=True)
def refund_over_several_days(work):
    agent = support([ToolCall("refund", {"customer": "c-9", "amount": 900})], approvals={"expires": "7d"})
    with clock() as set_time:
        set_time("2026-03-01T09:00")
        with Runtime(ledger=Ledger(LEDGER, key=make_key())) as runtime:
            paused = runtime.run_sync(agent, "Go", principal=CUSTOMER)
            set_time("2026-03-02T09:00")
            runtime.approve_sync(paused.approvals[0].call, by=MANAGER)
            set_time("2026-03-04T09:00")
            assert runtime.resume_sync(agent, paused.run_id).status == "completed"


def test_an_earlier_call_counts_where_it_was_answered_and_where_it_ran():
    days = [audit(LEDGER, since=f"2026-03-0{day}", until=f"2026-03-0{day + 1}").totals for day in (1, 2, 3, 4)]
    assert [(each.calls, each.earlier_calls) for each in days] == [(1, 0), (0, 1), (0, 0), (0, 1)]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_each_command_says_how_to_get_the_rows_of_earlier_calls(command):
    said = cli("ledger", *command, "--since", "2026-03-02").output
    assert "1 call that began before this period was answered or ran in it" in said
    (row,) = cli(*re.search("`governed (ledger export .*)`", said)[1].split()).stdout.splitlines()
    assert '"outcome":"ok"' in row


def test_the_reports_headline_tells_of_earlier_calls():
    cli("ledger", "report", "--since", "2026-03-02")
    assert re.search('class="caveat">[^<]*1 call that began before', Path("report.html").read_text())


@pytest.mark.parametrize(
    ("period", "words"),
    [
        ("--until=2025-04-01", "begins after the period, at 2026-03-01"),
        ("--since=2026-04-01", "ends before the period"),
    ],
)
def test_a_period_that_the_evidence_does_not_reach_is_said_to_be_one(period, words):
    assert all(words in cli("ledger", *command, period).output for command in [["verify"], *COMMANDS])
    assert "<h1>No evidence of this period</h1>" in Path("report.html").read_text()
