"""Flushing, on systems that aren't at hand: their system calls are stood in for."""

import errno
import os
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from governed import tool
from governed.errors import LedgerError
from governed.formats import durable_files as files
from governed.ledger import verify
from tests.kit import LEDGER, call, not_on_windows
from tests.ledger.kit import PUBLIC, fill, make_key

F_FULLFSYNC = 51


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.fixture
def on_macos(monkeypatch):
    fcntl = pytest.importorskip("fcntl")

    def stand_in(full_flush):
        control = fcntl.fcntl
        monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
        monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
        monkeypatch.setattr(
            fcntl, "fcntl", lambda fd, kind, *rest: full_flush(fd) if kind == F_FULLFSYNC else control(fd, kind, *rest)
        )

    return stand_in


async def test_on_macos_a_decision_is_past_the_drives_cache_before_its_tool_starts(on_macos):
    flushed = {}
    on_macos(lambda descriptor: flushed.update({os.fstat(descriptor).st_ino: os.fstat(descriptor).st_size}))

    @tool
    async def pay() -> bool:
        segment = Path(LEDGER, "000000000000.jsonl").stat()
        return flushed.get(segment.st_ino) == segment.st_size

    assert (await call(pay)).output is True


def test_on_macos_only_a_file_system_with_no_full_flush_gets_a_plain_one(on_macos, monkeypatch):
    plain = []
    monkeypatch.setattr(os, "fsync", plain.append)
    on_macos(failing(errno.ENOTSUP))
    files.sync_data(7)
    on_macos(failing(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        files.sync_data(8)
    assert plain == [7]


def break_folder_flushes(monkeypatch, code):
    flush = os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (failing(code) if stat.S_ISDIR(os.fstat(fd).st_mode) else flush)(fd))


def test_a_ledger_works_where_folders_cannot_be_flushed(monkeypatch):
    break_folder_flushes(monkeypatch, errno.EINVAL)
    fill(3, key=make_key(), segment_bytes=1)
    assert verify(LEDGER, keys=PUBLIC).ok


@not_on_windows("folders are never flushed")
def test_a_folder_whose_flush_fails_still_stops_the_ledger(monkeypatch):
    break_folder_flushes(monkeypatch, errno.EIO)
    with pytest.raises(LedgerError, match="Input/output"):
        fill(1)
