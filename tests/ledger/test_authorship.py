"""A signature says who wrote an entry only if its holder did."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from governed import Ledger
from governed.audit import audit
from governed.errors import LedgerError
from governed.ledger import sealing, verify
from governed.ledger.segments import segments
from tests.audit.kit import serve
from tests.kit import LEDGER, ROOT, cli, entries
from tests.ledger.kit import (
    HARMLESS,
    KEY,
    PUBLIC,
    append,
    append_without_the_key,
    encode,
    fill,
    lines_of,
    make_key,
    put_lines,
    rechain,
)

CHECKPOINT = Path(LEDGER, "checkpoint")


@pytest.fixture(autouse=True)
def no_signing_in_the_background(monkeypatch):
    monkeypatch.setattr(sealing, "INTERVAL", 3_600)


def adopted():
    return [(each["from"], each["to"]) for each in entries("ledger.adopted")]


def fill_and_die(count, **options):
    """Leaves entries that a key holder wrote and didn't sign."""
    before = CHECKPOINT.read_bytes()
    fill(count, key=KEY, **options)
    CHECKPOINT.write_bytes(before)


def test_a_writer_with_no_key_is_refused_by_a_signed_ledger():
    fill(2, key=make_key())
    before = lines_of()
    with pytest.raises(LedgerError, match="is signed, and this writer has no key"):
        fill(1)
    assert lines_of() == before


def test_so_is_one_that_was_writing_before_the_ledger_was_signed():
    with Ledger(LEDGER) as keyless:
        append(keyless, HARMLESS, {})
        fill(1, key=make_key())
        with pytest.raises(LedgerError, match="has no key"):
            append(keyless, HARMLESS, {})
    assert audit(LEDGER, keys=PUBLIC).ok and adopted() == []


def test_erasing_with_no_key_is_refused_before_anything_is_gone():
    serve(key=make_key(), payload_key=make_key("payload.key"))
    payloads, run = sorted(os.listdir(f"{LEDGER}/payloads")), entries("run.started")[0]["run"]
    assert "has no key" in cli("ledger", "erase", LEDGER, "--run", run).stderr
    assert sorted(os.listdir(f"{LEDGER}/payloads")) == payloads


def test_a_strangers_tail_is_signed_only_with_an_entry_that_says_so_and_every_reader_reports_it():
    fill(2, key=make_key())
    append_without_the_key(2)
    fill(1, key=KEY)
    fill(1, key=KEY)
    words = "The entries from seq 3 to 4 were signed with the writer unknown"
    result = audit(LEDGER, keys=PUBLIC)
    assert adopted() == [(3, 5)] and result.status == "incomplete"
    assert [(each.check, each.seq) for each in result.open] == [("author", 5)]
    for command, code in (("verify", 0), ("audit", 3)):
        done = cli("ledger", command, "--key", PUBLIC)
        assert done.exit_code == code and words in done.stdout
    assert cli("ledger", "report", "--key", PUBLIC).exit_code == 3 and words in Path("report.html").read_text()
    apart = subprocess.run([sys.executable, ROOT / "docs/verify_ledger.py", LEDGER, PUBLIC], capture_output=True)
    assert b"seq 3 to 4" in apart.stdout


def test_a_writer_at_work_does_not_sign_what_a_stranger_slips_in():
    with Ledger(LEDGER, key=make_key()) as ledger:
        append(ledger, HARMLESS, {})
        append_without_the_key(1)
        append(ledger, HARMLESS, {})
        append_without_the_key(2)
    result = verify(LEDGER, keys=PUBLIC)
    assert adopted() == [(2, 3)] and (result.entries, result.unsigned, result.findings) == (7, 2, [])
    assert result.unproven[0].startswith("The entry at seq 2 was signed")
    fill(1, key=KEY)
    assert adopted() == [(2, 3), (5, 7)] and verify(LEDGER, keys=PUBLIC).ok


def test_holders_of_one_key_know_each_others_entries_whether_alive_or_killed():
    with Ledger(LEDGER, key=make_key()) as one, Ledger(LEDGER, key=KEY) as other:
        for ledger in (one, other, one, other):
            append(ledger, HARMLESS, {})
    fill_and_die(3)
    fill(1, key=KEY)
    assert adopted() == [] and audit(LEDGER, keys=PUBLIC).ok


@pytest.mark.parametrize("segment_bytes", [1, 10_000])
def test_the_range_begins_after_the_last_entry_of_a_key_holder(segment_bytes):
    fill(1, key=make_key())
    fill_and_die(2, segment_bytes=segment_bytes)
    append_without_the_key(2)
    last = segments(Path(LEDGER))[-1]
    *kept, moved = last.read_bytes().splitlines(keepends=True)
    last.write_bytes(b"".join(kept))
    last.with_name("000000000005.jsonl").write_bytes(moved + b'{"seq":6,"to')
    fill(1, key=KEY)
    assert adopted() == [(4, 6)] and entries()[7]["type"] == "ledger.recovered"


def test_an_unsigned_entry_that_was_rewritten_loses_its_author_and_so_do_those_after_it():
    fill(1, key=make_key())
    fill_and_die(3)
    signed, found = CHECKPOINT.read_bytes(), entries()
    rechain([*found[:3], found[3] | {"text": "forged"}, found[4]])
    CHECKPOINT.write_bytes(signed)
    fill(1, key=KEY)
    assert adopted() == [(3, 5)]


def test_removing_the_checkpoint_does_not_pass_a_strangers_entries_off():
    fill(1, key=make_key())
    CHECKPOINT.unlink()
    fill(2)
    fill(1, key=KEY)
    assert adopted() == [(2, 4)]


def test_a_new_key_cannot_vouch_for_what_the_old_one_left_unsigned():
    fill(1, key=make_key())
    fill_and_die(2)
    fill(1, key=make_key("new"), other_keys=PUBLIC)
    assert adopted() == [(2, 4)]


def test_signed_entries_need_no_mac():
    fill(2, key=make_key())
    fill(1, key=make_key("new"), other_keys=PUBLIC)
    assert adopted() == []


@pytest.mark.parametrize("fields", [{"from": 0}, {"from": "x", "to": 1}])
def test_an_adoption_that_names_no_range_is_still_reported(fields):
    fill(1)
    line, _ = encode(2, json.loads(lines_of()[-1])["hash"], "ledger.adopted", fields)
    put_lines([*lines_of(), line])
    assert "names no range" in audit(LEDGER).open[0].message
