"""What the auditor concludes from third parties' word, at each edge of a size, a time and a period."""

import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from governed.errors import InputError
from governed.formats.notes import Note
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.entry import time_text
from governed.ledger.findings import Finding, Verification
from governed.ledger.period import ALL_TIME, Period, parse_time, period_of
from governed.ledger.scanning import TimeSpan, scan
from governed.ledger.verifying import CheckedCopy
from governed.ledger.vouching import vouched
from governed.ledger.vouching.vouched import CLOCK_SECONDS, LATE_SECONDS, check_vouching
from tests.kit import LEDGER, entries, not_on_windows
from tests.ledger.kit import fill, rechain

NOON = 1_800_000_000
LATER = 10_000  # seconds, which is past both tolerances


def at(seconds):
    return time_text(NOON + seconds)


def part(*times, first=0, findings=()):
    """A folder with an entry at each time. A pair of times is a span of two entries."""
    spans, seq = [], first
    for each in times:
        claimed = [at(one) for one in (each if isinstance(each, tuple) else [each])]
        spans.append(TimeSpan(seq, seq + len(claimed), claimed[0], claimed[-1], min(claimed), max(claimed)))
        seq += len(claimed)
    result = Verification("folder", "log", first, findings=[Finding(check, "") for check in findings])
    return CheckedCopy(result, dict.fromkeys(range(first, seq + 1), b"root"), seq, spans, ())


def saw(size, seconds=0, root=b"root", by="w", origin="log"):
    return vouched.Testimony("witness", by, NOON + seconds, Checkpoint(origin, size, root, Note("")), "file")


def judged(parts, *given, refused=(), period=ALL_TIME):
    check_vouching(parts, vouched.Testimonies([*given], [*refused]), period)
    return [each.message for it in parts for each in (*it.result.findings, *it.result.open) if each.message]


def said(words, found):
    """Whether there is one message for each of the words, and it has them."""
    return len(words) == len(found) and all(map(str.__contains__, found, words))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([saw(2)], []),
        ([saw(1)], ["vouches for the entries from seq 1 to 1"]),
        ([], ["vouches for the entries from seq 0 to 1"]),
        ([saw(3), saw(4)], ["saw 4 entries"]),
        ([saw(1, root=b"other"), saw(2, root=b"other")], ["the first 1 entries aren't those"]),
        ([saw(2, origin="another")], ["the first 2 entries aren't those"]),
    ],
)
def test_each_checkpoint_that_was_seen_must_be_part_of_the_ledger(given, words):
    assert said(words, judged([part(0, 0)], *given))


def test_a_broken_chain_is_compared_with_nothing_and_any_other_finding_stops_only_the_times():
    assert judged([part(0, findings=["chain"])], saw(9)) == []
    assert said(["rolled back"], judged([part(0, findings=["signature"])], saw(9)))
    assert judged([part(0, findings=["signature"]), part(0, first=1)]) == []


def test_a_pruned_ledger_is_held_to_what_was_seen_from_its_start_on_and_an_archive_to_its_own_part():
    assert judged([part(0, first=5)], saw(4, root=b"pruned"), saw(6)) == []
    assert said(["the first 5 entries"], judged([part(0, first=5)], saw(5, root=b"other"), saw(6)))
    assert judged([part(0, 0), part(0, 0, first=2)], saw(1), saw(4)) == []


@pytest.mark.parametrize(
    ("refused", "is_found"),
    [(saw(6), False), (saw(6, root=b"x"), True), (saw(5, root=b"x"), True), (saw(4, root=b"x"), False), (saw(9), True)],
)
def test_a_refused_checkpoint_that_is_not_this_ledgers_shows_a_second_history(refused, is_found):
    assert said(["second history"] * is_found, judged([part(0, first=5)], saw(6), refused=[refused]))


@pytest.mark.parametrize(
    ("times", "held", "words"),
    [
        ((0, 10, 20), [saw(2)], []),
        ((0, 10, 20), [saw(3)], []),
        ((0, 10, 20), [saw(1)], ["rolled back"]),
        ((0, 10, 20), [saw(2, by="another")], ["rolled back"]),
        ((0, 9), [saw(2)], ["rolled back"]),
        ((10, (9, 11), 20), [saw(1)], ["rolled back"]),
        ((10, (10, 11), 20), [saw(1)], []),
    ],
)
def test_a_ledger_may_have_gone_on_only_if_that_party_saw_the_period_end_in_this_copy(times, held, words):
    assert said(words, judged([part(*times)], *held, saw(9), period=Period(until=at(10))))


@pytest.mark.parametrize(("size", "is_found"), [(3, True), (4, False)])
def test_so_may_what_it_refused(size, is_found):
    found = judged([part(0, 10, 20)], saw(3), refused=[saw(size, root=b"x")], period=Period(until=at(10)))
    assert said(["second history"] * is_found, found)


@pytest.mark.parametrize(
    ("claimed", "words"),
    [
        (-CLOCK_SECONDS, []),
        (-CLOCK_SECONDS - 1, ["seq 2 to 2 claims"]),
        (100 + CLOCK_SECONDS, []),
        (101 + CLOCK_SECONDS, ["seq 2 to 2 claims"]),
    ],
)
def test_an_entrys_time_lies_between_the_last_checkpoint_without_it_and_the_first_with_it(claimed, words):
    given = saw(1, -1_000), saw(2, 0), saw(2, -500, by="early"), saw(3, 200), saw(4, 100, by="quick")
    assert said(words, judged([part(-1_000, -600, claimed, 100)], *given))


def test_one_false_time_is_enough_to_report():
    assert said(["postdated"], judged([part(LATER, LATER)], saw(2)))


@pytest.mark.parametrize(("wait", "words"), [(LATE_SECONDS, []), (LATE_SECONDS + 1, ["from seq 0 to 2 claim times"])])
def test_entries_that_waited_long_for_a_voucher_are_named_together(wait, words):
    assert said(words, judged([part(0, (0, 0), wait)], saw(4, wait)))


def test_only_the_periods_entries_need_a_voucher_in_time_and_the_one_that_follows_them_needs_any():
    period = Period(at(LATER), at(LATER + 10))
    ledger = 0, LATER, LATER + 20, 2 * LATER
    assert judged([part(*ledger)], saw(2, LATER), saw(3, 2 * LATER), period=period) == []
    assert said(["from seq 2 to 2"], judged([part(*ledger)], saw(2, LATER), period=period))


def test_the_result_has_each_partys_last_word():
    ledger = part(0, 0)
    judged([ledger], saw(1), saw(1, by="other"), saw(2, 5))
    assert [(each.by, each.size, each.time) for each in ledger.result.vouched] == [("w", 2, at(5)), ("other", 1, at(0))]


def test_a_span_has_the_earliest_and_latest_time_though_a_clock_went_back():
    fill(3)
    rechain([entry | {"time": at(seconds)} for entry, seconds in zip(entries(), (5, 1, 9, 7), strict=True)])
    assert scan(Path(LEDGER, "000000000000.jsonl"), []).times == [TimeSpan(0, 4, at(5), at(7), at(1), at(9))]


def test_a_period_holds_its_start_and_not_its_end():
    period = Period(at(0), at(10))
    assert [period.holds(at(seconds)) for seconds in (-1, 0, 9, 10)] == [False, True, True, False]
    assert [each.is_bounded for each in (ALL_TIME, Period(since=at(0)), Period(until=at(0)))] == [False, True, True]
    assert str(period) == "from 2027-01-15 08:00:00 UTC until 2027-01-15 08:00:10 UTC"
    with pytest.raises(InputError, match="is empty"):
        Period(at(0), at(0))


@pytest.mark.parametrize(
    ("since", "until", "is_covered"),
    [(0, 10, True), (1, 9, True), (-1, 10, False), (0, 11, False), (None, 10, False), (0, None, False)],
)
def test_a_period_covers_another_only_at_both_ends(since, until, is_covered):
    other = Period(*(None if each is None else at(each) for each in (since, until)))
    assert (Period(at(0), at(10)).covers(other), ALL_TIME.covers(other)) == (is_covered, True)


@not_on_windows("the zone can't be changed")
def test_a_time_is_in_utc_unless_it_says_otherwise_whatever_the_machines_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        found = parse_time("2027-01-15T08:00"), parse_time("2027-01-15T09:00+01:00")
    time.tzset()
    assert found == (at(0), at(0)) and period_of(datetime.fromtimestamp(NOON, UTC), None) == Period(at(0))


def test_a_time_is_written_to_the_microsecond():
    assert time_text(NOON + 0.25) == "2027-01-15T08:00:00.250000Z"
