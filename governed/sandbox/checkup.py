"""What this machine can enforce, found by trying it on files and a server of our own."""

from __future__ import annotations

import asyncio
import os
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from governed.policy.decide import DENY, Decision
from governed.policy.facts import UrlFact
from governed.policy.gather import workspace_at
from governed.policy.layer import Layer
from governed.policy.policy_spec import FilesystemSpec, NetworkSpec, PolicySpec
from governed.sandbox.machine import NotStarted, launcher
from governed.sandbox.process import Sandbox, start
from governed.sandbox.settings import terms_of

_POLICY = PolicySpec(
    filesystem=FilesystemSpec(read=["*.txt"], write=[]), network=NetworkSpec(allow=["checkup.invalid"])
)
_CONNECT = "import socket, sys; socket.socket().connect(('127.0.0.1', int(sys.argv[1])))"
_MEMORY_ADVICE = "The runtime must be able to read its own children's memory: mount /proc, with ptrace_scope 0 or 1."
_NAMESPACE_ADVICE = (
    "The sandbox holds without them. To add them, allow user namespaces: user.max_user_namespaces above 0, an AppArmor"
    " profile with `userns` for Python on Ubuntu, or a container whose seccomp profile allows them."
)


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    holds: bool
    detail: str
    advice: str = ""
    needed: bool = True


async def checkup() -> list[Check]:
    try:
        found = launcher()
        with tempfile.TemporaryDirectory() as folder:
            sandbox = Sandbox((Layer("checkup", _POLICY),), workspace_at(folder), terms_of({}))
            if not found.holds_calls:
                return [await _landlock_alone(sandbox)]
            files, network = await _holds_files(sandbox), await _holds_network(sandbox)
    except NotStarted as error:
        return [Check("sandbox", False, error.message, error.advice)]
    namespaces = "PID, network and IPC" if found.namespaces else "none can be made here"
    return [
        Check("sandbox", True, f"Landlock ABI {found.abi}, with seccomp"),
        Check("files", files, "a granted file is read, and another is refused", _MEMORY_ADVICE),
        Check("network", network, "a connection is held, decided and refused", _MEMORY_ADVICE),
        Check("namespaces", found.namespaces, namespaces, _NAMESPACE_ADVICE, needed=False),
    ]


async def _landlock_alone(sandbox: Sandbox) -> Check:
    whole_folder = PolicySpec(filesystem=FilesystemSpec(read=["**"], write=[], deny=["other"]))
    holds = await _holds_files(replace(sandbox, layers=(Layer("checkup", whole_folder),)))
    detail = "Landlock alone, as on WSL2: only whole folders can be granted, with no network and no limit on processes"
    return Check("sandbox", holds, detail, "Use a virtual machine or a Linux host.")


async def _holds_files(sandbox: Sandbox) -> bool:
    for name in ("granted.txt", "other"):
        Path(sandbox.workspace.root, name).write_text(name)
    async with start(["cat", "granted.txt", "other"], sandbox) as process:
        return await process.stdout.read() == b"granted.txt"


async def _holds_network(sandbox: Sandbox) -> bool:
    asked: list[UrlFact] = []

    async def admit(url: UrlFact) -> Decision:
        asked.append(url)
        return Decision(DENY, "network.allow", "")

    python = os.path.realpath(sys.executable)
    sandbox = replace(sandbox, admit=admit, code=[python, os.path.join(sys.base_prefix, "lib")])
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with start([python, "-I", "-S", "-c", _CONNECT, str(port)], sandbox) as process:
            return await process.wait() != 0 and [url.address.port for url in asked] == [port]
