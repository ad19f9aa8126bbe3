"""Signing checkpoints. The sealer reads entries back from disk, so appending pays nothing and any process may sign.

It signs as far as its own process's last entry, and no further: its writer has looked at who wrote what came before.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from governed.errors import GovernedError, InputError, LedgerError
from governed.formats.durable_files import replace_file, sync_data
from governed.formats.notes import Signer, VerifierKey
from governed.ledger.authorship import Author
from governed.ledger.chain import Break, Walk
from governed.ledger.checkpoints import Checkpoint, LedgerStart
from governed.ledger.folder_lock import FolderLock
from governed.ledger.merkle import Frontier, subtrees
from governed.ledger.records import LedgerKeyed
from governed.ledger.segments import segments
from governed.ledger.writer import Writer

INTERVAL = 1.0  # seconds between checkpoints, while entries are being written


@dataclass(frozen=True, slots=True)
class Bookmark:
    """Just before the last signed entry, so that reading on from here checks that entry against the signed root too."""

    tree: Frontier
    prev: str
    segment: int
    offset: int

    @classmethod
    def load(cls, folder: Path) -> Bookmark:
        data = orjson.loads((folder / "frontier").read_bytes())
        tree = Frontier(data["size"], map(bytes.fromhex, data["hashes"]))
        return cls(tree, str(data["prev"]), int(data["segment"]), int(data["offset"]))

    def save(self, folder: Path) -> None:
        data = {"version": 1, "size": self.tree.size, "hashes": [each.hex() for each in self.tree.hashes]}
        place = {"prev": self.prev, "segment": self.segment, "offset": self.offset}
        replace_file(folder / "frontier", orjson.dumps(data | place), 0o660, durable=False)


class Sealer:
    """One process's signing. While `failure` is set, no tool may start."""

    def __init__(
        self, folder: Path, signer: Signer, other_keys: Sequence[VerifierKey], send: Callable[[str], object] | None
    ) -> None:
        self.failure: LedgerError | None = None
        self._folder, self._signer, self._send = folder, signer, send
        self._known = [signer.verifier, *other_keys]
        self._mutex = threading.Lock()
        self._stopping = threading.Event()
        self._sealed = self._sent = 0

    def author(self) -> Author:
        try:
            return Author(self._signer)
        except Exception as error:
            raise self._failed("be signed", error) from error

    def start(self, writer: Writer) -> None:
        """Before this process's first entry: refuse a ledger that was changed, and sign what it holds."""
        self._writer = writer
        with FolderLock(self._folder, "seal.lock"):
            last = self._last()
            if last:
                self._read_on(last, (0, ""))
            writer.catch_up(last.size if last else 0)
            if writer.end[0] > 1 and not (last and last.note.signers([self._signer.verifier])):
                writer.append(LedgerKeyed(key=str(self._signer.verifier), signed=last.size if last else 0))
            checkpoint = self._sign(last)
        self._publish(checkpoint)
        threading.Thread(target=self._work, name="governed-checkpoints", daemon=True).start()

    def seal(self) -> None:
        """Sign and send, unless that was done after this process's last entry."""
        with self._mutex:
            if self.failure is None and self._writer.end[0] <= self._sealed:
                return
            try:
                with FolderLock(self._folder, "seal.lock"):
                    checkpoint = self._sign(self._last())
                self._publish(checkpoint)
            except Exception as error:
                self.failure = error if isinstance(error, LedgerError) else self._failed("be signed", error)
                raise self.failure from error
            self.failure = None

    def stop(self) -> None:
        self._stopping.set()

    def _work(self) -> None:
        while not self._stopping.wait(INTERVAL):
            with suppress(LedgerError):  # it stands in `failure` until a later try succeeds
                self.seal()

    def _last(self) -> Checkpoint | None:
        path = self._folder / "checkpoint"
        if not path.exists():
            if self._sealed:
                raise self._changed("the checkpoint was removed")
            return None
        try:
            last = Checkpoint.load(path)
            signers = last.note.signers(self._known)
        except InputError as error:
            raise self._changed(error.message) from None
        if not signers:
            advice = f"To change keys: `governed ledger seal {self._folder} --key NEW --other-key OLD.pub`."
            raise LedgerError(f"{path} was signed by another key than {self._signer.verifier.name}", advice)
        if last.size < self._sealed:
            raise self._changed("the checkpoint was put back to an older one")
        return last

    def _sign(self, last: Checkpoint | None) -> Checkpoint:
        tree, bookmark = self._read_on(last, self._writer.end)
        ours = last is not None and bool(last.note.signers([self._signer.verifier]))
        if last is None or not ours or last.size < tree.size:
            with open(segments(self._folder)[-1], "ab") as stream:  # a checkpoint mustn't outlive its entries
                sync_data(stream.fileno())
            if last and (not ours or last.size <= bookmark.segment):  # the last of each key, and of each segment
                (self._folder / "checkpoints").mkdir(exist_ok=True)
                replace_file(self._folder / "checkpoints" / f"{last.size:012}", str(last.note).encode(), 0o660)
            try:
                last = Checkpoint.sign(last.origin if last else LedgerStart.of(self._folder).origin, tree, self._signer)
            except Exception as error:
                raise self._failed("be signed", error) from error
            replace_file(self._folder / "checkpoint", str(last.note).encode(), 0o660)
        bookmark.save(self._folder)
        self._sealed = last.size
        return last

    def _publish(self, checkpoint: Checkpoint) -> None:
        if self._send and checkpoint.size > self._sent:
            try:
                self._send(str(checkpoint.note))
            except Exception as error:
                raise self._failed("send its checkpoint", error) from error
            self._sent = checkpoint.size

    def _read_on(self, last: Checkpoint | None, written: tuple[int, str]) -> tuple[Frontier, Bookmark]:
        """The tree as far as the checkpoint and this process's last entry, if what is on disk holds both."""
        with suppress(OSError, ValueError, LookupError, TypeError, Break):  # the cache is only a short cut
            if last and (bookmark := Bookmark.load(self._folder)).tree.size < last.size:
                return _extend(self._folder, bookmark, last, written)
        try:
            start = LedgerStart.of(self._folder)
            return _extend(self._folder, Bookmark(start.tree, start.prev, start.tree.size, 0), last, written)
        except Break as error:
            raise self._changed(f"at seq {error.seq}, {error.message}") from None
        except InputError as error:
            raise self._changed(error.message) from None
        except IndexError:
            raise self._changed("its segments are gone") from None

    def _changed(self, cause: str) -> LedgerError:
        advice = f"Run `governed ledger verify {self._folder}`. Keep this ledger, and start another folder."
        return LedgerError(f"the ledger {self._folder} doesn't extend what was signed or written: {cause}", advice)

    def _failed(self, what: str, error: Exception) -> LedgerError:
        cause = error.message if isinstance(error, GovernedError) else f"{type(error).__name__}: {error}"
        return LedgerError(f"the ledger {self._folder} couldn't {what}: {cause}", "No tool runs until it can.")


def _extend(
    folder: Path, start: Bookmark, last: Checkpoint | None, written: tuple[int, str]
) -> tuple[Frontier, Bookmark]:
    tree, prev, bookmark = start.tree.copy(), start.prev, start
    extends, size = last is None, max(written[0], last.size if last else 0)
    for segment in segments(folder):
        if (name := int(segment.stem)) < start.segment:
            continue
        walk = Walk(segment, tree.size, prev, start.offset if name == start.segment else 0, until=size)
        for batch in walk:
            leaves, end = batch.leaves, batch.seq + len(batch.leaves)
            if batch.seq < written[0] <= end and leaves[written[0] - batch.seq - 1].hex() != written[1]:
                raise Break("the entry isn't the one that was written", written[0] - 1)
            if last and batch.seq < last.size <= end:
                signed = tree.copy()
                signed.extend(subtrees(leaves[: last.size - batch.seq], batch.seq))
                extends = signed.root() == last.root
            tree.extend(subtrees(leaves[:-1], batch.seq))
            bookmark = Bookmark(tree.copy(), leaves[-2].hex() if leaves[1:] else prev, name, batch.last_offset)
            tree.extend([(1, leaves[-1])])
            prev = leaves[-1].hex()
    if tree.size < size:
        raise Break("it was cut short", tree.size)
    if last and not extends:
        raise Break("the root isn't the signed one", last.size - 1)
    return tree, bookmark
