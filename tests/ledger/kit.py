"""Ledgers to test with, and what a forger would do to them."""

import json
import time
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec

from governed import Ledger
from governed.formats.notes import SigningKey
from governed.ledger import entry
from governed.ledger.ledger import recorder_of
from governed.ledger.records import BaseRecord
from governed.ledger.segments import segments
from tests.kit import LEDGER

KEY, PUBLIC = "signing.key", "signing.key.pub"
HARMLESS = "worker.started"  # a type of entry that `audit` knows, and takes nothing from


def make_key(file=KEY):
    if not Path(file).exists():
        SigningKey.generate(Path(file).stem).save(file)
    return file


@cache
def record_type(kind, names):
    return msgspec.defstruct("Anything", names, bases=(BaseRecord,), tag=kind)


def append(ledger, kind, fields):
    """An entry of any type, with any fields."""
    return recorder_of(ledger).write(record_type(kind, tuple(fields))(**fields))


def encode(seq, prev, kind, fields):
    return entry.encode(seq, prev, kind, msgspec.json.encode({"type": kind, **fields}))


def fill(count, folder=LEDGER, **options):
    with Ledger(folder, sync="os", **options) as ledger:
        for number in range(count):
            append(ledger, HARMLESS, {"text": f"note {number}"})


def append_without_the_key(count, folder=LEDGER):
    """As anyone can who may write to the folder."""
    for number in range(count):
        last = json.loads(lines_of(folder)[-1])
        line, _ = encode(last["seq"] + 1, last["hash"], HARMLESS, {"text": f"forged {number}"})
        with open(segments(Path(folder))[-1], "ab") as stream:
            stream.write(line)


def lines_of(folder=LEDGER):
    return [line for segment in segments(Path(folder)) for line in segment.read_bytes().splitlines(keepends=True)]


def put_lines(lines, folder=LEDGER):
    """In place of all segments."""
    for segment in segments(Path(folder)):
        segment.unlink()
    Path(folder, "000000000000.jsonl").write_bytes(b"".join(lines))


def rechain(entries, folder=LEDGER):
    """Write these entries with a sound chain, and remove the checkpoint that would give them away."""
    lines, prev = [], "0" * 64
    for seq, each in enumerate(entries):
        fields = {name: value for name, value in each.items() if name not in ("seq", "prev", "hash")}
        body = json.dumps({"seq": seq, "prev": prev, **fields}, separators=(",", ":")).encode()[:-1]
        prev = sha256(b"\0" + body).hexdigest()
        lines.append(body + f',"hash":"{prev}"}}\n'.encode())
    put_lines(lines, folder)
    Path(folder, "checkpoint").unlink(missing_ok=True)


def files_holding(text, *folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return sorted(path.name for path in paths if text.encode() in path.read_bytes())


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
