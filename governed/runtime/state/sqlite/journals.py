"""Journals as files of JSON lines. An append is one system call, which is what lets every run have one."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from governed.errors import RefusedError, StateError
from governed.formats.durable_files import sync_data, sync_folder
from governed.runtime.state.rows import Header, Row, decode_row, encode_row
from governed.runtime.state.sqlite.claims import claim, discard
from governed.runtime.state.store import ROOT_ID, check_root_id, no_journal


class JournalFile:
    def __init__(self, path: str, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor
        self._broken = False

    async def append(self, row: Row) -> None:
        if self._broken:  # another row would bury the torn one
            raise StateError(f"{self._path} can't be written", "Check the disk, then resume the run.")
        line = encode_row(row) + b"\n"
        try:
            while line:
                line = line[os.write(self._descriptor, line) :]
        except OSError as error:
            self._broken = True
            raise StateError(f"{self._path} can't be written: {error.strerror}") from error

    async def release(self, keep: bool) -> None:
        self._broken = True
        with explained(self._path):
            if keep:
                await asyncio.shield(asyncio.to_thread(self._close_durably))
            else:
                discard(self._path, self._descriptor)

    def _close_durably(self) -> None:
        try:
            sync_data(self._descriptor)
            sync_folder(Path(self._path).parent)
        finally:
            os.close(self._descriptor)


class JournalFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    async def create(self, header: Header) -> JournalFile:
        path = self._path(header.run)
        with explained(path):
            descriptor = claim(path, os.O_CREAT | os.O_EXCL)
        if descriptor is None:
            raise StateError(f"{path} is held by another process")
        journal = JournalFile(path, descriptor)
        try:
            await journal.append(header)
        except StateError:
            await journal.release(keep=False)
            raise
        return journal

    def claim(self, run: str) -> tuple[JournalFile, list[Row]]:
        path = self._path(run)
        with self._existing(run):
            if (descriptor := claim(path)) is None:
                raise RefusedError(f"run {run} is going on in another process")
            try:
                data = Path(path).read_bytes()
                rows = _rows(run, data)
                os.ftruncate(descriptor, data.rfind(b"\n") + 1)  # nothing followed from a torn row
            except BaseException:
                os.close(descriptor)
                raise
        return JournalFile(path, descriptor), rows

    def read(self, run: str) -> list[Row]:
        with self._existing(run):
            return _rows(run, Path(self._path(run)).read_bytes())

    def runs(self) -> list[str]:
        return sorted(each.stem for each in self.folder.glob("*.jsonl") if ROOT_ID.fullmatch(each.stem))

    def place_of(self, run: str) -> tuple[str, str | None, int]:
        """Its owner, its thread, and how many turns came before it. Empty if the header can't be read."""
        with suppress(OSError, StateError), open(self._path(run), "rb") as stream:
            if isinstance(header := decode_row(run, 1, stream.readline()), Header):
                return header.owner, header.thread, header.turns
        return "", None, 0

    def erase(self, runs: Collection[str]) -> None:
        """None of them, if one is going on."""
        for run in runs:
            with explained(self._path(run)), suppress(FileNotFoundError):
                os.close(self._claim_to_erase(run))
        for run in runs:
            with explained(self._path(run)), suppress(FileNotFoundError):
                discard(self._path(run), self._claim_to_erase(run))

    def _claim_to_erase(self, run: str) -> int:
        if (descriptor := claim(self._path(run))) is None:
            raise RefusedError(f"run {run} is still going on", "Erase once it has ended.")
        return descriptor

    def _path(self, run: str) -> str:
        return f"{self.folder}{os.sep}{check_root_id(run)}.jsonl"

    @contextmanager
    def _existing(self, run: str) -> Iterator[None]:
        with explained(self._path(run)):
            try:
                yield
            except FileNotFoundError:
                raise no_journal(self.folder.parent, run) from None


@contextmanager
def explained(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StateError(f"{path} can't be used: {error.strerror}") from error


def _rows(run: str, data: bytes) -> list[Row]:
    return [decode_row(run, number, line) for number, line in enumerate(data.split(b"\n")[:-1], 1)]
