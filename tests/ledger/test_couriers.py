"""When a courier asks for a voucher, and when the want of one stops the ledger."""

import asyncio
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from governed.errors import LedgerError
from governed.formats.notes import SigningKey
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.vouching import couriers
from governed.ledger.vouching.couriers import Couriers
from governed.ledger.vouching.vouchers import Voucher, VoucherShelf, voucher_files
from tests.ledger.kit import wait_until
from tests.ledger.test_witnessing import tree

SIGNER = SigningKey.generate("ledger")


def checkpoint(size):
    return Checkpoint.sign("log", tree(0, size), SIGNER)


class Source:
    """Each request waits for the test's `answers`: a size, or an error."""

    def __init__(self, name="w", interval=0.0):
        self.party = SimpleNamespace(name=name, close=lambda: None)
        self.shelf, self.interval = VoucherShelf(Path(), "witness", name), interval
        self.answers, self.requests = SimpleQueue(), threading.Semaphore(0)

    def fetch(self):
        self.requests.release()
        if isinstance(answer := self.answers.get(timeout=60), Exception):
            raise answer
        return Voucher(checkpoint(answer))

    def is_asked(self, seconds=30):
        return self.requests.acquire(timeout=seconds)

    def answer(self, answer):
        assert self.is_asked()
        self.answers.put(answer)


def announce(carrying, size):
    carrying.announce(str(checkpoint(size).note))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(couriers, "_FIRST_PAUSE_SECONDS", 0.001)


def test_each_new_checkpoint_is_taken_and_none_twice(caplog):
    carrying = Couriers([source := Source()], 0)
    for size in (1, 2):
        announce(carrying, size)
        wait_until(carrying.overdue)
        source.answer(size)
        wait_until(lambda: carrying.overdue() is None)
    announce(carrying, 2)
    assert (carrying.overdue(), source.is_asked(0.05)) == (None, False)
    carrying.finish()
    assert (source.is_asked(0), source.shelf.size(), caplog.text) == (False, 2, "")


def test_a_checkpoint_that_comes_during_a_request_gets_its_own_unless_the_voucher_covers_it():
    carrying = Couriers([source := Source()], None)
    announce(carrying, 1)
    for announced, vouched in ((2, 1), (3, 3)):
        assert source.is_asked()
        announce(carrying, announced)
        source.answers.put(vouched)
    carrying.finish()
    assert not source.is_asked(0)


@pytest.mark.parametrize(("patience", "is_soon"), [(None, False), (0.03, True)])
def test_a_party_is_left_in_peace_for_its_interval_unless_patience_is_shorter_or_the_ledger_closes(patience, is_soon):
    carrying = Couriers([source := Source(interval=60)], patience)
    announce(carrying, 1)
    source.answer(1)
    wait_until(source.shelf.size)
    announce(carrying, 2)
    source.answers.put(2)
    assert source.is_asked(30 if is_soon else 0.05) is is_soon
    carrying.finish()
    assert source.shelf.size() == 2


def test_a_failure_is_tried_again_soon_and_logged_once_for_each_cause(caplog):
    carrying = Couriers([source := Source(interval=60)], None)
    announce(carrying, 1)
    for answer in (LedgerError("down"), LedgerError("down"), OSError("full"), 1):
        source.answer(answer)
    carrying.finish()
    assert [("down" in it, "full" in it) for it in caplog.messages] == [(True, False), (False, True)]


def test_the_objection_names_the_last_cause_and_the_wait_counts_from_the_checkpoint():
    carrying = Couriers([source := Source()], 0)
    announce(carrying, 1)
    announced = time.time()
    wait_until(carrying.overdue)
    assert carrying.overdue().message.endswith("w hasn't answered")
    source.answer(LedgerError("it is down"))
    assert source.is_asked() and carrying.overdue().message.endswith("it is down")
    assert source.shelf.waiting_since() <= announced
    source.answers.put(1)
    carrying.finish()


@pytest.mark.parametrize(("answer", "objects"), [(1, False), (LedgerError("down"), True)])
async def test_after_a_restart_an_overdue_party_gets_one_try_before_it_stops_a_call(answer, objects):
    source, other = Source(), Source("other")
    source.shelf.note_waiting(time.time() - 99)
    carrying = Couriers([source, other], 60)
    announce(carrying, 1)
    asyncio.get_running_loop().call_later(0.01, source.answers.put, answer)
    assert bool(await carrying.objection()) is objects
    for each in (source, other):
        each.answers.put(1)
    carrying.finish()


async def test_one_that_is_not_yet_overdue_delays_no_call():
    source = Source()
    source.shelf.note_waiting(time.time())
    carrying = Couriers([source], 60)
    assert await asyncio.wait_for(carrying.objection(), 30) is None
    carrying.finish()


def test_of_each_ten_minutes_the_last_voucher_is_kept_and_never_an_older_one_in_its_place(monkeypatch):
    shelf = Source().shelf
    for seconds, size in ((0, 1), (599, 2), (600, 3), (601, 3), (602, 2), (1_200, 3)):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: 6_000 + seconds)
        shelf.keep(Voucher(checkpoint(size), b"%d" % seconds))
    kept = {int(each.stem): Voucher.load(each).token for each in voucher_files(Path())}
    assert (kept, len([*shelf.folder.glob("*.tsr")]), shelf.size()) == ({2: b"599", 3: b"600"}, 2, 3)


def test_the_first_wait_stands_until_a_voucher_ends_it():
    shelf = Source().shelf
    for since in (5.0, 9.0):
        shelf.note_waiting(since)
    assert shelf.waiting_since() == 5
    shelf.keep(Voucher(checkpoint(1)))
    assert shelf.waiting_since() is None
