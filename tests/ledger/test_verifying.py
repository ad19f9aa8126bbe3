import codecs
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from governed import Ledger
from governed.errors import LedgerError
from governed.ledger import verify
from governed.ledger.segments import segments
from tests.audit.kit import serve
from tests.kit import LEDGER, cli, entries, not_on_windows
from tests.ledger.kit import KEY, PUBLIC, append, append_without_the_key, fill, lines_of, make_key, put_lines, rechain

READERS = [["verify"], ["audit"], ["report"], ["show"], ["export"]]


def test_any_one_byte_changed_fails_at_that_entry():
    fill(3)
    lines = lines_of()
    for seq, line in enumerate(lines):
        for index in range(len(line) - 1):
            put_lines([*lines[:seq], line[:index] + bytes([line[index] ^ 1]) + line[index + 1 :], *lines[seq + 1 :]])
            [finding] = verify(LEDGER).findings
            assert (Path(finding.file).name, finding.line, finding.seq) == ("000000000000.jsonl", seq + 1, seq)


@pytest.mark.parametrize("order", [(0, 1, 3, 2, 4), (0, 1, 3, 4), (0, 1, 1, 2, 3, 4)], ids=str)
def test_lines_swapped_removed_or_repeated_fail_at_that_entry(order):
    fill(4)
    lines = lines_of()
    put_lines([lines[index] for index in order])
    [finding] = verify(LEDGER).findings
    assert (finding.line, finding.seq) == (3, 2)


@pytest.mark.parametrize("removed", [slice(0, 1), slice(1, 2), slice(-1, None), slice(None)], ids=str)
def test_with_a_checkpoint_present_no_segment_can_be_removed(removed):
    fill(20, key=make_key(), segment_bytes=1_000)
    for segment in segments(Path(LEDGER))[removed]:
        segment.unlink()
    assert cli("ledger", "verify", LEDGER).exit_code == 1


def test_what_copying_adds_is_no_tampering():
    serve(key=make_key(), segment_bytes=3_000)
    for path in Path(LEDGER).rglob("*"):
        if path.is_file() and path.stat().st_size and "lock" not in path.name:
            text = path.read_bytes().replace(b"}\n", b"}\n\n").replace(b"\n", b"\r\n")
            path.write_bytes(codecs.BOM_UTF8 + text + b"\r\n")
    assert cli("ledger", "audit", LEDGER, "--key", PUBLIC).exit_code == 0
    fill(1, key=KEY)
    assert verify(LEDGER, keys=PUBLIC).ok


def test_a_kept_checkpoint_may_have_been_pasted_with_spaces_after_its_lines():
    fill(2, key=make_key())
    Path("kept").write_bytes(b" \n" + Path(LEDGER, "checkpoint").read_bytes().replace(b"\n", b"  \n"))
    assert verify(LEDGER, keys=PUBLIC, checkpoint="kept").ok


def test_an_unsigned_tail_is_exit_3_with_a_key_until_it_is_sealed():
    fill(2, key=make_key())
    append_without_the_key(2)
    done = cli("ledger", "verify", LEDGER, "--key", PUBLIC, "--json")
    assert (done.exit_code, json.loads(done.stdout)["ledgers"][0]["unsigned"]) == (3, 2)
    assert cli("ledger", "seal", LEDGER, "--key", KEY).stdout == Path(LEDGER, "checkpoint").read_text("utf-8")
    assert cli("ledger", "verify", LEDGER, "--key", PUBLIC).exit_code == 0


def test_verify_says_what_it_could_not_prove():
    fill(2, key=make_key())
    assert "could have been rewritten or cut short" in cli("ledger", "verify").stdout
    assert "the key's holder could have" in cli("ledger", "verify", "--key", PUBLIC).stdout
    assert verify(LEDGER, keys=PUBLIC, checkpoint=shutil.copy(f"{LEDGER}/checkpoint", "kept")).unproven == []


@pytest.mark.parametrize(
    ("key", "code", "words"),
    [
        ("other.pub", 1, "no given key signed"),
        (KEY, 2, "this is a private key"),
        (f"{LEDGER}/checkpoint", 2, "isn't an Ed25519 verifier key"),
        ("missing.pub", 2, "missing.pub"),
    ],
)
def test_a_wrong_key_says_so_and_never_passes(key, code, words):
    fill(2, key=make_key())
    make_key("other")
    done = cli("ledger", "verify", "--key", key)
    assert done.exit_code == code and words in done.output


@pytest.mark.parametrize("command", [*READERS, ["prove", "0"], ["erase", "--principal", "u"], ["seal"]], ids=str)
@pytest.mark.parametrize(
    ("folder", "words"),
    [("empty", "is empty"), ("missing", "no such folder"), ("notes", "has no segment"), ("notes/a", "it is a file")],
)
def test_a_folder_that_is_no_ledger_says_so_and_is_left_alone(command, folder, words):
    Path("empty").mkdir()
    Path("notes").mkdir()
    Path("notes/a").touch()
    done = cli("ledger", command[0], folder, *command[1:])
    assert done.exit_code == 2 and f"{Path(folder)} isn't a ledger" in done.stderr and words in done.stderr
    assert sorted(map(Path.as_posix, Path().rglob("*"))) == ["empty", "notes", "notes/a"]


@pytest.mark.parametrize("content", [b"", b"\n\n", b'{"seq":0', b"\0" * 3_000_000], ids=len)
def test_a_ledger_with_no_entry_never_passes(content):
    Path(LEDGER).mkdir(parents=True)
    put_lines([content])
    assert [cli("ledger", command).exit_code for command in ("verify", "audit", "report")] == [1, 1, 1]


def test_damage_to_any_file_is_a_finding_with_its_place():
    serve(key=make_key(), segment_bytes=3_000)
    chance = random.Random(4)
    evidence = [*segments(Path(LEDGER)), *Path(LEDGER).glob("manifests/*"), Path(LEDGER, "checkpoint")]
    for path in evidence:
        sound = path.read_bytes()
        for damaged in (b"", sound[: len(sound) // 2], chance.randbytes(500), sound[:40] + b"\xff\0" + sound[40:]):
            path.write_bytes(damaged)
            for command in ("verify", "audit", "report"):
                done = cli("ledger", command, "--key", PUBLIC)
                assert (done.exit_code, done.stderr) == (1, ""), (path, damaged[:50])
            assert verify(LEDGER, keys=PUBLIC).findings[0].file.startswith(str(Path(LEDGER)))
        path.write_bytes(sound)


@not_on_windows("it is too slow under Wine")
def test_no_field_of_the_wrong_type_crashes_a_reader():
    serve()
    sound, seen = entries(), set()
    for seq, entry in enumerate(sound):
        for name in entry.keys() - {"seq", "prev", "hash"}:
            if (entry["type"], name) in seen:
                continue
            seen.add((entry["type"], name))
            for value in (None, 7, "?", [{}], {"paths": 1}):
                rechain([*sound[:seq], entry | {name: value}, *sound[seq + 1 :]])
                for command in (["report"], ["show", "--label", "private"], ["export", "--format", "csv"]):
                    assert "--debug" not in cli("ledger", *command).stderr, (command, entry["type"], name, value)


@not_on_windows("a process pool can hang as it shuts down under Wine")
def test_several_processes_find_what_one_finds():
    with Ledger(LEDGER, sync="os", key=make_key(), segment_bytes=2 << 20) as ledger:
        for _ in range(130):
            append(ledger, "note", {"text": "x" * 100_000})
    read = []
    assert verify(LEDGER, keys=PUBLIC, workers=2, progress=read.append) == verify(LEDGER, keys=PUBLIC)
    assert verify(LEDGER, keys=PUBLIC).ok and sum(read) == len(b"".join(lines_of()))
    for segment in segments(Path(LEDGER))[3:]:
        segment.write_bytes(segment.read_bytes().replace(b"x", b"y", 1))
    [finding] = verify(LEDGER, workers=2).findings
    assert finding.file == str(segments(Path(LEDGER))[3])


def test_a_large_ledger_has_a_progress_bar_on_a_terminal_only():
    pty = pytest.importorskip("pty")
    with Ledger(LEDGER, sync="os") as ledger:
        for _ in range(20):
            append(ledger, "note", {"text": "x" * 1_000_000})
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "governed_cli", "ledger", "verify"], stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as stream:
        assert b"Verifying" in stream.read(10_000)
    assert cli("ledger", "verify").stderr == ""


def test_two_ledgers_of_one_origin_that_part_ways_are_a_finding():
    fill(2, key=make_key())
    shutil.copytree(LEDGER, "fork")
    fill(1, key=KEY)
    fill(1, "fork", key=KEY)
    done = cli("ledger", "verify", LEDGER, "fork", "--key", PUBLIC)
    assert done.exit_code == 1 and "doesn't continue" in done.stdout


def test_a_newer_format_is_refused_by_readers_and_writers():
    fill(1)
    rechain([entries()[0] | {"version": 2}])
    assert "newer format" in cli("ledger", "verify").stderr
    with pytest.raises(LedgerError, match="newer format"):
        fill(1)
