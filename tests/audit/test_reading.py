"""`ledger show` and `ledger export`."""

import csv
import json
import subprocess
import sys

import pytest

from governed import Principal, ToolCall
from tests.audit.kit import serve, support
from tests.kit import cli, entries
from tests.ledger.kit import lines_of, put_lines


def shown(*options):
    return [json.loads(line) for line in cli("ledger", "show", "--json", *options).stdout.splitlines()]


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ("--verdict deny", "deny deny"),
        ("--tool write*", "allow tool.finished"),
        (
            "--argument amount=900.0",
            "ask approval.asked approval.decided approval.moved approval.moved allow tool.finished",
        ),
        ("--argument customer=c-9 --argument amount=20", "allow tool.finished"),
        ("--argument path=*/.env", "deny"),
        ("--argument path=.env", "deny"),
        ("--argument path=env", ""),
        ("--argument memo=ticket-1", ""),
        ("--label private --verdict deny", "deny"),
        ("--until 2020-01-01", ""),
    ],
)
def test_a_filter_chooses_calls_with_their_approvals_and_outcomes(options, kinds):
    serve()
    assert " ".join(entry.get("verdict", entry["type"]) for entry in shown(*options.split())) == kinds


def test_filters_by_run_principal_and_time():
    serve()
    run = serve(principal=Principal("bob"))
    theirs = [entry for entry in entries() if entry.get("run") == run]
    assert shown("--run", run) == shown("--principal", "bob") == shown("--since", theirs[0]["time"]) == theirs
    assert shown("--since", "1h") == entries()
    assert "isn't a time" in cli("ledger", "show", "--since", "Tuesday").stderr


def test_a_damaged_line_is_named_and_the_rest_is_shown():
    serve()
    lines = lines_of()
    put_lines([*lines[:3], b"junk\n", *lines[3:]])
    done = cli("ledger", "show")
    assert (done.exit_code, len(done.stdout.splitlines())) == (1, len(lines)) and ".jsonl:4: " in done.stderr


def test_follow_prints_entries_as_they_are_written_into_new_segments():
    serve()
    command = [sys.executable, "-m", "governed_cli", "ledger", "show", "--follow", "--json", "--tool", "fetch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["verdict"] == "deny"
            run = serve(segment_bytes=2_000)
            assert json.loads(process.stdout.readline())["run"] == run
        finally:
            process.kill()


def test_text_stays_text_in_a_terminal_and_in_a_spreadsheet():
    call = ToolCall("refund", {"customer": '\x1b[2J",\n;=1+1', "amount": 1})
    serve(support([call, ToolCall("=cmd()")]), principal=Principal("@josé"))
    assert "\\x1b[2J" in cli("ledger", "show").stdout
    assert cli("ledger", "export", "-o", "out.csv").exit_code == 0
    with open("out.csv", encoding="utf-8-sig", newline="") as stream:
        refund, unknown = [row for row in csv.DictReader(stream) if row["verdict"]]
    assert (refund["principal"], unknown["tool"]) == ("'@josé", "'=cmd()")
    assert ";'=1+1" in refund["arguments"] and refund["arguments"].isprintable()


def test_an_export_holds_every_entry_and_never_overwrites_the_ledger():
    serve()
    assert [*map(json.loads, cli("ledger", "export").stdout.splitlines())] == entries()
    assert "part of the ledger" in cli("ledger", "export", "-o", ".governed/ledger/000000000000.jsonl").stderr
