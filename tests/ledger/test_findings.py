"""Each finding and each doubt, word for word and with its place, on the smallest ledger that has it."""

import json
import os
import shutil
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from os import sep
from pathlib import Path

import pytest

from governed import Ledger, limits
from governed.audit.bundle.unpacking import opened_evidence
from governed.errors import InputError, LedgerError
from governed.formats.canonical import digest
from governed.ledger import Finding, VerifierKey, entry, merkle, proofs, verify
from governed.ledger.anchors import Anchors
from governed.ledger.segments import manifest_path, tail
from tests.kit import entries
from tests.ledger.kit import (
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
from tests.ledger.test_chain import altered, hashed

NO_KEY = "With no key, the whole ledger could have been rewritten or cut short."
BROKEN = "Nothing after the first break in the chain was checked."
IS_A_FOLDER = "Permission denied" if os.name == "nt" else "Is a directory"
MOST = limits.LEDGER_LINE_BYTES


def examined(folders, keys=(), kept=()):
    with opened_evidence(folders) as evidence:
        return evidence.verify(Anchors.load(keys, kept))


def verify_together(*given):
    return examined(*given).ledgers


def segment(seq):
    return Path(f"L/{seq:012}.jsonl")


def found(**options):
    return [(each.check, str(each)) for each in verify("L", **options).findings]


def signed(count, keep_as="kept", **options):
    fill(count, "L", key=make_key(), **options)
    return shutil.copy("L/checkpoint", keep_as)


def prune():
    Ledger("L", key=KEY).prune(datetime.now(UTC), archive="archive")


def test_a_finding_reads_as_its_place_and_its_message():
    places = [(), ("f",), ("f", 3), ("f", 3, 0)]
    assert [str(Finding("chain", "m", *place)) for place in places] == ["m", "f: m", "f:3: m", "f:3 (seq 0): m"]


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ((0, 1, 3), "the entry has seq 3, so entries were removed or reordered"),
        ((0, 1, 1), "the entry has seq 1, so entries were repeated or reordered"),
    ],
)
def test_a_break_has_its_place_and_the_entries_before_it_count(order, message):
    fill(3, "L")
    lines = lines_of("L")
    put_lines([lines[index] for index in order], "L")
    result = verify("L")
    assert found() == [("chain", f"{segment(0)}:3 (seq 2): {message}")]
    assert (result.entries, result.unproven) == (2, [BROKEN])


def test_an_edit_is_found_at_its_own_entry_even_the_last():
    fill(1, "L")
    segment(0).write_bytes(segment(0).read_bytes().replace(b"note 0", b"note 1"))
    assert found() == [("chain", f"{segment(0)}:2 (seq 1): the entry doesn't match its hash")]


def test_faults_between_segments_have_their_places():
    fill(3, "L", segment_bytes=1)
    sound = segment(1).read_bytes()
    segment(1).write_bytes(altered(sound, b"note 0", b"other"))
    assert found() == [("chain", f"{segment(2)}:1 (seq 2): the entry doesn't follow from the one before it")]
    segment(1).write_bytes(sound + b"{")
    assert found() == [("chain", f"{segment(1)}:2 (seq 2): the entry doesn't match its hash")]
    segment(1).write_bytes(sound + segment(2).read_bytes())
    overlap = "this segment should begin at seq 3: it overlaps the one before"
    assert found() == [("chain", f"{segment(2)}:1 (seq 3): {overlap}")]
    segment(1).unlink()
    segment(1).mkdir()
    assert found() == [("chain", f"{segment(1)}: it can't be read: {IS_A_FOLDER}")] and verify("L").entries == 1


def test_a_segment_that_was_begun_and_never_written_changes_nothing():
    fill(1, "L")
    before = verify("L")
    segment(2).touch()
    assert verify("L") == before and before.head == entries(folder="L")[-1]["hash"]


def test_the_first_entry_must_be_the_one_that_gives_the_origin():
    fill(1, "L")
    created, note = entries(folder="L")
    for forged in ([note, created], [note | {"origin": "x"}], [note | {"type": "ledger.keyed"}]):
        rechain(forged, "L")
        assert found() == [("chain", f"{segment(0)}:1 (seq 0): the first entry isn't ledger.created")]
        assert verify("L").entries == 0


def test_an_empty_ledger_is_one_finding():
    Path("L").mkdir()
    for seq in (0, 1):
        segment(seq).touch()
        assert verify("L").findings[0].file == str(segment(seq))
    segment(1).unlink()
    assert found() == [("chain", f"{segment(0)}: the ledger holds no entry")]


def test_entries_are_followed_across_the_blocks_in_which_they_are_read():
    with Ledger("L", sync="os") as ledger:
        for _ in range(4):
            append(ledger, "note", {"text": "x" * 200_000})
    with open(segment(0), "ab") as stream:
        stream.write(b'\n{"seq"')
    read = []
    result = verify("L", progress=read.append)
    assert (result.entries, result.unproven) == (5, [f"{segment(0)}:7 isn't a whole line, and wasn't counted.", NO_KEY])
    assert sum(read) == sum(len(line.strip()) for line in lines_of("L")[:5])


def test_white_space_on_either_side_of_a_line_is_no_tampering():
    fill(2, "L")
    first, second, third = lines_of("L")
    put_lines([b" " + first, b"\n", second[:-1] + b" \n", third], "L")
    assert (verify("L").findings, verify("L").entries) == ([], 3)


def test_a_line_may_be_as_long_as_the_limit_and_no_longer():
    def line_of(size):
        spare = size - len(encode(1, entry.GENESIS, "note", {"text": ""})[0].strip())
        return encode(1, entry.GENESIS, "note", {"text": "x" * spare})[0].strip()

    assert entry.decode(line_of(MOST))["seq"] == 1
    with pytest.raises(entry.EntryTooLarge):
        line_of(MOST + 1)
    with pytest.raises(ValueError, match="LEDGER_LINE_BYTES"):
        entry.decode(hashed(line_of(MOST)[:-75] + b" ").strip())
    fill(1, "L")
    sound = lines_of("L")
    put_lines([*sound, b"x" * MOST], "L")
    assert found() == []
    put_lines([*sound, b"x" * (MOST + 1)], "L")
    assert found() == [("chain", f"{segment(0)}:3 (seq 2): the line {limits.over('LEDGER_LINE_BYTES')}")]


def test_one_line_alone_is_checked_against_its_hash_and_its_seq_is_a_number():
    line = encode(1, entry.GENESIS, "note", {})[0]
    with pytest.raises(ValueError, match="doesn't match its hash"):
        entry.decode(line.replace(b"note", b"nope").strip())
    with pytest.raises(ValueError, match="doesn't start with seq"):
        entry.decode(altered(line, b'"seq":1', b'"seq":1.5').strip())


def test_the_end_of_a_segment_is_read_whole_however_long_its_last_line():
    Path("s").write_bytes(b"first\n" + b"x" * 10_000 + b"\nrest")
    assert tail(Path("s")) == (b"x" * 10_000, b"rest")
    Path("s").write_bytes(b"only\n")
    assert tail(Path("s")) == (b"only", b"")


def test_a_manifest_is_checked_once_at_its_first_mention():
    data = {"name": "a"}
    name = digest(data)
    with Ledger("L", sync="os", segment_bytes=500) as ledger:
        for _ in range(4):
            append(ledger, "note", {"manifest": name})
    path = manifest_path(Path("L"), name)
    assert found() == [("manifest", f"{path} (seq 1): the stored manifest is missing")]
    path.parent.mkdir()
    for stored in (data | {"hash": "another"}, {"name": "b", "hash": name}):
        path.write_text(json.dumps(stored))
        assert found() == [("manifest", f"{path} (seq 1): the stored manifest doesn't match its hash")]
    path.write_text(json.dumps(data | {"hash": name}))
    assert (found(), verify("L").manifests) == ([], [name])


def test_a_kept_checkpoint_finds_another_ledger_a_shorter_one_and_a_rewritten_one():
    signed(2)
    sound = entries(folder="L")
    rechain(sound[:2], "L")
    short = "kept: this checkpoint covers 3 entries, and the ledger was cut short at 2"
    assert found(checkpoint="kept") == [("kept", short)]
    rechain([*sound[:2], sound[2] | {"text": "forged"}], "L")
    rewritten = "kept: the first 3 entries don't have this checkpoint's root, so they were rewritten"
    assert found(checkpoint="kept") == [("kept", rewritten)]
    rechain([sound[0] | {"origin": "other"}, *sound[1:]], "L")
    another = f'kept: this checkpoint is of "{sound[0]["origin"]}", and the ledger is "other"'
    assert found(checkpoint="kept") == [("kept", another)]


def test_an_earlier_checkpoint_in_the_folder_is_checked_too():
    fill(1, "other", key=make_key())
    signed(2)
    Path("L/checkpoints").mkdir(exist_ok=True)
    shutil.copy("other/checkpoint", f"L/checkpoints/{2:012}")
    assert [(each.check, each.file) for each in verify("L").findings] == [
        ("checkpoint", f"L{sep}checkpoints{sep}{2:012}")
    ]


def test_a_checkpoint_that_is_forged_unreadable_or_missing_is_one_finding():
    signed(1)
    text, _, signature = Path("L/checkpoint").read_text("utf-8").rpartition(" ")
    forged = b64encode(b64decode(signature)[:4] + bytes(64)).decode()
    Path("L/checkpoint").write_text(f"{text} {forged}\n", "utf-8")
    assert [check for check, _ in found(keys=PUBLIC)] == ["signature"]
    Path("L/checkpoint").write_text(text.replace("\n2\n", "\ntwo\n") + f" {signature}", "utf-8")
    unreadable = f"L{sep}checkpoint: this isn't a checkpoint: expected an origin, a size and a root"
    assert found(keys=PUBLIC) == [("checkpoint", unreadable)]
    Path("L/checkpoint").unlink()
    assert found(keys=PUBLIC) == [("signature", f"L{sep}checkpoint: the checkpoint is missing, so nothing is signed")]


def test_what_is_unproven_is_said_and_nothing_else():
    signed(1, "older")
    fill(1, "L", key=make_key("new"), other_keys=VerifierKey.load(PUBLIC))
    shutil.copy("L/checkpoint", "newer")
    assert verify("L").unproven == [NO_KEY]
    assert verify_together("L", "new.pub", ["older", "newer"])[0].unproven == []
    append_without_the_key(1, "L")
    assert verify("L", keys="new.pub", checkpoint="older").unproven == [
        "Entries from seq 4 on aren't signed yet.",
        "The kept checkpoint says nothing of entries from seq 2 on.",
    ]


@pytest.fixture
def pruned():
    """Entries 0 to 2 are in the archive. `older` and `edge` are checkpoints of two and of three entries."""
    signed(1, "older", segment_bytes=1)
    signed(1, "edge", segment_bytes=1)
    signed(1, segment_bytes=1)
    prune()


def test_a_pruned_ledger_says_so_and_is_checked_against_what_it_can_be(pruned):
    assert verify("L").unproven == ["The 3 entries before these were pruned. Verify their archive too.", NO_KEY]
    assert found() == found(checkpoint="edge") == []
    gone = "this checkpoint is of pruned entries, so only their archive can be checked against it"
    assert found(checkpoint="older") == [("kept", f"older: {gone}")]
    assert verify("L", keys=make_key("x") + ".pub").findings[0].file == f"L{sep}pruned{sep}{3:012}"
    shutil.copy("older", "L/checkpoint")
    Path(f"L/checkpoints/{3:012}").write_text(Path("older").read_text("utf-8").replace("\n2\n", "\n3\n"), "utf-8")
    assert [each.file for each in verify("L").findings] == [f"L{sep}checkpoints{sep}{3:012}", f"L{sep}checkpoint"]


def test_a_record_of_pruning_must_be_there_and_be_for_that_segment(pruned):
    record = f"L{sep}pruned{sep}{3:012}"
    shutil.copy(f"L/pruned/{2:012}", record)
    segment(5).touch()
    assert found() == [("chain", f"{segment(3)}: the record of pruning, {record}, is damaged")]
    Path(record).unlink()
    assert found() == [("chain", f"{segment(3)}: the entries before seq 3 are missing, with no record of pruning")]


def test_each_kept_checkpoint_goes_to_the_folder_that_holds_its_last_entry(pruned):
    fill(1, "other", key=KEY)
    shutil.copy("other/checkpoint", "others")
    together = verify_together(["L", "archive", "other"], PUBLIC, ["older", "edge", "kept", "others"])
    assert [each.findings for each in together] == [[], [], []]
    Path("edge").write_text(Path("older").read_text("utf-8").replace("\n2\n", "\n3\n"), "utf-8")
    assert [each.ok for each in verify_together(["L", "archive", "other"], PUBLIC, ["edge"])] == [False, True, True]
    withheld = examined(["L", "archive"], PUBLIC, ["others"])
    assert all(withheld.ledgers) and [each.file for each in withheld.missing] == ["others"]


def test_a_damaged_folder_is_not_held_against_the_one_that_follows_it(pruned):
    Path(f"archive/{1:012}.jsonl").write_text("damage\n")
    assert [each.ok for each in verify_together(["L", "archive"])] == [True, False]
    Path(f"L/pruned/{3:012}").unlink()
    assert [each.ok for each in verify_together(["L", "archive"], PUBLIC, ["older"])] == [False, False]


def test_naming_no_ledger_or_the_folder_above_one_is_an_error(tmp_path_factory):
    with pytest.raises(InputError, match="no ledger was named"):
        verify_together([])
    fill(1)
    with pytest.raises(InputError, match=r"Did you mean \.governed[/\\]ledger\?"):
        verify(".")
    with pytest.raises(InputError, match=r"the folder is empty$"):
        verify(tmp_path_factory.mktemp("empty"))


def test_nothing_is_proven_from_a_ledger_that_does_not_match_its_checkpoint():
    signed(2)
    assert proofs.prove("L", 0).check(PUBLIC)["seq"] == 0
    sound = entries(folder="L")
    rechain([*sound[:2], sound[2] | {"text": "forged"}], "L")
    shutil.copy("kept", "L/checkpoint")
    with pytest.raises(LedgerError, match="doesn't match its checkpoint"):
        proofs.prove("L", 1)


def test_a_proof_of_the_wrong_shape_fails_whatever_its_hashes():
    left, right = b"l" * 32, b"r" * 32
    root = merkle.node(left, right)
    for leaf, index, path in [(right, 2, [left]), (left, -1, [right]), (left, 0, []), (left, 0, [right[1:]])]:
        with pytest.raises(ValueError, match="wrong shape"):
            merkle.check_inclusion(leaf, index, 2, path, root)
    with pytest.raises(ValueError, match="wrong shape"):
        merkle.check_inclusion(right[1:], 1, 2, [left + b"r"], root)
    for old, new in [(0, 0), (2, 1)]:
        with pytest.raises(ValueError, match="wrong shape"):
            merkle.check_consistency(old, root, new, root, [])
    for size, hashes in [(-1, [left]), (1, [left[1:]])]:
        with pytest.raises(ValueError, match="doesn't fit"):
            merkle.Frontier(size, hashes)


def test_a_time_is_the_clocks_in_utc(monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 1_767_605_400_123_456_789)
    assert entry.now() == "2026-01-05T09:30:00.123456Z"


def test_an_unsigned_entry_leaves_a_ledger_incomplete():
    signed(1)
    append_without_the_key(1, "L")
    assert (verify("L", keys=PUBLIC).status, verify("L").status) == ("incomplete", "ok")


def test_a_manifests_finding_is_at_the_first_entry_of_a_segment_that_names_it():
    with Ledger("L", sync="os") as ledger:
        for _ in range(2):
            append(ledger, "note", {"manifest": "?"})
    assert [each.seq for each in verify("L").findings] == [1]


def test_a_folder_that_holds_only_a_checkpoint_is_no_ledger_to_prove_from():
    signed(1)
    segment(0).unlink()
    with pytest.raises(InputError, match="isn't a ledger"):
        proofs.prove("L", 0)


def test_of_two_breaks_in_a_segment_the_first_is_reported():
    fill(2, "L", segment_bytes=1)
    segment(1).write_bytes(altered(segment(1).read_bytes(), b"note 0", b"other"))
    segment(2).write_bytes(segment(2).read_bytes() + b"damage\n")
    assert found() == [("chain", f"{segment(2)}:1 (seq 2): the entry doesn't follow from the one before it")]
