"""What is found only by checking several folders, keys and lists together."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from governed import Ledger
from governed.ledger import verify
from governed.ledger.anchors import Anchors
from governed.ledger.checkpoints import LedgerStart
from governed.ledger.excerpts import LedgerCopy
from governed.ledger.findings import Finding, Verification
from governed.ledger.period import ALL_TIME, Period
from governed.ledger.several import period_missed, verify_together
from governed.ledger.vouching.vouched import LATE_SECONDS
from governed.ledger.vouching.vouchers import voucher_files
from governed.ledger.vouching.witness_list import SeenLedger, WitnessList
from tests.kit import entries
from tests.ledger.kit import KEY, PUBLIC, append_without_the_key, fill, make_key
from tests.ledger.test_testimony import at
from tests.ledger.test_witnessing import request
from tests.ledger.vouchers import WITNESS_KEY, witness


def examined(folders, anchors, period=ALL_TIME):
    return verify_together([LedgerCopy(Path(each)) for each in folders], anchors, period)


def messages(findings):
    return [each.message for each in findings]


def prune(folder, key=KEY, **options):
    return Ledger(folder, key=key, **options).prune(datetime.now(UTC), archive="archive")


def test_each_given_key_must_have_signed_some_ledger_here():
    for name in "ab":
        fill(1, name, key=make_key(f"{name}.key"))
    anchors = Anchors.load(["a.key.pub", "b.key.pub"])
    assert examined("ab", anchors).missing == []
    assert [each.partition("+")[0] for each in messages(examined("a", anchors).missing)] == [
        "no ledger here is signed by the key b"
    ]


def test_a_key_that_signed_only_the_record_of_pruning_is_not_missing():
    fill(3, "L", key=make_key(), segment_bytes=1)
    prune("L")
    fill(1, "L", key=make_key("new.key"), other_keys=PUBLIC)
    shutil.rmtree("L/checkpoints")
    assert examined("L", Anchors.load([PUBLIC, "new.key.pub"])).status == "ok"


def test_an_archive_that_a_ledger_continues_ends_the_doubt_about_its_pruned_entries():
    fill(3, "L", key=make_key(), segment_bytes=1)
    prune("L")
    found = [examined(folders, Anchors()).ledgers[0].unproven for folders in (["L"], ["L", "archive"])]
    assert ["were pruned" in str(each) for each in found] == [True, False]


def test_a_kept_checkpoint_says_what_is_not_here():
    fill(1, "L", key=make_key(), segment_bytes=1)
    anchors = Anchors.load(checkpoints=shutil.copy("L/checkpoint", "kept"))
    fill(3, "L", key=KEY, segment_bytes=1)
    prune("L")
    fill(1, "other")
    assert messages(examined(["other"], anchors).missing)[0].startswith("this checkpoint is of the ledger")
    assert messages(examined(["other", "L"], anchors).missing)[0].startswith("this checkpoint is of the archive")
    excerpt = LedgerCopy(Path("L"), True, LedgerStart.of(Path("L")))
    found = verify_together([excerpt, LedgerCopy(Path("other"))], anchors)
    assert found.missing == [] and "from before the bundle's entries" in found.unproven[0]


def test_an_excerpt_may_continue_an_archive():
    fill(3, "L", key=make_key(), segment_bytes=1)
    prune("L")
    excerpt = LedgerCopy(Path("L"), True, replace(LedgerStart.of(Path("L")), note=None))
    assert verify_together([excerpt, LedgerCopy(Path("archive"))], Anchors()).status == "ok"


def test_a_folder_with_no_start_or_no_origin_stands_alone():
    fill(2, "cut", segment_bytes=1)
    Path("cut/000000000000.jsonl").unlink()
    for name in ("a", "b"):
        Path(name).mkdir()
        Path(name, "000000000000.jsonl").write_text("{}\n")
    with witness() as server:
        fill(1, "L", key=KEY, witnesses=server.url)
    shutil.copytree("L/vouchers", "a/vouchers")
    voucher_files(Path("a"))[0].write_text("damaged")
    found = examined(["cut", "a", "b"], Anchors.load(checkpoints="L/checkpoint", witness_keys=WITNESS_KEY))
    assert [[each.check for each in it.findings] for it in found.ledgers] == [
        ["chain"],
        ["chain", "voucher"],
        ["chain"],
    ]


def listing(size=3, signed=100):
    """A witness saw the ledger `log` from 0 to 50."""
    checkpoint = request(0, size).decode().partition("\n\n")[2]
    return Anchors(lists={"seen": WitnessList(at(signed), [SeenLedger("log", at(0), at(50), checkpoint)], None)})


@pytest.mark.parametrize(
    ("size", "period", "is_withheld"),
    [
        (3, ALL_TIME, True),
        (0, ALL_TIME, False),
        (3, Period(at(50)), True),
        (3, Period(at(51)), False),
        (3, Period(until=at(1 - LATE_SECONDS)), True),
        (3, Period(until=at(-LATE_SECONDS)), False),
    ],
)
def test_a_ledger_that_the_witness_saw_in_the_period_must_be_here(size, period, is_withheld):
    fill(1, "L")
    assert len(examined("L", listing(size), period).missing) == is_withheld


@pytest.mark.parametrize(("until", "is_doubted"), [(None, True), (at(101), True), (at(100), False)])
def test_a_list_speaks_only_up_to_its_own_time(until, is_doubted):
    fill(1, "L")
    assert ("when it signed its list" in str(examined("L", listing(), Period(until=until)).unproven)) is is_doubted


def test_what_a_witness_proves_replaces_one_doubt_and_without_its_list_leaves_another():
    with witness() as server:
        fill(1, "L", key=KEY, witnesses=server.url)
    alone, witnessed = Anchors.load(PUBLIC), Anchors.load(PUBLIC, witness_keys=WITNESS_KEY)
    found = [examined("L", each) for each in (alone, witnessed, replace(witnessed, lists=listing().lists))]
    assert ["With no kept checkpoint" in str(each.ledgers[0].unproven) for each in found] == [True, False, False]
    assert ["With no witness's list" in str(each.unproven) for each in found] == [False, True, False]


def test_vouchers_are_read_only_for_an_auditor_who_names_a_third_party():
    with witness() as server:
        fill(1, "L", key=KEY, witnesses=server.url)
    voucher_files(Path("L"))[0].write_text("damaged")
    assert examined("L", Anchors.load(PUBLIC)).status == "ok"


@pytest.mark.parametrize(
    ("period", "words"),
    [
        (Period(until=at(0)), "begins after"),
        (Period(until=at(1)), ""),
        (Period(at(30)), ""),
        (Period(at(31)), "ends before"),
    ],
)
def test_a_period_is_missed_only_if_all_the_evidence_lies_on_one_side(period, words):
    ledgers = [Verification("f", began=at(began), ended=at(began + 10)) for began in (0, 20)]
    assert " ".join(period_missed(ledgers, period).split()[2:4]) == words
    for doubtful in (Verification("empty"), replace(ledgers[0], findings=[Finding("chain", "")])):
        assert period_missed([*ledgers, doubtful], period) == ""


def test_the_signed_time_is_that_of_the_last_entry_that_a_given_key_signed():
    fill(2, "L", key=make_key())
    signed = entries(folder="L")[-1]["time"]
    append_without_the_key(1, "L")
    assert [verify("L", keys=key).signed_until for key in (PUBLIC, make_key("other") + ".pub")] == [signed, ""]


def test_an_archive_takes_the_vouchers_of_its_own_entries(monkeypatch):
    monkeypatch.setattr("governed.ledger.vouching.vouchers._SLOT_SECONDS", 1e-6)
    with witness() as server:
        for _ in range(3):
            fill(1, "L", key=KEY, witnesses=server.url, segment_bytes=1)
    assert prune("L") == range(3)
    assert [int(each.stem) for each in voucher_files(Path("archive"))][-2:] == [2, 3]
