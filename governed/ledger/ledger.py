"""`Ledger`: the folder that runs write to, shared safely by threads and processes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from governed.errors import InputError, LedgerError
from governed.ledger import entry
from governed.ledger.checkpoints import Keys, PathName
from governed.ledger.recorder import SEGMENT_BYTES, Recorder
from governed.ledger.segments import lines, segments

if TYPE_CHECKING:
    from governed.formats.notes import Signer


class Ledger:
    """With `sync="always"` a decision is on disk before its tool starts. `"os"` survives a crash, not a power cut.

    With a `key`, a checkpoint is signed each second and at close, and its text is passed to `on_checkpoint`.
    A ledger that has a checkpoint takes no entry without a key.
    `other_keys` may have signed the one before. With a `payload_key`, arguments and results are kept, encrypted.

    Checkpoints also go to each of `witnesses`, and to the RFC 3161 authority at `timestamps`. One that is down delays
    no call, until it has been for `max_unwitnessed`; then no tool starts.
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
        segment_bytes: int = SEGMENT_BYTES,
        witnesses: Sequence[str] = (),
        timestamps: str | None = None,
        max_unwitnessed: timedelta | str | None = None,
    ) -> None:
        if sync not in ("always", "os"):
            raise InputError(f'sync must be "always" or "os", not {sync!r}')
        if segment_bytes < 1:
            raise InputError("segment_bytes must be at least 1")
        if on_checkpoint and key is None:
            raise InputError("on_checkpoint needs a key, since only a signed ledger has checkpoints")
        self.folder = Path(os.path.abspath(folder))
        self.sync = sync
        vouching = None
        if witnesses or timestamps is not None or max_unwitnessed is not None:
            from governed.ledger.vouching.arrangement import Vouching

            vouching = Vouching.checked(self.folder, witnesses, timestamps, max_unwitnessed)
        if vouching and key is None:
            advice = "Give it one, as `Ledger(folder, key=FILE)` or `--key FILE`. `governed keygen FILE` makes it."
            raise InputError("a ledger needs a key to be witnessed or timestamped", advice)
        self._recorder = Recorder(
            self.folder,
            sync=sync,
            key=key,
            other_keys=other_keys,
            on_checkpoint=on_checkpoint,
            payload_key=payload_key,
            segment_bytes=segment_bytes,
            vouching=vouching,
        )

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
        return prune(self._recorder, time, None if archive is None else Path(archive))

    def close(self) -> None:
        """Flush, sign, and release the files. A later entry opens them again."""
        self._recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def recorder_of(ledger: Ledger) -> Recorder:
    return ledger._recorder  # noqa: SLF001
