"""What a writer refuses to go on from, and what it leaves for a verifier."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from governed import Ledger
from governed.errors import LedgerError
from governed.ledger import sealing, verify
from governed.ledger.folder_lock import FolderLock
from governed.ledger.ledger import recorder_of
from governed.ledger.record_search import records_about
from governed.ledger.segments import segments
from tests.kit import LEDGER, entries, not_on_windows
from tests.ledger.kit import HARMLESS, KEY, PUBLIC, append, fill, lines_of, make_key, put_lines
from tests.ledger.test_chain import altered
from tests.ledger.test_sealing import CHECKPOINT, Vault

FIRST = Path(LEDGER, "000000000000.jsonl")


@pytest.fixture(autouse=True)
def no_signing_in_the_background(monkeypatch):
    monkeypatch.setattr(sealing, "INTERVAL", 3_600)


def replace_the_last_entry():
    *before, last = lines_of()
    FIRST.write_bytes(b"".join([*before, altered(last, b"note", b"nope")]))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (CHECKPOINT.unlink, "the checkpoint was removed"),
        (lambda: shutil.copy("older", CHECKPOINT), "the checkpoint was put back to an older one"),
        (lambda: CHECKPOINT.write_text("damage"), "doesn't extend what was signed or written: .*checkpoint"),
        (replace_the_last_entry, "at seq 3, the entry isn't the one that was written"),
        (lambda: FIRST.write_bytes(b"".join(lines_of()[:-1])), "at seq 3, it was cut short"),
        (FIRST.unlink, "its segments are gone"),
        (lambda: FIRST.rename(FIRST.with_name("000000000002.jsonl")), "with no record of pruning"),
    ],
)
@not_on_windows("an open file stays")
def test_a_writer_does_not_sign_a_ledger_that_was_changed_under_it(change, words):
    fill(1, key=make_key())
    shutil.copy(CHECKPOINT, "older")
    fill(1, key=KEY)
    ledger = Ledger(LEDGER, key=KEY)
    append(ledger, "note", {})
    Path(LEDGER, "frontier").unlink()
    change()
    with pytest.raises(LedgerError, match=words) as raised:
        ledger.close()
    assert "couldn't be signed" not in raised.value.message


def test_a_writer_adds_nothing_to_a_ledger_whose_signed_entries_were_changed():
    fill(1, key=make_key())
    replace_the_last_entry()
    before = lines_of()
    with pytest.raises(LedgerError, match="at seq 1, the root isn't the signed one"):
        fill(1, key=make_key("new"), other_keys=PUBLIC)
    assert lines_of() == before


def test_nor_to_one_whose_signed_entries_were_all_removed():
    fill(1, key=make_key())
    put_lines([])
    with pytest.raises(LedgerError, match="cut short"):
        fill(1, key=KEY)
    assert lines_of() == []


def test_nor_while_its_signer_is_down():
    vault = Vault()
    vault.down = True
    with pytest.raises(LedgerError, match="couldn't be signed: ConnectionError: the vault is down"):
        fill(1, key=vault)
    assert not Path(LEDGER).exists()


def test_nor_to_one_whose_end_is_damaged_or_missing():
    fill(1)
    FIRST.write_bytes(FIRST.read_bytes().replace(b"note 0", b"note 1"))
    with pytest.raises(LedgerError, match="end is damaged: the entry doesn't match its hash"):
        fill(1)
    FIRST.unlink()
    FIRST.with_name("000000000002.jsonl").touch()
    with pytest.raises(LedgerError, match="the entry before this segment is missing"):
        fill(1)


def test_nor_to_one_whose_last_entry_was_replaced_while_it_wrote():
    with Ledger(LEDGER) as ledger:
        append(ledger, "note", {})
        FIRST.write_bytes(lines_of()[0] + altered(lines_of()[1], b"note", b"longer"))
        for _ in range(2):
            with pytest.raises(LedgerError, match="cut short or rewritten"):
                append(ledger, "note", {})


@pytest.mark.parametrize("segment_bytes", [1, 10_000])
def test_a_writer_goes_on_in_a_segment_that_a_killed_one_had_only_begun(segment_bytes):
    fill(2, segment_bytes=segment_bytes)
    FIRST.with_name("000000000003.jsonl").touch()
    fill(1)
    assert verify(LEDGER).ok and len(entries()) == 4


def test_blank_bytes_at_the_end_are_no_torn_line():
    fill(1)
    FIRST.write_bytes(FIRST.read_bytes() + b"  ")
    fill(1)
    assert verify(LEDGER).ok and [each["type"] for each in entries()] == ["ledger.created", HARMLESS, HARMLESS]


def test_a_write_that_fails_halfway_raises_and_leaves_no_piece(monkeypatch):
    def write_a_little(descriptor, data, write=os.write):
        write(descriptor, data[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with Ledger(LEDGER) as ledger:
        append(ledger, "note", {})
        before = FIRST.read_bytes()
        with monkeypatch.context() as patch, pytest.raises(LedgerError, match="No space left"):
            patch.setattr(os, "write", write_a_little)
            append(ledger, "note", {})
        assert FIRST.read_bytes() == before


def test_each_torn_line_is_kept():
    fill(1)
    for piece in (b'{"one', b'{"two'):
        FIRST.write_bytes(FIRST.read_bytes() + piece)
        fill(1)
        assert Path(LEDGER, entries("ledger.recovered")[-1]["kept_in"]).read_bytes() == piece


def test_one_unsigned_entry_is_enough_to_be_on_record():
    fill(1)
    fill(1, key=make_key())
    assert verify(LEDGER).unproven[0] == "The entries before seq 2 had no signature until then."


def test_the_last_checkpoint_before_each_segment_is_kept_and_no_other():
    for _ in range(2):
        fill(1, key=make_key())
    assert not Path(LEDGER, "checkpoints").exists()
    fill(1, key=KEY, segment_bytes=1)
    fill(1, key=KEY)
    assert os.listdir(f"{LEDGER}/checkpoints") == [f"{3:012}"]


def test_a_checkpoint_is_sent_once():
    sent = []
    with Ledger(LEDGER, key=make_key(), on_checkpoint=sent.append) as one, Ledger(LEDGER, key=KEY) as other:
        append(one, "note", {})
        append(other, "note", {})
    assert [text.split("\n")[1] for text in sent] == ["1", "3"]


@pytest.mark.skipif(not hasattr(os, "fdatasync"), reason="it watches that system call")
def test_entries_are_on_disk_before_a_checkpoint_or_a_later_segment_is(monkeypatch):
    flushed, flush = {}, os.fdatasync

    def note(descriptor):
        flushed[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size
        flush(descriptor)

    def check(_):
        assert all(flushed.get(each.stat().st_ino) == each.stat().st_size for each in segments(Path(LEDGER)))

    monkeypatch.setattr(os, "fdatasync", note)
    fill(3, key=make_key(), on_checkpoint=check, segment_bytes=1)
    assert verify(LEDGER, keys=PUBLIC).ok


def test_signing_reads_on_from_the_last_signed_entry_and_never_from_the_start():
    with Ledger(LEDGER, key=make_key()) as ledger:
        for _ in range(3):
            append(ledger, "note", {"text": "x" * 200_000})
    fill(2, key=KEY)
    sound = lines_of()
    FIRST.write_bytes(FIRST.read_bytes().replace(b"xx", b"yy"))
    fill(2, key=KEY, segment_bytes=1)
    FIRST.write_bytes(b"".join(sound))
    assert verify(LEDGER, keys=PUBLIC).ok


@not_on_windows("it has no /dev/fd")
def test_a_ledger_that_is_closed_holds_no_file_open():
    before = len(os.listdir("/dev/fd"))
    fill(3, key=make_key(), segment_bytes=1)
    assert len(os.listdir("/dev/fd")) <= before


def test_after_a_failed_flush_nothing_more_is_written(monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    ledger = Ledger(LEDGER)
    append(ledger, "note", {})
    with monkeypatch.context() as patch, pytest.raises(LedgerError, match="couldn't be flushed"):
        patch.setattr("governed.ledger.writer.sync_data", fail)
        ledger.close()
    with pytest.raises(LedgerError, match="couldn't be flushed"):
        append(ledger, "note", {})
    assert len(entries()) == 2


def test_a_folder_that_cannot_be_written_is_named_whatever_was_to_be_stored():
    Path("file").touch()
    ledger = Ledger("file/ledger", payload_key=make_key())
    with pytest.raises(LedgerError, match="can't be written"):
        append(ledger, "note", {})
    with pytest.raises(LedgerError, match="can't be written"):
        recorder_of(ledger).store_manifest("sha256:" + "0" * 64, str)
    with pytest.raises(LedgerError, match="can't be written"):
        recorder_of(ledger).keep_payload("run", None, {})


def test_a_runs_entries_are_found_from_one_seq_on_across_segments():
    with Ledger(LEDGER, segment_bytes=400) as ledger:
        for run in ("a", "a", "b", "a.1", "a", "a"):
            append(
                ledger, "tool.late", {"manifest": "", "run": run, "call": "", "status": "ok", "parent": {"run": "a"}}
            )
        assert recorder_of(ledger).size() == 7 and recorder_of(ledger).origin() == entries()[0]["origin"]
    for since in range(8):
        found = [seq for seq, _ in records_about(ledger.folder, "a", since)]
        assert found == [seq for seq in (1, 2, 4, 5, 6) if seq >= since]
    assert recorder_of(ledger).size() == 0 and [*records_about(Path("none"), "a", 0), *Ledger("none").entries()] == []


def test_a_writer_sees_that_another_has_begun_a_segment():
    with Ledger(LEDGER) as one, Ledger(LEDGER, segment_bytes=1) as other:
        for ledger in (one, other, one, other, one):
            append(ledger, "note", {})
    assert verify(LEDGER).ok and len(entries()) == 6


def test_a_folders_lock_keeps_others_out_while_it_is_held():
    fcntl = pytest.importorskip("fcntl")

    def is_free():
        with open("lock") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    with FolderLock(Path()):
        assert not is_free()
    assert is_free()
