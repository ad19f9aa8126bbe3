"""How a ledger's files are kept and read back: their modes, their flushes, a fork, and a search."""

import asyncio
import json
import os
import shutil
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from governed import Ledger
from governed.errors import InputError, LedgerError
from governed.formats.notes import SigningKey
from governed.ledger import flusher, merkle, proofs, recorder, retention, sealing, verify, writer
from governed.ledger.authorship import Author
from governed.ledger.chain import walk_from
from governed.ledger.checkpoints import Checkpoint, LedgerStart
from governed.ledger.entry import GENESIS
from governed.ledger.excerpts import LATER, LedgerCopy
from governed.ledger.folder_lock import FolderLock
from governed.ledger.ledger import recorder_of
from governed.ledger.record_search import records_holding
from governed.ledger.records import PayloadErased
from governed.ledger.vouching.vouchers import Voucher, VoucherShelf
from tests.kit import LEDGER, entries, not_on_windows, write
from tests.ledger.kit import (
    HARMLESS,
    KEY,
    append,
    append_without_the_key,
    fill,
    lines_of,
    make_key,
    put_lines,
    wait_until,
)
from tests.ledger.test_couriers import checkpoint
from tests.ledger.vouchers import witness

FOLDER = Path(LEDGER)
STARTED = {"worker": "w", "serves": []}


def note(ledger):
    return append(ledger, HARMLESS, STARTED)


def fail(*_):
    raise OSError(5, "Input/output error")


def is_free():
    with closing(FolderLock(FOLDER)) as lock:
        return lock.is_free()


@not_on_windows("it has no modes")
def test_nothing_in_a_ledger_or_its_archive_is_open_to_others_and_no_file_is_a_program():
    before = os.umask(0)
    try:
        with witness() as server, Ledger(LEDGER, key=KEY, payload_key=KEY, witnesses=server.url, segment_bytes=1) as it:
            VoucherShelf(FOLDER, "authority", "a").keep(Voucher(checkpoint(1), b"token"))
            VoucherShelf(FOLDER, "authority", "a").note_waiting(0)
            note(it)
            recorder_of(it).keep_payload("run", None, {})
            recorder_of(it).store_manifest("sha256:0", str)
            it.close()
            with open(max(FOLDER.glob("*.jsonl")), "ab") as stream:
                stream.write(b"{torn")
            note(it)
            it.prune(datetime.now(UTC), archive="archive")
    finally:
        os.umask(before)
    files = [each for folder in (FOLDER, Path("archive")) for each in folder.rglob("*") if each.is_file()]
    assert {each.stat().st_mode & 0o777 for each in files} == {0o660}
    assert (FOLDER / "payloads").stat().st_mode & 0o777 == 0o770
    assert json.loads((FOLDER / "payloads/run.enc").read_text().splitlines()[0])["version"] == 1


def test_a_mac_fits_only_its_own_entry():
    author = Author(SigningKey.generate("key"))
    line = author.marked(b'{"seq":1') + bytes(75)
    assert (author.wrote(line), author.wrote(line.replace(b'"seq":1', b'"seq":2'))) == (True, False)


def test_a_new_segments_name_is_flushed_and_so_is_each_step_of_pruning_and_erasing(monkeypatch):
    make_key()
    flushed = []
    for module in (writer, retention):
        monkeypatch.setattr(module, "sync_folder", lambda folder: flushed.append(folder.name))
    monkeypatch.setattr(retention, "sync_data", lambda _: flushed.append("a copy"))
    fill(1, key=KEY, segment_bytes=1)
    assert flushed == ["ledger"] * 2
    flushed.clear()
    with Ledger(LEDGER, key=KEY, payload_key=KEY) as ledger:
        ledger.prune(datetime.now(UTC), archive="archive")
        recorder_of(ledger).keep_payload("run", None, {})
        retention.erase_payloads(recorder_of(ledger), PayloadErased(principal=None, runs=["run"]))
    assert flushed == ["a copy", "archive", "ledger", "payloads"]


@pytest.mark.parametrize(("runs", "listed"), [("", [[]]), ("ab", [["a"], ["b"]])])
def test_erasing_lists_every_run_in_as_few_entries_as_hold_them(runs, listed, monkeypatch):
    monkeypatch.setattr(retention, "_RUNS_IN_AN_ENTRY", 1)
    with Ledger(LEDGER) as ledger:
        retention.erase_payloads(recorder_of(ledger), PayloadErased(principal=None, runs=[*runs]))
    assert [entry["runs"] for entry in entries("payload.erased")] == listed


def test_an_archive_that_differs_is_refused_though_its_files_have_the_same_size_and_time():
    fill(1, key=make_key(), segment_bytes=1)
    write({f"{LEDGER}/manifests/a.json": "one", "archive/manifests/a.json": "two"})
    shutil.copystat(f"{LEDGER}/manifests/a.json", "archive/manifests/a.json")
    with pytest.raises(LedgerError, match="differs"):
        Ledger(LEDGER, key=KEY).prune(datetime.now(UTC), archive="archive")


def test_a_record_of_pruning_that_is_another_note_is_damaged():
    fill(1, key=make_key(), segment_bytes=1)
    Ledger(LEDGER, key=KEY).prune(datetime.now(UTC), archive=None)
    shutil.copy(FOLDER / "checkpoint", FOLDER / "pruned/000000000001")
    with pytest.raises(InputError, match="is damaged"):
        LedgerStart.of(FOLDER)


def test_ending_a_segment_follows_other_writers_and_leaves_no_empty_one_behind():
    with Ledger(LEDGER) as ledger:
        note(ledger)
        fill(1)
        for _ in range(2):
            recorder_of(ledger).end_segment()
    assert [int(each.stem) for each in sorted(FOLDER.glob("*.jsonl"))] == [0, 3] and verify(LEDGER).ok


def test_the_lock_is_free_between_entries():
    with Ledger(LEDGER, key=make_key()) as ledger:
        note(ledger)
        asyncio.run(recorder_of(ledger).writable())
        assert is_free()
    with closing(writer.Writer(Path("other"), 99, None)) as opened, closing(FolderLock(Path("other"))) as lock:
        for step in (lambda: opened.catch_up(0), opened.end_segment):
            step()
            assert lock.is_free()


@not_on_windows("a file that is open can't be removed")
def test_a_ledger_whose_segment_is_removed_takes_no_more_and_tells_its_watchers():
    told = []
    with Ledger(LEDGER) as ledger:
        recorder_of(ledger).watch(told.append)
        note(ledger)
        (FOLDER / "000000000000.jsonl").unlink()
        with pytest.raises(LedgerError, match="removed or replaced") as raised:
            note(ledger)
    assert told == [raised.value]


def test_a_damaged_end_stays_refused():
    with Ledger(LEDGER) as ledger:
        note(ledger)
        with open(FOLDER / "000000000000.jsonl", "ab") as stream:
            stream.write(b"{}\n")
        for _ in range(2):
            with pytest.raises(LedgerError, match="end is damaged"):
                note(ledger)


@pytest.mark.parametrize("step", ["check", "end_segment"])
def test_a_folder_that_cannot_be_made_is_an_error_of_the_ledgers(step):
    write({"file": ""})
    with pytest.raises(LedgerError, match="can't be written"):
        getattr(recorder_of(Ledger("file/ledger")), step)()


async def test_after_one_failed_flush_no_later_one_counts_and_the_ledger_is_not_ready(monkeypatch):
    with Ledger(LEDGER) as ledger:
        note(ledger)
        with monkeypatch.context() as patch, pytest.raises(LedgerError):
            patch.setattr(writer, "sync_data", fail)
            await recorder_of(ledger).durable()
        with pytest.raises(LedgerError, match="couldn't be flushed"):
            await recorder_of(ledger).durable()
        with pytest.raises(LedgerError, match="couldn't be flushed"):
            recorder_of(ledger).check()


def test_a_ledger_that_cannot_be_signed_is_not_ready_until_it_can(monkeypatch):
    def is_ready():
        try:
            recorder_of(ledger).check()
        except LedgerError as error:
            assert "couldn't be signed: OSError" in error.message
            return False
        return True

    monkeypatch.setattr(sealing, "INTERVAL", 0.005)
    with Ledger(LEDGER, key=make_key()) as ledger:
        note(ledger)
        with monkeypatch.context() as patch:
            patch.setattr(sealing, "sync_data", fail)
            note(ledger)
            wait_until(lambda: not is_ready())
        wait_until(is_ready)


async def test_only_a_ledger_that_promises_it_flushes_and_a_closed_one_leaves_no_thread(monkeypatch):
    flushes, before = [], set(threading.enumerate())
    monkeypatch.setattr(writer, "sync_data", flushes.append)
    for sync, wanted in (("os", 0), ("always", 2)):
        with Ledger(sync, sync=sync, key=make_key()) as ledger:
            note(ledger)
            flushes.clear()
            for _ in range(2):
                await recorder_of(ledger).durable()
            assert (len(flushes), ledger.sync) == (wanted, sync)
    wait_until(lambda: before >= set(threading.enumerate()))


async def test_a_waiter_that_is_cancelled_leaves_the_others_their_flush():
    group = flusher.Flusher(lambda: time.sleep(0.01))
    waiting = [asyncio.create_task(group.flushed()) for _ in range(3)]
    await asyncio.sleep(0)
    waiting[1].cancel()
    done, _ = await asyncio.wait(waiting, timeout=30)
    group.stop()
    assert len(done) == 3


async def test_a_fork_tries_and_takes_a_lock_of_its_own(monkeypatch):
    opened = []
    with Ledger(LEDGER) as ledger:
        note(ledger)
        monkeypatch.setattr(os, "getpid", lambda: -1)
        for module in (recorder, writer):
            monkeypatch.setattr(module, "FolderLock", lambda folder: opened.append(folder) or FolderLock(folder))
        await recorder_of(ledger).writable()
        note(ledger)
    assert opened == [ledger.folder] * 2


def test_a_lock_is_released_though_a_fork_has_its_file_open(monkeypatch):
    fill(1)
    with monkeypatch.context() as patch:
        patch.setattr(FolderLock, "close", lambda _: None)
        with (lock := FolderLock(FOLDER)):
            assert not is_free()
    assert is_free()
    lock.close()


def test_a_fork_that_wrote_nothing_signs_nothing_as_it_closes(monkeypatch):
    sent = []
    ledger = Ledger(LEDGER, key=make_key(), on_checkpoint=sent.append)
    monkeypatch.setattr(sealing, "INTERVAL", 60)
    note(ledger)
    sent.clear()
    monkeypatch.setattr(os, "getpid", lambda: -1)
    ledger.close()
    assert sent == []


def test_a_walk_reads_from_an_offset_up_to_a_seq_and_knows_where_each_batch_ends():
    with Ledger(LEDGER, segment_bytes=700_000) as ledger:
        for _ in range(9):
            append(ledger, HARMLESS, {"text": "x" * 140_000})
    lines, found = lines_of(), entries()
    batches = [*walk_from(FOLDER, 1, found[0]["hash"], 0, len(lines[0]), until=8)]
    assert [line + b"\n" for batch in batches for line in batch.lines] == lines[1:8]
    ends = [batch.seq + len(batch.lines) - 1 for batch in batches]
    assert [batch.last_offset for batch in batches[:2]] == [len(b"".join(lines[:end])) for end in ends[:2]]


@pytest.mark.parametrize("damaged", ["the next batch", "the next segment"])
def test_a_walk_reads_nothing_past_the_batch_in_which_it_ends(damaged):
    with Ledger(LEDGER, segment_bytes=1 << (20 if damaged == "the next batch" else 0)) as ledger:
        for _ in range(2):
            append(ledger, HARMLESS, {"text": "x" * 300_000})
    last = max(FOLDER.glob("*.jsonl"))
    last.write_bytes(last.read_bytes()[:-9] + b"\n")
    assert sum(len(batch.lines) for batch in walk_from(FOLDER, 0, GENESIS, 0, until=2)) == 2


def test_a_search_passes_over_torn_lines_empty_segments_and_later_types_and_refuses_a_malformed_entry():
    with Ledger(LEDGER) as ledger:
        note(ledger)
        append(ledger, "of.a.later.release", {"worker": "later"})
        recorder_of(ledger).end_segment()
        assert [seq for seq, _ in records_holding(FOLDER, b"worker", 0)] == [1]
        append(ledger, HARMLESS, {"worker": 7})
    with open(FOLDER / "000000000000.jsonl", "ab") as stream:
        stream.write(b'{"worker')
    search = records_holding(FOLDER, b'"worker":("w"|7)|{"worker', 1)
    assert next(search)[0] == 1
    with pytest.raises(LedgerError, match="the entry 3 is malformed"):
        next(search)


def test_a_count_of_a_subclass_of_int_is_recorded_and_an_unknown_kind_of_value_is_not():
    class Count(int):
        pass

    with Ledger(LEDGER) as ledger:
        append(ledger, HARMLESS, {"count": Count(3)})
        with pytest.raises(TypeError, match="can't be recorded"):
            append(ledger, HARMLESS, {"count": object()})
    assert entries()[-1]["count"] == 3


def test_a_proof_of_consistency_has_one_length():
    assert merkle.prove_consistency(2, 3) == [(2, 3)]
    with pytest.raises(ValueError, match="wrong shape"):
        merkle.check_consistency(2, bytes(32), 3, bytes(32), [])


@pytest.mark.parametrize("change", [lambda data: data | {"rows": []}, lambda data: data | {"path": ["!"]}])
def test_a_sample_with_no_row_or_a_path_that_is_no_base64_is_no_proof(change):
    fill(1, key=make_key())
    write({"proof.json": json.dumps(change(proofs.prove(LEDGER, 0).to_data()))})
    with pytest.raises(InputError, match="isn't a proof"):
        proofs.load_proofs("proof.json")


@pytest.mark.parametrize("is_disk_slow", [False, True])
async def test_a_flush_that_was_asked_for_as_the_ledger_closed_still_happens(is_disk_slow):
    before, started, disk = set(threading.enumerate()), threading.Semaphore(0), threading.Semaphore(0)
    group = flusher.Flusher(lambda: (started.release(), disk.acquire(timeout=30)))
    waiting = [asyncio.create_task(group.flushed())]
    await asyncio.to_thread(started.acquire)
    waiting.append(asyncio.create_task(group.flushed()))
    await asyncio.sleep(0.01)  # the second is queued,
    waiting.append(asyncio.create_task(group.flushed()))
    await asyncio.sleep(0)  # and the third is gathering others
    group.stop()
    disk.release(1 if is_disk_slow else 3)
    time.sleep(0.02)
    await asyncio.sleep(0.001)
    disk.release(2)
    assert len((await asyncio.wait(waiting, timeout=30))[0]) == 3
    wait_until(lambda: all(each in before for each in threading.enumerate() if each.name == "governed-ledger"))


def test_a_checkpoint_that_could_not_be_sent_is_sent_later_with_no_new_entry(monkeypatch):
    sizes = []

    def send(text):
        sizes.append(Checkpoint.parse(text).size)
        if sizes == [1, 2]:
            raise OSError("the mail is down")

    monkeypatch.setattr(sealing, "INTERVAL", 0.005)
    with Ledger(LEDGER, key=make_key(), on_checkpoint=send) as ledger:
        note(ledger)
        wait_until(lambda: sizes == [1, 2, 2])


def test_a_new_key_signs_a_ledger_that_has_only_its_first_entry():
    recorder_of(Ledger(LEDGER, key=make_key())).seal()
    recorder_of(Ledger(LEDGER, key=make_key("new"), other_keys=f"{KEY}.pub")).seal()
    assert verify(LEDGER, keys="new.pub").ok


def test_a_checkpoint_from_before_the_pruning_is_neither_built_on_nor_believed():
    fill(1, key=make_key(), segment_bytes=1)
    shutil.copy(FOLDER / "checkpoint", "older")
    fill(3, key=KEY, segment_bytes=1)
    Ledger(LEDGER, key=KEY).prune(datetime.now(UTC), archive=None)
    shutil.copy("older", FOLDER / "checkpoint")
    assert verify(LEDGER, keys=f"{KEY}.pub").status == "failed"
    with pytest.raises(LedgerError, match="doesn't extend what was signed"):
        fill(1, key=KEY)


def test_a_stored_manifest_that_was_changed_is_not_quietly_mended():
    for text in ("changed", "true"):
        recorder_of(Ledger(LEDGER)).store_manifest("sha256:0", lambda text=text: text)
    assert (FOLDER / "manifests/0.json").read_text() == "changed"


def test_hashes_stand_in_for_later_entries_only_in_an_excerpt():
    fill(3, key=make_key())
    signed, leaves = Checkpoint.load(FOLDER / "checkpoint"), [bytes.fromhex(each["hash"]) for each in entries()]
    put_lines(lines_of()[:2])
    (FOLDER / LATER).write_bytes(b"".join(leaves[2:]))
    assert "cut short" in verify(LEDGER).findings[0].message
    assert proofs.prove_all(LedgerCopy(FOLDER, is_excerpt=True), signed, [1])[1].check(f"{KEY}.pub")["seq"] == 1


def test_a_strangers_entry_is_put_on_record_though_the_first_try_at_that_failed(monkeypatch):
    with Ledger(LEDGER, key=make_key()) as ledger:
        note(ledger)
        append_without_the_key(1)
        with monkeypatch.context() as patch, pytest.raises(LedgerError):
            patch.setattr(writer.entry, "encode", fail)
            note(ledger)
        note(ledger)
    assert len(entries("ledger.adopted")) == 1 and not (FOLDER / "torn").exists()


def test_a_segment_that_could_not_be_opened_is_begun_at_the_next_try(monkeypatch):
    with Ledger(LEDGER, segment_bytes=1) as ledger:
        note(ledger)
        with monkeypatch.context() as patch, pytest.raises(LedgerError):
            patch.setattr(writer.os, "open", fail)
            note(ledger)
        note(ledger)
    assert verify(LEDGER).entries == 3
