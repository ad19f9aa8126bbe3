"""`Ledger`: the folder that runs write to, shared safely by threads and processes."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from governed.errors import InputError, LedgerError
from governed.formats.durable_files import replace_file
from governed.ledger import entry, writer
from governed.ledger.checkpoints import Keys, LedgerStart, PathName, signer_of, verifier_keys
from governed.ledger.segments import lines, manifest_path, segments

if TYPE_CHECKING:
    from governed.formats.notes import Signer
    from governed.ledger.flusher import Flusher
    from governed.ledger.payloads import Payloads
    from governed.ledger.sealing import Sealer


class Ledger:
    """With `sync="always"` a decision is on disk before its tool starts. `"os"` survives a crash, not a power cut.

    With a `key`, a checkpoint is signed each second and at close, and its text is passed to `on_checkpoint`.
    A ledger that has a checkpoint takes no entry without a key.
    `other_keys` may have signed the one before. With a `payload_key`, arguments and results are kept, encrypted.
    """

    def __init__(
        self,
        folder: PathName,
        *,
        sync: Literal["always", "os"] = "always",
        key: Signer | PathName | None = None,
        other_keys: Keys = (),
        on_checkpoint: Callable[[str], object] | None = None,
        payload_key: PathName | None = None,
        segment_bytes: int = 64 << 20,
    ) -> None:
        if sync not in ("always", "os"):
            raise InputError(f'sync must be "always" or "os", not {sync!r}')
        if segment_bytes < 1:
            raise InputError("segment_bytes must be at least 1")
        if on_checkpoint and key is None:
            raise InputError("on_checkpoint needs a key, since only a signed ledger has checkpoints")
        self.folder = Path(os.path.abspath(folder))
        self.sync = sync
        self._segment_bytes = segment_bytes
        self._signer = None if key is None else signer_of(key)
        self._other_keys, self._on_checkpoint = verifier_keys(other_keys), on_checkpoint
        self._key_files = [os.path.abspath(each) for each in (key, payload_key) if isinstance(each, str | os.PathLike)]
        self._payloads = None if payload_key is None else _open_payloads(self.folder, payload_key)
        self._mutex = threading.Lock()
        self._sealer: Sealer | None = None
        self._writer: writer.Writer | None = None
        self._flusher: Flusher | None = None
        self._stopped: LedgerError | None = None
        self._manifests: set[str] = set()
        self._known_origin = ""

    def entries(self) -> Iterator[dict[str, Any]]:
        """Each entry in order, checked against its own hash only."""
        for segment in segments(self.folder) if self.folder.is_dir() else ():
            for number, line in lines(segment):
                try:
                    yield entry.decode(line)
                except ValueError as error:
                    raise LedgerError(f"{segment}:{number}: {error}") from None

    def prune(self, before: datetime, *, archive: PathName | None) -> range:
        """Move the segments that end before a time to `archive`, or with None discard them. Returns their `seq`s.

        It needs the key, and closes this object, so don't call it on one that a runtime is using.
        """
        from governed.ledger.retention import prune

        if before.tzinfo is None:
            raise InputError("`before` must have a time zone")
        time = before.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        return prune(self, time, None if archive is None else Path(archive))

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
                self._writer = self._flusher = self._sealer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _entries_about(self, root: str, since: int) -> Iterator[dict[str, Any]]:
        """The entries of a run and its descendants, whose ids start with its own, from one `seq` on."""
        found = segments(self.folder) if self.folder.is_dir() else []
        first = max((index for index, segment in enumerate(found) if int(segment.stem) <= since), default=0)
        mark = f'"run":"{root}'.encode()
        for segment in found[first:]:
            for _, line in lines(segment):
                if mark in line:
                    with suppress(ValueError):  # a torn line, from which nothing followed
                        if (each := entry.decode(line))["seq"] >= since and each.get("run", "").startswith(root):
                            yield each

    def _origin(self) -> str:
        """Only once it has an entry."""
        self._known_origin = self._known_origin or LedgerStart.of(self.folder).origin
        return self._known_origin

    def _size(self) -> int:
        """How many entries there were after this process's last one."""
        return self._writer.end[0] if self._writer else 0

    def _secrets(self) -> list[str]:
        """The paths that no tool may read. No tool may write anything in the folder."""
        return [str(self.folder / "payloads"), *self._key_files]

    def _append(self, kind: str, fields: Mapping[str, Any]) -> int:
        """Hand one entry to the operating system, and return its `seq`."""
        with self._mutex:
            if self._stopped:
                raise LedgerError(self._stopped.message, self._stopped.advice)
            try:
                if self._writer is None or self._writer.pid != os.getpid():  # a fork would share the lock
                    self._writer = self._open()
                return self._writer.append(kind, fields)
            except OSError as error:
                raise self._unwritable(error) from error

    def _open(self) -> writer.Writer:
        self._flusher = None
        if self._signer is None:
            return writer.Writer(self.folder, self._segment_bytes, None)
        from governed.ledger.sealing import Sealer

        sealer = Sealer(self.folder, self._signer, self._other_keys, self._on_checkpoint)
        opened = writer.Writer(self.folder, self._segment_bytes, sealer.author())
        try:
            sealer.start(opened)
        except BaseException:
            opened.close()
            raise
        self._sealer = sealer
        return opened

    def _seal(self) -> None:
        """Sign what the folder holds, though this process has added nothing."""
        self.close()
        with self._mutex:
            self._writer = self._open()
        self.close()

    def _keep_payload(self, run: str, principal: str | None, payload: Mapping[str, Any]) -> str:
        assert self._payloads
        try:
            return self._payloads.add(run, principal, payload)
        except OSError as error:
            raise self._unwritable(error) from error

    async def _durable(self) -> None:
        """Return once every entry appended so far is as safe as `sync` promises."""
        if self._sealer and (failure := self._sealer.failure):
            raise LedgerError(failure.message, failure.advice)
        if self.sync == "always":
            if self._flusher is None:
                from governed.ledger.flusher import Flusher

                with self._mutex:
                    self._flusher = self._flusher or Flusher(self._flush)
            await self._flusher.flushed()

    def _store_manifest(self, manifest_hash: str, text: Callable[[], str]) -> None:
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
            raise self._stopped from error

    def _unwritable(self, error: OSError) -> LedgerError:
        return LedgerError(
            f"the ledger {self.folder} can't be written: {error.strerror}", "No tool runs until it can be recorded."
        )


def _open_payloads(folder: Path, key: PathName) -> Payloads:
    from governed.ledger.payloads import Payloads

    return Payloads(folder, key)
