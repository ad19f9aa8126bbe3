"""System calls that seccomp holds until the runtime answers. See seccomp_unotify(2)."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import select
import struct
from contextlib import suppress

from governed.sandbox.syscalls import NAMES

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE = 1
_AT_NUMBER, _AS_RESULT = 1, 2
_NOTICE = struct.Struct("QIIiIQ6Q")
_PATH_BYTES = 4096


class SyscallNotice:
    """One held call. Its thread may be killed at any moment, and then an answer goes nowhere."""

    def __init__(self, listener: int) -> None:
        self._listener = listener
        buffer = bytearray(_NOTICE.size)
        fcntl.ioctl(listener, _RECEIVE, buffer)
        fields = _NOTICE.unpack(buffer)
        self._id: int = fields[0]
        self.pid: int = fields[1]
        self.name = NAMES[fields[3]]
        self.arguments: tuple[int, ...] = fields[6:]
        self._texts: dict[int, str] = {}

    def read(self, address: int, size: int) -> bytes:
        """A copy of the caller's memory, which may be shorter than `size`."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            data = os.pread(memory, size, address)
        finally:
            os.close(memory)
        # Only while the call is still held is the pid sure to be the caller's.
        fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", self._id))
        return data

    def text(self, address: int) -> str:
        if address not in self._texts:
            text, end, _ = self.read(address, _PATH_BYTES).partition(b"\0")
            if not end:
                raise OSError(errno.ENAMETOOLONG, "no end")
            self._texts[address] = os.fsdecode(text)
        return self._texts[address]

    def octal(self, file: str, key: str) -> int:
        """A field of one of the caller's files under /proc."""
        with open(f"/proc/{self.pid}/{file}", "rb") as lines:
            return next(int(line.split()[1], 8) for line in lines if line.startswith(f"{key}:".encode()))

    def proceed(self) -> None:
        """Let the kernel make the call. Safe only where nothing rests on what was read from memory."""
        self._answer(0, _CONTINUE)

    def succeed(self) -> None:
        self._answer(0, 0)

    def fail(self, number: int) -> None:
        self._answer(-number, 0)

    def give(self, descriptor: int, flags: int) -> None:
        """The call returns a copy of this descriptor."""
        self._add(_AS_RESULT, descriptor, 0, flags)

    def replace(self, number: int, descriptor: int) -> None:
        """Put this descriptor in the place of one of the caller's, with that one's flags, and succeed."""
        flags = self.octal(f"fdinfo/{number}", "flags")
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        self._add(_AT_NUMBER, descriptor, number, flags)
        self.succeed()

    def _add(self, how: int, descriptor: int, number: int, flags: int) -> None:
        request = struct.pack("QIIII", self._id, how, descriptor, number, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)

    def _answer(self, error: int, flags: int) -> None:
        with suppress(FileNotFoundError):
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, 0, error, flags))


def is_waiting(listener: int) -> bool:
    """False once no process is left. To receive then would block for good."""
    events = select.poll()
    events.register(listener, select.POLLIN)
    return not any(event & select.POLLHUP for _, event in events.poll(0))


def signed(argument: int) -> int:
    """An argument of type `int`."""
    return ctypes.c_int(argument).value
