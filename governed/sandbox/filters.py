"""The seccomp filter, which closes what Landlock leaves open. See seccomp(2).

A rule is a few instructions of classic BPF that end in a verdict. A call that has no rule is allowed.
"""

from __future__ import annotations

import errno
import os
import socket
import struct
from collections.abc import Iterable, Mapping
from functools import cache

from governed.sandbox.syscalls import ARCHITECTURE, COLUMN, NEWEST, TABLE

Rule = list[bytes]

NAMESPACE_FLAGS = 0x7E020000
PATH_CALLS = (
    "open creat openat truncate mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 symlink symlinkat"
    " link linkat"
)
STARTING_CALLS = "clone fork vfork"
SIGNAL_CALLS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"

_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x45, 0x06
_MSG_FASTOPEN = 0x20000000
_NEW_LISTENER = 8
_F_SETOWN, _F_SETOWN_EX = 8, 15
# Asking about a terminal, and the blocking and closing flags of a descriptor. Any other could change a file.
_HARMLESS_IOCTLS = (0x5401, 0x540F, 0x5411, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451, 0x802C542A)


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def fail(number: int) -> Rule:
    return [_instruction(_RETURN, 0x00050000 | number)]


ALLOW = [_instruction(_RETURN, 0x7FFF0000)]
_HOLD = [_instruction(_RETURN, 0x7FC00000)]  # until the runtime answers
_KILL = [_instruction(_RETURN, 0x80000000)]
_REFUSE = fail(errno.EPERM)


def _load(argument: int) -> bytes:
    """Its low half. Each argument that is tested here has only 32 bits that count."""
    return _instruction(_LOAD, 16 + 8 * argument)


def if_any_bit(argument: int, bits: int, then: Rule, otherwise: Rule = ALLOW) -> Rule:
    return [_load(argument), _instruction(_IF_ANY_BIT, bits, 0, len(then)), *then, *otherwise]


def _if_one_of(argument: int, values: Iterable[int], then: Rule, otherwise: Rule, mask: int = 0xFFFFFFFF) -> Rule:
    tests = [
        _instruction(_IF_EQUAL, value, later + len(otherwise)) for later, value in enumerate(values)
    ]  # built from the last test to the first, since a jump skips the tests that follow it
    return [_load(argument), _instruction(_AND, mask), *reversed(tests), *otherwise, *then]


def assemble(rules: Mapping[str, Rule]) -> bytes:
    program = [
        _instruction(_LOAD, 4),
        _instruction(_IF_EQUAL, ARCHITECTURE, 1),  # a 32-bit call has other numbers
        *_KILL,
        _instruction(_LOAD, 0),
        _instruction(_IF_ABOVE, NEWEST, 0, 1),
        *fail(errno.ENOSYS),
    ]
    for name, rule in rules.items():
        # A name that the table lacks raises, since a call with no rule is allowed. None: this machine has no such call.
        if (number := TABLE[name][COLUMN]) is not None:
            program += [_instruction(_IF_EQUAL, number, 0, len(rule)), *rule]
    return b"".join([*program, *ALLOW])


@cache
def program(*, can_hold: bool, network: bool, own_pids: bool, signals: bool, truncation: bool) -> bytes:
    """`own_pids` says that there is a PID namespace. `signals` and `truncation` are set where Landlock misses those.

    Without `can_hold`, no call waits for the runtime: Landlock decides alone, and what it can't see is refused.
    """
    ask = _HOLD if can_hold else _REFUSE  # for the calls that nothing else would stop
    watch = _HOLD if can_hold else ALLOW  # for those that Landlock decides too, or that are only counted
    rules = _always() | _sockets(network, can_hold) | _each(f"{PATH_CALLS} fork vfork", watch)
    rules["clone"] = if_any_bit(0, NAMESPACE_FLAGS, _REFUSE, watch)
    # Landlock doesn't cover a file's mode, times or owner.
    rules |= _each("chmod fchmod fchmodat utimensat chown fchown lchown fchownat", ask)
    if truncation:
        rules["truncate"] = ask
        for name, flags in (("open", 1), ("openat", 2)):  # O_TRUNC works even on a file that isn't opened for writing
            not_for_writing = (os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE)
            rules[name] = _if_one_of(flags, not_for_writing, fail(errno.EACCES), watch, mask=os.O_TRUNC | os.O_ACCMODE)
    if not own_pids:
        # The process group is how every descendant is found and ended, so none may leave it.
        rules |= _each("setsid setpgid setpriority ioprio_set", _REFUSE)
        only_itself = _if_one_of(0, [0], ALLOW, _REFUSE)
        rules |= _each("prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr", only_itself)
    if signals:
        rules |= _each(SIGNAL_CALLS, ask) | {"pidfd_send_signal": fail(errno.ENOSYS)}
    return assemble(rules)


def _always() -> dict[str, Rule]:
    return {
        # Landlock doesn't cover a file's times or attributes.
        **_each("utime utimes futimesat inotify_add_watch fanotify_init", _REFUSE),
        **_each("setxattr lsetxattr fsetxattr getxattr lgetxattr", fail(errno.EOPNOTSUPP)),
        **_each("removexattr lremovexattr fremovexattr", fail(errno.EOPNOTSUPP)),
        "ioctl": _if_one_of(1, _HARMLESS_IOCTLS, ALLOW, fail(errno.ENOTTY)),
        # Other processes, and what they share.
        **_each("ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp", _REFUSE),
        **_each("migrate_pages move_pages add_key request_key keyctl syslog mq_open mq_unlink", _REFUSE),
        **_each("shmget shmat shmctl semget semop semctl semtimedop msgget msgsnd msgrcv msgctl", _REFUSE),
        "fcntl": _if_one_of(1, (_F_SETOWN, _F_SETOWN_EX), _REFUSE, ALLOW),
        # Ways round this filter, or into more of the kernel. After ENOSYS a program falls back on an older call.
        **_each("clone3 openat2 fchmodat2 io_uring_setup io_uring_enter io_uring_register", fail(errno.ENOSYS)),
        **_each("unshare setns bpf perf_event_open userfaultfd", _REFUSE),
        "seccomp": if_any_bit(1, _NEW_LISTENER, _REFUSE),
    }


def _sockets(network: bool, can_hold: bool) -> dict[str, Rule]:
    denied = fail(errno.EACCES)
    noted = _HOLD if can_hold else denied  # the runtime refuses it too, and can then say why
    tcp = _if_one_of(2, (0, socket.IPPROTO_TCP), ALLOW, denied)
    stream = _if_one_of(1, [socket.SOCK_STREAM], tcp, denied, mask=0xF)
    # A pair of datagram sockets could still send to any address.
    pair = _if_one_of(1, (socket.SOCK_STREAM, socket.SOCK_SEQPACKET), ALLOW, denied, mask=0xF)
    return {
        "socket": _if_one_of(0, (socket.AF_INET, socket.AF_INET6), stream if network else noted, denied),
        "socketpair": _if_one_of(0, [socket.AF_UNIX], pair, denied),
        "connect": _HOLD if network else denied,
        "bind": noted,
        "listen": denied,
        **_each("sendto sendmmsg", if_any_bit(3, _MSG_FASTOPEN, denied)),  # which connects by itself
        "sendmsg": if_any_bit(2, _MSG_FASTOPEN, denied),
    }


def _each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)
