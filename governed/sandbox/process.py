"""`start`: one program under policy layers, with pipes. Commands, sandboxed functions and MCP servers all use it."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from governed.formats.text import quoted
from governed.policy.paths import Workspace
from governed.sandbox.machine import NotStarted, launcher
from governed.sandbox.program import LINE_BYTES as LINE_BYTES
from governed.sandbox.program import Process as Process
from governed.sandbox.program import Sandbox as Sandbox
from governed.sandbox.settings import PROGRAM_FOLDERS, installation_of, search_path

_NEEDED_ON_WINDOWS = ("SYSTEMROOT",) if os.name == "nt" else ()  # without which no program starts there


def start(argv: Sequence[str], sandbox: Sandbox) -> AbstractAsyncContextManager[Process]:
    """Leaving the block kills the program and all that it started. Raises `NotStarted`.

    A bare name is looked up in the system folders. Any other program must lie in them, or in `sandbox.code`.
    """
    if not argv or any("\0" in word for word in argv):
        raise NotStarted("A command needs a program, and no argument may hold a NUL.")
    if sandbox.terms.unsafe_unconfined:
        return _unconfined(argv, sandbox)
    ready = launcher()  # which refuses on any system that couldn't import the rest

    from governed.sandbox.confining import confined

    return confined(ready, _program(argv[0], search_path(sandbox.terms), sandbox.workspace), argv, sandbox)


def _program(name: str, folders: Sequence[str], workspace: Workspace) -> str:
    if os.path.dirname(name):
        return os.path.join(workspace.root, name)
    inside = os.path.join(workspace.root, "")
    for folder in folders:
        is_system = folder in PROGRAM_FOLDERS or not os.path.join(os.path.realpath(folder), "").startswith(inside)
        if is_system and (path := shutil.which(name, path=folder)) and os.path.isabs(path):
            return path
    elsewhere = shutil.which(name)
    advice = (
        f"To use it, add {quoted(installation_of(os.path.realpath(elsewhere)))} to sandbox.system." if elsewhere else ""
    )
    raise NotStarted(f"No program named {quoted(name)} is in the system folders.", advice)


@asynccontextmanager
async def _unconfined(argv: Sequence[str], sandbox: Sandbox) -> AsyncIterator[Process]:
    """The opt-out. Only the environment is held, and the process group is killed at the end."""
    folders = [*search_path(sandbox.terms), *filter(os.path.isabs, os.get_exec_path())]
    pipe = asyncio.subprocess.PIPE
    try:
        child = await asyncio.create_subprocess_exec(
            _program(argv[0], folders, sandbox.workspace),
            *argv[1:],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=sandbox.workspace.root,
            env={name: os.environ[name] for name in _NEEDED_ON_WINDOWS if name in os.environ} | sandbox.environment(),
            start_new_session=True,
            limit=LINE_BYTES,
        )
    except OSError as error:
        raise NotStarted(f"{quoted(argv[0])} couldn't be started: {error.strerror}.") from None

    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            child.kill() if sys.platform == "win32" else os.killpg(child.pid, signal.SIGKILL)

    async def wait() -> int:
        while child.returncode is None:  # `child.wait` would also wait for whoever else holds the pipes
            await asyncio.sleep(0.005)
        kill()
        return child.returncode

    assert child.stdin and child.stdout and child.stderr
    try:
        yield Process(child.stdin, child.stdout, child.stderr, wait)
    finally:
        kill()
        child.stdin.close()
        await wait()
