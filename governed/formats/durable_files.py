"""Writing a file so that a crash leaves either the old bytes or the new ones."""

from __future__ import annotations

import errno
import os
import sys
from pathlib import Path

_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP)  # the file system has no such flush; no write has failed


def replace_file(path: Path, data: bytes, mode: int = 0o666, *, durable: bool = True) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            stream.write(data)
            if durable:
                stream.flush()
                sync_data(stream.fileno())
        os.replace(draft, path)
    except OSError as error:
        error.filename = os.fspath(path)  # the draft's name means nothing to the user
        raise
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        sync_folder(path.parent)


def sync_data(descriptor: int) -> None:
    """Return once a file's content is on the disk. On macOS, `fsync` leaves it in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            os.fsync(descriptor)  # all that a network share offers
    else:
        getattr(os, "fdatasync", os.fsync)(descriptor)


def sync_folder(folder: Path) -> None:
    """Make a file's name as durable as its content. Windows and some file systems have no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        finally:
            os.close(descriptor)
