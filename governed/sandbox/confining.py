"""The runtime's side of one sandbox: work out its rules, hand them to a keeper, and clear up afterwards."""

from __future__ import annotations

import asyncio
import marshal
import os
import shutil
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from governed import limits
from governed.formats.text import quoted
from governed.sandbox import filters, kernel
from governed.sandbox.file_calls import Files
from governed.sandbox.machine import Launcher, NotStarted, refusal
from governed.sandbox.program import LINE_BYTES, Process, Sandbox
from governed.sandbox.supervising import HeldCalls
from governed.sandbox.survey import Survey, existing

if TYPE_CHECKING:
    from governed.sandbox.proxy import Proxy


@asynccontextmanager
async def confined(launcher: Launcher, path: str, argv: Sequence[str], sandbox: Sandbox) -> AsyncIterator[Process]:
    async with AsyncExitStack() as stack:
        # 1. Work out the rules.
        stack.callback(launcher.prepare)
        keeper = _Keeper(stack.enter_context(launcher.keeper()))
        scratch = os.path.realpath(tempfile.mkdtemp(prefix="governed-"))
        stack.callback(_remove, scratch)
        stack.push_async_callback(keeper.end)
        survey, system = await asyncio.to_thread(_survey, sandbox)
        proxy, variables = _network(sandbox)
        program = filters.program(
            paths=not survey.is_complete,
            network=proxy is not None,
            own_pids=launcher.namespaces,
            signals=not launcher.namespaces and launcher.abi < kernel.SIGNALS_ABI,
        )
        environment = {**sandbox.environment(), **variables, "TMPDIR": scratch}
        if sandbox.terms.memory_mib is None:
            raise NotStarted("The manifest gives this sandbox no memory.")
        memory = sandbox.terms.memory_mib * limits.MIB
        request = (path, [*map(os.fsencode, argv)], environment, sandbox.workspace.root, memory, program)

        # 2. Send them, with the far end of each pipe.
        with ExitStack() as sent:
            ruleset = kernel.ruleset(launcher.abi, _rules(survey, system, scratch))
            sent.callback(os.close, ruleset)
            pipes = [_pipe(stack, sent, to_child=number == 0) for number in range(3)]
            keeper.send(marshal.dumps(request), [ruleset, *(theirs for _, theirs in pipes)])
        stdin = await _writer(stack, pipes[0][0])
        stdout, stderr = [await _reader(stack, ours) for ours, _ in pipes[1:]]

        # 3. The keeper confines itself, and only then starts the program.
        word, detail, listeners = await keeper.receive()
        if word != "confined":
            raise refusal(f"confining a process failed ({detail})", "`governed doctor` says more.")
        held_calls = HeldCalls(listeners[0], Files(survey, system, scratch), proxy)
        stack.push_async_callback(held_calls.close)
        word, detail, _ = await keeper.receive()
        if word == "failed":
            raise NotStarted(f"{quoted(argv[0])} couldn't be started: {detail}.")
        try:
            yield Process(stdin, stdout, stderr, keeper.wait)
        finally:
            await keeper.end()
        if held_calls.failure:
            raise held_calls.failure


class _Keeper:
    """The line to one keeper. `launcher` has the other side."""

    def __init__(self, line: socket.socket) -> None:
        self._line = line
        self._status: asyncio.Task[int] | None = None

    def send(self, request: bytes, descriptors: Sequence[int]) -> None:
        with open(kernel.memory_file(), "wb") as file:  # a command line may be longer than a message
            file.write(request)
            file.flush()
            socket.send_fds(self._line, [b"r"], [file.fileno(), *descriptors])

    async def receive(self) -> tuple[str, Any, list[int]]:
        loop = asyncio.get_running_loop()
        while True:
            try:
                data, descriptors, _, _ = socket.recv_fds(self._line, 4096, 1)
            except ConnectionResetError:
                data, descriptors = b"", []
            except BlockingIOError:
                readable = asyncio.Event()
                loop.add_reader(self._line, readable.set)
                try:
                    await readable.wait()
                finally:
                    loop.remove_reader(self._line)
                continue
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            word, detail = marshal.loads(data) if data else ("gone", "its keeper was killed")
            return word, detail, descriptors

    async def wait(self) -> int:
        self._status = self._status or asyncio.create_task(self._read_status())
        return await asyncio.shield(self._status)

    async def end(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        await self.wait()

    async def _read_status(self) -> int:
        """If any process is left, the line closes once the launcher has killed it."""
        status = -int(signal.SIGKILL)
        while (message := await self.receive())[0] != "gone":
            word, detail, descriptors = message
            if word == "all ended":
                return int(detail)
            status = detail if word == "ended" else status
            for descriptor in descriptors:
                os.close(descriptor)
        return status


def _survey(sandbox: Sandbox) -> tuple[Survey, list[str]]:
    survey = Survey(sandbox.layers, sandbox.workspace, may_write=sandbox.may_write)
    return survey, survey.system([*existing(tuple(sandbox.terms.system)), *map(os.path.realpath, sandbox.code)])


def _rules(survey: Survey, system: Sequence[str], scratch: str) -> list[tuple[str, int]]:
    return [
        *((path, kernel.READ) for path in (*system, *survey.readable, scratch)),
        *((path, kernel.WRITE) for path in (*survey.writable, scratch, os.devnull)),
    ]


def _network(sandbox: Sandbox) -> tuple[Proxy | None, dict[str, str]]:
    grants = [layer.url_grants.patterns for layer in sandbox.layers if layer.url_grants]
    if sandbox.admit is None or not grants or not all(grants):
        return None, {}
    if sandbox.proxy:
        advice = "Narrow the tool with `network: {allow: []}`, or drop the agent's `proxy`."
        raise NotStarted("A sandbox is granted network, and can't connect through the agent's proxy.", advice)

    from governed.sandbox.proxy import VARIABLES, Proxy

    return Proxy(sandbox.layers, sandbox.admit), VARIABLES


def _pipe(ours: AsyncExitStack, theirs: ExitStack, *, to_child: bool) -> tuple[Any, int]:
    reading, writing = os.pipe()
    near, far = (writing, reading) if to_child else (reading, writing)
    theirs.callback(os.close, far)
    return ours.enter_context(open(near, "wb" if to_child else "rb", buffering=0)), far


async def _reader(stack: AsyncExitStack, pipe: Any) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(LINE_BYTES)
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    stack.callback(transport.close)
    return reader


async def _writer(stack: AsyncExitStack, pipe: Any) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, pipe)
    stack.callback(_abort, transport)
    return asyncio.StreamWriter(transport, protocol, None, loop)


def _abort(transport: asyncio.WriteTransport) -> None:
    if not transport.is_closing() or transport.get_write_buffer_size():
        transport.abort()


def _remove(scratch: str) -> None:
    try:
        os.rmdir(scratch)
    except OSError:
        shutil.rmtree(scratch, ignore_errors=True)
