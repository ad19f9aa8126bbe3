"""What this machine can enforce, and the one launcher that this process keeps."""

from __future__ import annotations

import os
import platform
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from governed.errors import ToolError
from governed.sandbox.settings import UNCONFINED
from governed.sandbox.syscalls import MACHINES, NUMBERS

OPT_OUT = f"To run with no sandbox at all, give the agent `sandbox: {{{UNCONFINED}: true}}`, which is a widening."
_START_SECONDS = 30


class NotStarted(ToolError):
    """The program was never run."""


@dataclass(frozen=True, slots=True)
class Launcher:
    abi: int  # of Landlock
    namespaces: bool
    holds_calls: bool  # False beneath another supervisor of system calls, as on WSL2, since the kernel allows only one
    line: socket.socket
    process: subprocess.Popen[bytes]
    owner: tuple[int, ...]
    spares: list[socket.socket] = field(default_factory=list)

    def keeper(self) -> socket.socket:
        """A line to a keeper that nobody has used."""
        with _lock:
            return self.spares.pop() if self.spares else self._fork()

    def prepare(self) -> None:
        """Forking into new namespaces is most of a start, so one keeper is made ahead."""
        with _lock, suppress(OSError):
            if not self.spares:
                self.spares.append(self._fork())

    def _fork(self) -> socket.socket:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(self.line, [b"k"], [theirs.fileno()])
        ours.setblocking(False)
        return ours


_lock = threading.Lock()
_launcher: Launcher | None = None


def launcher() -> Launcher:
    """Started when first needed, and again after a fork, a change of user or its death."""
    global _launcher
    with _lock:
        if _launcher is None or _launcher.owner != _owner() or _launcher.process.poll() is not None:
            if _launcher:
                for line in (_launcher.line, *_launcher.spares):
                    line.close()
            _launcher = _start(_usable_abi())
        return _launcher


def refusal(lack: str, remedy: str) -> NotStarted:
    return NotStarted(f"The sandbox can't be had on this machine: {lack}.", f"{remedy} {OPT_OUT}")


def _owner() -> tuple[int, ...]:
    return os.getpid(), os.geteuid(), os.getegid()


def _usable_abi() -> int:
    if sys.platform != "linux":
        raise refusal(f"it needs Linux, and this is {platform.system()}", "Use a Linux container or virtual machine.")
    if platform.machine() not in MACHINES or sys.maxsize < 1 << 32:
        raise refusal(f"it needs 64-bit Python on {' or '.join(MACHINES)}", "Use such a machine.")

    from governed.sandbox import kernel

    if not (abi := kernel.landlock_abi()):
        remedy = "Use Linux 5.14 or later with `landlock` in `lsm=`; a container must allow its calls."
        raise refusal("Landlock is missing or off", remedy)
    return abi


def _start(abi: int) -> Launcher:
    script = os.path.join(os.path.dirname(__file__), "launcher.py")
    command = [sys.executable, "-I", "-S", script, *(str(NUMBERS[name]) for name in ("clone", "capset", "seccomp"))]
    # Some builds of Python need this variable to start. The launcher has no other.
    variables = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    quiet = subprocess.DEVNULL
    with theirs:
        process = subprocess.Popen(
            command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, env=variables, cwd="/", start_new_session=True
        )
    ours.settimeout(_START_SECONDS)
    if not (greeting := ours.recv(64)):
        ours.close()
        raise refusal(f"its launcher ended with status {process.wait()}", f"{sys.executable} must have ctypes.")
    return Launcher(abi, b"namespaces" in greeting, b"listener" in greeting, ours, process, _owner())
