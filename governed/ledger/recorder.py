"""`Recorder`: writes records to one ledger, for all of a process's threads, and makes them durable."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from governed.errors import LedgerError
from governed.formats.durable_files import replace_file
from governed.ledger import writer
from governed.ledger.checkpoints import Keys, LedgerStart, PathName, signer_of, verifier_keys
from governed.ledger.folder_lock import FolderLock
from governed.ledger.records import Record
from governed.ledger.segments import manifest_path

if TYPE_CHECKING:
    from governed.formats.notes import Signer
    from governed.ledger.flusher import Flusher
    from governed.ledger.payloads import Payloads
    from governed.ledger.sealing import Sealer
    from governed.ledger.vouching.arrangement import Vouching
    from governed.ledger.vouching.couriers import Couriers

SEGMENT_BYTES = 64 << 20
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.0002, 0.02


class Recorder:
    """`Ledger` describes the arguments. The first record opens the files, as does the first after `close`."""

    def __init__(
        self,
        folder: Path,
        *,
        sync: Literal["always", "os"] = "always",
        key: Signer | PathName | None = None,
        other_keys: Keys = (),
        on_checkpoint: Callable[[str], object] | None = None,
        payload_key: PathName | None = None,
        segment_bytes: int = SEGMENT_BYTES,
        vouching: Vouching | None = None,
    ) -> None:
        self.folder = folder
        self.sync = sync
        self.signer = None if key is None else signer_of(key)
        self.keeps_payloads = payload_key is not None
        self._segment_bytes = segment_bytes
        self._other_keys = verifier_keys(other_keys)
        self._on_checkpoint = on_checkpoint
        self._vouching = vouching
        self._couriers: Couriers | None = None
        self._key_files = [os.path.abspath(each) for each in (key, payload_key) if isinstance(each, str | os.PathLike)]
        self._payloads = None if payload_key is None else _open_payloads(self.folder, payload_key)
        self._mutex = threading.Lock()
        self._sealer: Sealer | None = None
        self._writer: writer.Writer | None = None
        self._flusher: Flusher | None = None
        self._flushing = threading.Lock()  # the kernel tells only one of two flushes at once of a failure
        self._stopped: LedgerError | None = None
        self._manifests: set[str] = set()
        self._known_origin = ""
        self._watchers: list[Callable[[LedgerError], None]] = []

    def watch(self, watcher: Callable[[LedgerError], None]) -> None:
        """Tell it whenever the ledger can't be opened, written, flushed or signed. It must not block, or write."""
        self._watchers.append(watcher)

    def close(self) -> None:
        """Flush, sign, and release the files. A later entry opens them again."""
        try:
            if not self._stopped:
                self._flush()
                if self._sealer and self._writer and self._writer.pid == os.getpid():
                    self._sealer.seal()
        finally:
            with self._mutex:
                if self._sealer:
                    self._sealer.stop()
                if self._flusher:
                    self._flusher.stop()
                if self._writer:
                    self._writer.close()
                couriers = self._couriers if self._writer and self._writer.pid == os.getpid() else None
                self._writer = self._flusher = self._sealer = self._couriers = None
            if couriers:
                couriers.finish()

    def origin(self) -> str:
        """Only once it has an entry."""
        self._known_origin = self._known_origin or LedgerStart.of(self.folder).origin
        return self._known_origin

    def size(self) -> int:
        """How many entries there were after this process's last one."""
        return self._writer.end[0] if self._writer else 0

    def secrets(self) -> list[str]:
        """The paths that no tool may read. No tool may write anything in the folder."""
        return [str(self.folder / "payloads"), *self._key_files]

    def write(self, record: Record) -> int:
        """Hand one entry to the operating system, and return its `seq`."""
        with self._mutex:
            if self._stopped:
                raise self._told(LedgerError(self._stopped.message, self._stopped.advice))
            try:
                return self._own_writer().append(record)
            except LedgerError as error:
                self._told(error)
                raise
            except OSError as error:
                raise self._unwritable(error) from error

    async def writable(self) -> None:
        """Wait, without stalling the event loop, while another process has the ledger. `write` would block."""
        pause = _FIRST_PAUSE_SECONDS
        while not self._is_free():
            import asyncio

            await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))

    def check(self) -> None:
        """Raises `LedgerError` if an entry couldn't be written now. It blocks."""
        with self._mutex:
            if failure := self._stopped or (self._sealer and self._sealer.failure):
                raise LedgerError(failure.message, failure.advice)
            try:
                self._own_writer().check()
            except OSError as error:
                raise self._unwritable(error) from error

    def _is_free(self) -> bool:
        with self._mutex:
            if self._writer and self._writer.pid == os.getpid():
                return self._writer.is_free()
        try:
            with closing(FolderLock(self.folder)) as lock:
                return lock.is_free()
        except OSError:  # writing will say why, or make the folder
            return True

    def _own_writer(self) -> writer.Writer:
        """The caller holds the mutex."""
        if self._writer is None or self._writer.pid != os.getpid():  # a fork would share the lock
            self._writer = self._open()
        return self._writer

    def _open(self) -> writer.Writer:
        self._flusher, self._flushing = None, threading.Lock()  # after a fork, their thread is gone
        if self.signer is None:
            return writer.Writer(self.folder, self._segment_bytes, None)
        from governed.ledger.sealing import Sealer

        self._couriers = self._vouching.couriers() if self._vouching else None
        sealer = Sealer(self.folder, self.signer, self._other_keys, self._publish)
        opened = writer.Writer(self.folder, self._segment_bytes, sealer.author())
        try:
            sealer.start(opened)
        except BaseException:
            opened.close()
            raise
        self._sealer = sealer
        return opened

    def _publish(self, checkpoint: str) -> None:
        if self._on_checkpoint:
            self._on_checkpoint(checkpoint)
        if couriers := self._couriers:
            couriers.announce(checkpoint)

    def seal(self) -> None:
        """Sign what the folder holds, though this process has added nothing."""
        self.close()
        with self._mutex:
            self._writer = self._open()
        self.close()

    def end_segment(self) -> None:
        with closing(self), self._mutex:
            try:
                self._own_writer().end_segment()
            except OSError as error:
                raise self._unwritable(error) from error

    def keep_payload(self, run: str, principal: str | None, payload: Mapping[str, Any]) -> str:
        assert self._payloads
        try:
            return self._payloads.add(run, principal, payload)
        except OSError as error:
            raise self._unwritable(error) from error

    async def durable(self) -> None:
        """Return once every entry appended so far is as safe as `sync` promises."""
        if self._sealer and (failure := self._sealer.failure):
            raise self._told(LedgerError(failure.message, failure.advice))
        if self._couriers and (overdue := await self._couriers.objection()):
            raise self._told(overdue)
        if self.sync == "always":
            if self._flusher is None:
                from governed.ledger.flusher import Flusher

                with self._mutex:
                    self._flusher = self._flusher or Flusher(self._flush)
            await self._flusher.flushed()

    def store_manifest(self, manifest_hash: str, text: Callable[[], str]) -> None:
        """Called before any entry mentions the hash."""
        if manifest_hash in self._manifests:
            return
        path = manifest_path(self.folder, manifest_hash)
        try:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                replace_file(path, text().encode(), 0o660)
        except OSError as error:
            raise self._unwritable(error) from error
        self._manifests.add(manifest_hash)

    def _flush(self) -> None:
        with self._flushing:
            self._flush_alone()

    def _flush_alone(self) -> None:
        try:
            with self._mutex:
                if self._stopped:
                    raise self._stopped
                if self._writer is None or self._writer.descriptor < 0:
                    return
                descriptor = os.dup(self._writer.descriptor)  # so that appends go on meanwhile
            try:
                writer.sync_data(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            # The kernel may have dropped the unwritten pages, so a later flush would succeed and prove nothing.
            self._stopped = LedgerError(
                f"the ledger {self.folder} couldn't be flushed: {error.strerror}", "Check the disk, then restart."
            )
            raise self._told(self._stopped) from error

    def _unwritable(self, error: OSError) -> LedgerError:
        message = f"the ledger {self.folder} can't be written: {error.strerror}"
        return self._told(LedgerError(message, "No tool runs until it can be recorded."))

    def _told(self, error: LedgerError) -> LedgerError:
        for watcher in self._watchers:
            watcher(error)
        return error


def _open_payloads(folder: Path, key: PathName) -> Payloads:
    from governed.ledger.payloads import Payloads

    return Payloads(folder, key)
