"""One line of a ledger: `{"seq":…,"prev":…,"time":…,"type":…,…,"hash":…}`.

The hash is SHA-256 of 0x00 and all bytes before `,"hash"`. It covers every field, is checked without serialising
anything again, and is the entry's RFC 6962 leaf hash.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from typing import Any

import orjson

from governed import limits
from governed.errors import LedgerError

FORMAT = 1
GENESIS = "0" * 64
SUFFIX_BYTES = 75
_ROOT_ENDS = re.compile(r"[.-]")


class EntryTooLarge(LedgerError):
    """Nothing was written, and the ledger is still usable."""


def encode(
    seq: int, prev: str, kind: str, record: bytes, mark: Callable[[bytes], bytes] | None = None
) -> tuple[bytes, str]:
    """The line, with its newline, and its hash.

    `record` is a JSON object that begins with `type`. `mark` adds a last field that depends on all the others.
    """
    body = b'{"seq":%d,"prev":"%b","time":"%b",%b' % (seq, prev.encode(), now().encode(), record[1:-1])
    if mark:
        body = mark(body)
    if len(body) + SUFFIX_BYTES > limits.LEDGER_LINE_BYTES:
        raise EntryTooLarge(f"the {kind} entry {limits.over('LEDGER_LINE_BYTES')}")
    digest = sha256(b"\0" + body).hexdigest()
    return b'%b,"hash":"%b"}\n' % (body, digest.encode()), digest


def decode(line: bytes) -> dict[str, Any]:
    """The entry in a line that has no line end. Raises `ValueError` unless the line matches its own hash."""
    if len(line) > limits.LEDGER_LINE_BYTES:
        raise ValueError(f"the line {limits.over('LEDGER_LINE_BYTES')}")
    digest = sha256(b"\0" + line[:-SUFFIX_BYTES]).hexdigest()
    if line[-SUFFIX_BYTES:] != b',"hash":"%b"}' % digest.encode():
        raise ValueError("the entry doesn't match its hash")
    entry: dict[str, Any] = orjson.loads(line)
    start = f'{{"seq":{entry.get("seq")},"prev":"{entry.get("prev")}"'
    if type(entry.get("seq")) is not int or not line.startswith(start.encode()):
        raise ValueError("the entry doesn't start with seq and prev")
    return entry


def root_of(run: str) -> str:
    """A child's id is its root's, then `.` or `-`, then more."""
    return _ROOT_ENDS.split(run, 1)[0]


def now() -> str:
    second, nanoseconds = divmod(time.time_ns(), 1_000_000_000)
    return f"{_second(second)}.{nanoseconds // 1000:06}Z"


def time_text(seconds: float) -> str:
    """Seconds since the epoch, as entries write times."""
    second, microseconds = divmod(round(seconds * 1_000_000), 1_000_000)
    return f"{_second(second)}.{microseconds:06}Z"


@lru_cache(maxsize=1)
def _second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
