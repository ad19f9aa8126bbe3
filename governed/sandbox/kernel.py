"""The Linux calls that Python doesn't wrap. Their numbers are the same on every architecture. See landlock(7)."""

from __future__ import annotations

import ctypes
import os
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from governed.sandbox.syscalls import NUMBERS

_OPENAT2, _CREATE_RULESET, _ADD_RULE = 437, 444, 445
_NO_SYMLINKS = 4
AT_FDCWD = -100

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE = (1 << bit for bit in range(6))
MAKE_DIR, MAKE_REG, MAKE_FIFO, MAKE_SYM, REFER, TRUNCATE = (1 << bit for bit in (7, 8, 10, 12, 13, 14))
READ = EXECUTE | READ_FILE | READ_DIR
WRITE = WRITE_FILE | TRUNCATE | REMOVE_DIR | REMOVE_FILE | MAKE_DIR | MAKE_REG | MAKE_FIFO | MAKE_SYM | REFER
_OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE

TRUNCATE_ABI = 3  # before it, seccomp must stop a file from being truncated
SIGNALS_ABI = 6

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(*arguments: int | bytes | None) -> int:
    return checked(libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))


def memory_file() -> int:
    """`os.memfd_create`, which builds of Python for old C libraries lack. It is closed on `exec`."""
    return syscall(NUMBERS["memfd_create"], b"governed", 1)


def landlock_abi() -> int:
    """0 if there is no Landlock."""
    try:
        return syscall(_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def open_exactly(path: str, flags: int, mode: int = 0) -> int:
    """Open a resolved path. Fails if a link has appeared anywhere along it."""
    how = struct.pack("QQQ", flags | os.O_CLOEXEC, mode, _NO_SYMLINKS)
    return syscall(_OPENAT2, AT_FDCWD, os.fsencode(path), how, len(how))


@contextmanager
def pinned(path: str) -> Iterator[int]:
    """A descriptor that stands for a resolved path. If that is itself a link, it stands for the link."""
    descriptor = open_exactly(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def ruleset(abi: int, rules: Iterable[tuple[str, int]]) -> int:
    """A Landlock ruleset that refuses all that it can, but for these rights beneath these paths."""
    files = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    tcp = 0b11 if abi >= 4 else 0
    signals_and_abstract_sockets = 0b11 if abi >= SIGNALS_ABI else 0
    handled = struct.pack("QQQ", files, tcp, signals_and_abstract_sockets)
    descriptor = syscall(_CREATE_RULESET, handled, len(handled), 0)
    for path, rights in rules:
        try:
            with pinned(path) as place:
                usable = rights if stat.S_ISDIR(os.fstat(place).st_mode) else rights & _OF_A_FILE
                syscall(_ADD_RULE, descriptor, 1, struct.pack("=Qi", usable & files, place), 0)
        except OSError:
            continue  # it is gone or out of reach, and so stays refused
    return descriptor
