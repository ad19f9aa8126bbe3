"""Appends to the chain on disk, for one process. `Recorder` serialises the process's threads."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from pathlib import Path

from governed.errors import LedgerError
from governed.formats.durable_files import replace_file, sync_data, sync_folder
from governed.ledger import entry
from governed.ledger.authorship import Author, refuse_if_signed
from governed.ledger.folder_lock import FolderLock
from governed.ledger.records import LedgerAdopted, LedgerCreated, LedgerRecovered, Record, as_json, type_of
from governed.ledger.segments import clean, lines, segment_path, segments, tail

__all__ = ["Writer", "sync_data"]

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Writer:
    """With an `author`, its first entry after a stranger's is `ledger.adopted`, so a `mac` vouches for the rest."""

    def __init__(self, folder: Path, segment_bytes: int, author: Author | None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.pid = os.getpid()
        self.descriptor = -1
        self._folder = folder
        self._segment_bytes = segment_bytes
        self._author = author
        self._signed = 0
        self._lock = FolderLock(folder)
        self.is_free = self._lock.is_free  # whether an append would begin at once
        # The end of the chain, as this process last saw it.
        self._segments_begun = -1
        self._segment, self._inode = "", 0
        self._size = 0
        self.end = 0, entry.GENESIS  # the next `seq` and `prev`, as one value since the sealer's thread reads it

    def check(self) -> None:
        """All of an append but the writing."""
        begun = self._lock.acquire()
        try:
            self._follow(begun)
        finally:
            self._lock.release()

    def append(self, record: Record) -> int:
        begun = self._lock.acquire()
        try:
            self._follow(begun)
            if self._size >= self._segment_bytes:
                self._begin_segment()
            return self._write(record)
        finally:
            self._lock.release()

    def end_segment(self) -> None:
        """The next entry goes into a new file."""
        begun = self._lock.acquire()
        try:
            self._follow(begun)
            if self._size:
                self._begin_segment()
        finally:
            self._lock.release()

    def catch_up(self, signed: int) -> None:
        """Find the end of the chain, or begin one. A checkpoint that the caller has checked covers `signed` entries."""
        self._signed = signed
        begun = self._lock.acquire()
        try:
            self._find_end(begun)
        finally:
            self._lock.release()

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
        self._lock.close()

    def _follow(self, begun: int) -> None:
        if begun != self._segments_begun or self._changed():
            self._find_end(begun)

    def _changed(self) -> bool:
        try:
            status = os.stat(self._segment)
        except (FileNotFoundError, NotADirectoryError):
            status = None
        if status is None or status.st_ino != self._inode:
            raise LedgerError(f"the ledger {self._folder} was removed or replaced while it was in use")
        return status.st_size != self._size

    def _write(self, record: Record) -> int:
        seq, prev = self.end
        mark = self._author.marked if self._author else None
        line, digest = entry.encode(seq, prev, type_of(record), as_json(record), mark)
        try:
            written = os.write(self.descriptor, line)
            while written < len(line):
                written += os.write(self.descriptor, line[written:])
        except OSError:
            with suppress(OSError):  # otherwise the next writer sets the piece aside
                os.ftruncate(self.descriptor, self._size)
            raise
        self._size += len(line)
        self.end = seq + 1, digest
        return seq

    def _find_end(self, begun: int) -> None:
        """Catch up with other writers, living or killed."""
        if self._author is None:
            refuse_if_signed(self._folder)
        found = segments(self._folder) or [segment_path(self._folder, 0)]
        if begun != self._segments_begun:
            self._check_format(found[0])
            self._open(found[-1])
        self._segments_begun = -1  # until the end is known to be sound
        last, torn = tail(found[-1])
        if torn and _is_whole(torn):  # only the newline is missing
            os.write(self.descriptor, b"\n")
            last, torn = clean(torn) or last, b""
        if not last and len(found) > 1:
            last = tail(found[-2])[0]
        end = self._position_after(last, found[-1])
        if end[0] <= self.end[0] and end != self.end:
            raise LedgerError(f"the ledger {self._folder} was cut short or rewritten while it was in use")
        self.end = end
        self._size = os.fstat(self.descriptor).st_size - len(torn)
        if torn:
            kept = self._set_aside(torn)
        if end[0] == 0:
            origin = f"{socket.gethostname()}/{os.urandom(8).hex()}"
            self._write(LedgerCreated(version=entry.FORMAT, origin=origin))
        elif self._author and end[0] > self._signed and not self._author.wrote(last):
            self._adopt(self._author.known_until(self._folder, self._signed))
        if torn:
            self._write(LedgerRecovered(bytes=len(torn), kept_in=kept))
        self._segments_begun = begun

    def _adopt(self, first: int) -> None:
        if first:  # otherwise no key was ever used here, which `ledger.keyed` says
            self._write(LedgerAdopted(from_=first, to=self.end[0]))

    def _position_after(self, last: bytes, segment: Path) -> tuple[int, str]:
        try:
            if last:
                found = entry.decode(last)
                return found["seq"] + 1, found["hash"]
            if int(segment.stem):
                raise ValueError("the entry before this segment is missing")
        except ValueError as error:
            advice = f"Run `governed ledger verify {self._folder}`. Keep this ledger, and start another folder."
            raise LedgerError(f"{segment}: the ledger's end is damaged: {error}", advice) from None
        return 0, entry.GENESIS

    def _check_format(self, first: Path) -> None:
        with suppress(ValueError, FileNotFoundError, StopIteration):  # damage is for `verify` to report
            created = entry.decode(next(lines(first))[1])
            if created.get("type") == "ledger.created" and created.get("version") != entry.FORMAT:
                raise LedgerError(f"the ledger {self._folder} has a newer format", "Upgrade Governed.")

    def _set_aside(self, torn: bytes) -> str:
        name = f"torn/{self.end[0]:012}-{os.urandom(4).hex()}"
        (self._folder / "torn").mkdir(exist_ok=True)
        replace_file(self._folder / name, torn, 0o660)
        os.ftruncate(self.descriptor, self._size)
        return name

    def _begin_segment(self) -> None:
        begun, self._segments_begun = self._lock.count_segment(), -1
        self._open(segment_path(self._folder, self.end[0]))
        self._segments_begun, self._size = begun, 0

    def _open(self, segment: Path) -> None:
        if self.descriptor >= 0:
            sync_data(self.descriptor)  # a later flush reaches only the new segment
            os.close(self.descriptor)
            self.descriptor = -1
        is_new = not segment.exists()
        self.descriptor = os.open(segment, _APPEND, 0o660)
        self._segment, self._inode = str(segment), os.fstat(self.descriptor).st_ino
        if is_new:
            sync_folder(self._folder)


def _is_whole(rest: bytes) -> bool:
    try:
        return not clean(rest) or bool(entry.decode(clean(rest)))
    except ValueError:
        return False
