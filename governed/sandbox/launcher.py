"""The launcher: a small process with one thread, which forks for each sandbox. It runs as a script, on the stdlib.

The runtime can't do this itself: a process with threads can't enter a user namespace, and a large one forks slowly.

For each socket that it is sent, the launcher forks a *keeper*. The keeper reads one request there, confines itself,
starts the program and reports its status. When the keeper ends, or the runtime hangs up or dies, the launcher kills
the keeper's whole process group, and only then closes its own copy of the socket. It never sees a request.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import resource
import select
import signal
import socket
import struct
import sys

_NEW_USER = 0x10000000
_NEW_PID_NET_IPC = 0x20000000 | 0x40000000 | 0x08000000
_SET_DEATH_SIGNAL, _SET_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 36, 38
_ANY_KIND = 0x40000000  # __WALL
# A Python that was built for an old C library has no `os.pidfd_open`, and its `os.closerange` tries every number.
_PIDFD_OPEN, _CLOSE_RANGE, _RESTRICT_SELF = 434, 436, 446
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
_ALLOW_ALL = struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000)

_libc = ctypes.PyDLL(None, use_errno=True)  # which keeps the interpreter's lock across `clone`
_syscall, _prctl = _libc.syscall, _libc.prctl


def main() -> None:
    runtime = socket.socket(fileno=0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    flags = next(filter(_can_clone, (_NEW_PID_NET_IPC, _NEW_PID_NET_IPC | _NEW_USER)), 0)
    filter_flags = next(filter(_can_filter, (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER)), 0)
    runtime.send(b"ready" + b" namespaces" * bool(flags) + b" listener" * bool(filter_flags))
    keepers: dict[int, tuple[int, int, int]] = {}  # by either descriptor: the pid, its pidfd and its socket
    events = select.poll()
    events.register(runtime, select.POLLIN)
    try:
        while True:
            ready = events.poll()[0][0]
            if ready in keepers:
                pid, *descriptors = keepers[ready]
                _end(pid)
                for descriptor in descriptors:
                    del keepers[descriptor]
                    events.unregister(descriptor)
                    os.close(descriptor)
            elif sent := socket.recv_fds(runtime, 1, 1)[1]:
                line = sent[0]
                pid = _fork_keeper(flags, filter_flags, line)
                ended = _checked(_syscall(_PIDFD_OPEN, pid, 0))
                keepers[ended] = keepers[line] = pid, ended, line
                events.register(ended, select.POLLIN)
                events.register(line, select.POLLRDHUP)
            else:
                return
    finally:
        for pid, _, _ in set(keepers.values()):
            _end(pid)


def _end(pid: int) -> None:
    """Until it is reaped, nothing else can have its number."""
    os.kill(pid, signal.SIGKILL)
    try:  # noqa: SIM105 - each import makes every fork slower
        os.killpg(pid, signal.SIGKILL)
    except ProcessLookupError:
        pass
    os.waitpid(pid, 0)


def _can_clone(flags: int) -> bool:
    try:
        pid = _clone(flags)
    except OSError:
        return False
    if pid == 0:
        os._exit(0)
    return os.waitpid(pid, 0)[1] == 0


def _can_filter(flags: int) -> bool:
    """`_WAIT_KILLABLE` came with Linux 5.19."""
    if (pid := os.fork()) == 0:
        try:
            _checked(_prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
            _set_filter(_ALLOW_ALL, flags)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def _set_filter(program: bytes, flags: int) -> int:
    address = ctypes.cast(program, ctypes.c_void_p).value  # type: ignore[arg-type]
    return _checked(_syscall(_SECCOMP, _SET_FILTER, flags, struct.pack("HP", len(program) // 8, address)))


def _lower(limit: int, most: int) -> None:
    ceiling = resource.getrlimit(limit)[1]
    most = most if ceiling == resource.RLIM_INFINITY else min(most, ceiling)
    resource.setrlimit(limit, (most, most))


def _clone(flags: int) -> int:
    """Like `fork`, into new namespaces. In a user namespace the child keeps its own ids."""
    user, group = os.geteuid(), os.getegid()
    pid = _checked(_syscall(_CLONE, ctypes.c_long(flags | signal.SIGCHLD), None, None, None, None))
    if pid == 0 and flags & _NEW_USER:
        try:
            for name, text in (
                ("setgroups", "deny"),
                ("uid_map", f"{user} {user} 1"),
                ("gid_map", f"{group} {group} 1"),
            ):
                descriptor = os.open(f"/proc/self/{name}", os.O_WRONLY)
                os.write(descriptor, text.encode())
                os.close(descriptor)
        except OSError:
            os._exit(1)
    return pid


def _fork_keeper(flags: int, filter_flags: int, line: int) -> int:
    if pid := _clone(flags):
        return pid
    try:
        os.setsid()
        _checked(_prctl(_SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0))
        os.closerange(3, line)
        _checked(_syscall(_CLOSE_RANGE, line + 1, 1 << 30, 0))
        os.set_inheritable(line, False)
        runtime = socket.socket(fileno=line)
        try:
            _keep(runtime, filter_flags)
        except (OSError, ValueError) as error:
            runtime.send(marshal.dumps(("failed", getattr(error, "strerror", None) or str(error))))
    finally:
        os._exit(0)


def _keep(runtime: socket.socket, filter_flags: int) -> None:
    _checked(_prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
    _checked(_prctl(_SET_SUBREAPER, 1, 0, 0, 0))
    _checked(_syscall(_CAPSET, struct.pack("Ii", 0x20080522, 0), bytes(24)))  # root, too, keeps no capability
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    request, ruleset, *pipes = socket.recv_fds(runtime, 1, 5)[1]
    path, argv, environment, folder, bounds, program = marshal.loads(os.pread(request, os.fstat(request).st_size, 0))
    os.chdir(folder)
    for number, pipe in enumerate(pipes):
        os.dup2(pipe, number)
    for limit, most in bounds:
        _lower(limit, most)

    _checked(_syscall(_RESTRICT_SELF, ruleset, 0))
    listener = _set_filter(program, filter_flags)
    listeners = [listener] if filter_flags else []
    socket.send_fds(runtime, [marshal.dumps(("confined", 0))], listeners)
    for descriptor in (*listeners, request, ruleset, *pipes):
        os.close(descriptor)

    pid = os.posix_spawn(path, argv, environment, setsigmask=(), setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    runtime.send(marshal.dumps(("started", 0)))
    os.closerange(0, 3)
    while (ended := os.wait())[0] != pid:
        pass
    runtime.send(marshal.dumps(("ended" if _has_children() else "all ended", os.waitstatus_to_exitcode(ended[1]))))


def _has_children() -> bool:
    """Orphans come to the keeper, so with no child it has no descendant."""
    try:
        os.waitpid(-1, os.WNOHANG | _ANY_KIND)
    except ChildProcessError:
        return False
    return True


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    _CLONE, _CAPSET, _SECCOMP = map(int, sys.argv[1:])
    main()
