"""What pruning and erasing check before anything is gone, on ledgers that hold only what each check reads."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from governed import Ledger, Runtime
from governed.errors import InputError, LedgerError
from governed.ledger import verify
from governed.ledger.payloads import Payloads
from governed.ledger.segments import segments
from tests.kit import LEDGER, entries
from tests.ledger.kit import KEY, PUBLIC, append, fill, lines_of, make_key


def prune(archive="archive", folder=LEDGER, key=KEY, before=None):
    return Ledger(folder, key=key).prune(before or datetime.now(UTC), archive=archive)


def grow(folder=LEDGER):
    fill(2, folder, key=make_key(), segment_bytes=1)


def erase(*runs, principal=None, key=None):
    return Runtime(ledger=Ledger(LEDGER, key=key)).erase_sync(runs=runs, principal=principal)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"key": None}, "needs the ledger's signing key"),
        ({"key": "other"}, "signed by another key"),
        ({"archive": LEDGER}, "another folder than the ledger"),
        ({"folder": "nowhere"}, "isn't a ledger"),
        ({"before": datetime(2100, 1, 1)}, "must have a time zone"),
    ],
)
def test_pruning_with_the_wrong_arguments_touches_nothing(options, words):
    grow()
    make_key("other")
    before = lines_of()
    with pytest.raises((InputError, LedgerError), match=words):
        prune(**options)
    assert lines_of() == before and not Path("archive").exists()


def test_pruning_records_whether_it_kept_a_copy_and_each_archive_verifies_alone():
    Path("first").mkdir()
    for archive in ("first", None, "third"):
        grow()
        prune(archive)
    assert verify("first", keys=PUBLIC).ok and verify("third", keys=PUBLIC).ok
    assert [each["archived"] for folder in ("third", LEDGER) for each in entries("ledger.pruned", folder)] == [
        False,
        True,
    ]


def test_pruning_keeps_the_last_entry_and_one_of_that_very_time():
    grow()
    assert prune(before=datetime.fromisoformat(entries()[1]["time"])) == range(1)
    Path(LEDGER, f"{4:012}.jsonl").touch()
    assert prune() == range(1, 2) and verify(LEDGER, keys=PUBLIC).ok


@pytest.mark.parametrize("fault", ["another ledger", "damaged", "a gap"])
def test_an_archive_is_extended_only_by_the_entries_that_follow_it(fault):
    grow()
    if fault == "another ledger":
        grow("archive")
    else:
        prune()
        grow()
    if fault == "damaged":
        Path("archive/checkpoint").write_text("damage")
    elif fault == "a gap":
        prune(None)
        grow()
    with pytest.raises(InputError, match="don't continue"):
        prune()


def test_pruning_goes_on_from_an_archive_that_a_crash_left_and_refuses_one_that_differs():
    grow()
    shutil.copytree(LEDGER, "copy")
    prune(folder="copy")
    for folder, text in ((LEDGER, "ours"), ("archive", "else")):
        Path(folder, "manifests").mkdir()
        Path(folder, "manifests/a.json").write_text(text)
    with pytest.raises(LedgerError, match="differs from"):
        prune()
    Path("archive/manifests/a.json").unlink()
    assert prune() == range(2)


@pytest.fixture
def runs():
    with Ledger(LEDGER) as ledger:
        for kind, run, principal in [("started", "a", "ann"), ("resumed", "b.1", "ann"), ("started", "c", None)]:
            append(ledger, f"run.{kind}", {"run": run, "principal": principal})


def test_erasing_finds_runs_in_the_entries_and_always_leaves_its_own(runs):
    Payloads(Path(LEDGER), make_key()).add("d", None, {})
    assert [erase(principal="ann"), erase("a"), erase(principal="bob")] == [["a", "b"], ["a"], []]
    assert [each["runs"] for each in entries("payload.erased")] == [["a", "b"], ["a"], []]


def test_erasing_refuses_a_child_an_unknown_run_and_a_damaged_ledger(runs):
    with pytest.raises(InputError, match="is a child run"):
        erase("b.1")
    with pytest.raises(InputError, match="has no run"):
        erase("z")
    [segment] = segments(Path(LEDGER))
    segment.write_bytes(segment.read_bytes().replace(b"ann", b"bob"))
    with pytest.raises(LedgerError, match="Nothing was erased"):
        erase("a")
    with pytest.raises(LedgerError, match=":2: the entry doesn't match its hash"):
        entries()


def test_a_run_may_be_among_the_pruned_and_is_erased_all_the_same():
    fill(1, key=make_key(), segment_bytes=1)
    prune(None)
    assert erase("z", key=KEY) == ["z"]


def test_a_torn_payload_does_not_hide_the_others():
    payloads = Payloads(Path(LEDGER), make_key())
    payloads.add("a", None, {"n": 1})
    with open(f"{LEDGER}/payloads/a.enc", "ab") as stream:
        stream.write(b"\ntorn")
    payloads.add("a", None, {"n": 2})
    assert [payload for _, payload in payloads.read("a")] == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("options", [{"sync": "never"}, {"segment_bytes": 0}, {"on_checkpoint": print}], ids=str)
def test_a_ledger_with_a_setting_that_cannot_work_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Ledger(LEDGER, **options)


def test_a_quiet_ledger_can_be_pruned_the_second_time_while_its_writer_goes_on():
    with Ledger(LEDGER, key=make_key()) as writing:
        append(writing, "note", {})
        assert not prune() and verify(LEDGER, keys=PUBLIC).ok
        append(writing, "note", {})
    assert prune() and verify(LEDGER, keys=PUBLIC).ok and verify("archive", keys=PUBLIC).ok
