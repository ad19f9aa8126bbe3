"""The runtime's side of one sandbox: work out its rules, hand them to a keeper, and clear up afterwards."""

from __future__ import annotations

import asyncio
import marshal
import os
import resource
import signal
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from governed import limits
from governed.formats.text import quoted
from governed.policy.decide import ALLOW, Decision
from governed.policy.facts import UrlFact
from governed.sandbox import filters, kernel
from governed.sandbox.census import Census
from governed.sandbox.file_calls import Files
from governed.sandbox.machine import Launcher, NotStarted, refusal
from governed.sandbox.program import LINE_BYTES, Process, Sandbox
from governed.sandbox.refusals import Refusals
from governed.sandbox.scratch import Scratch
from governed.sandbox.settings import installation_of
from governed.sandbox.shared_memory import SharedMemory
from governed.sandbox.supervising import HeldCalls
from governed.sandbox.survey import Survey, existing

if TYPE_CHECKING:
    from governed.sandbox.proxy import Proxy

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.05, 0.5


@asynccontextmanager
async def confined(launcher: Launcher, path: str, argv: Sequence[str], sandbox: Sandbox) -> AsyncIterator[Process]:
    async with AsyncExitStack() as stack:
        # 1. Work out the rules.
        stack.callback(launcher.prepare)
        keeper = _Keeper(stack.enter_context(launcher.keeper()))
        scratch = Scratch(sandbox.home_files)
        stack.callback(scratch.remove)
        stack.push_async_callback(keeper.end)
        survey, system = await asyncio.to_thread(_survey, sandbox)
        refusals = Refusals(sandbox.workspace)
        proxy, variables = _network(sandbox, refusals)
        if not launcher.holds_calls:
            _require_landlock_to_suffice(sandbox, survey, proxy)
        program = filters.program(
            can_hold=launcher.holds_calls,
            network=proxy is not None,
            own_pids=launcher.namespaces,
            signals=not launcher.namespaces and launcher.abi < kernel.SIGNALS_ABI,
            truncation=launcher.abi < kernel.TRUNCATE_ABI,
        )
        environment = _environment(sandbox, scratch) | variables
        request = (path, [*map(os.fsencode, argv)], environment, sandbox.workspace.root, _bounds(sandbox), program)

        # 2. Send them, with the far end of each pipe.
        with ExitStack() as sent:
            ruleset = kernel.ruleset(launcher.abi, _rules(survey, system, scratch.root))
            sent.callback(os.close, ruleset)
            pipes = [_pipe(stack, sent, to_child=number == 0) for number in range(3)]
            keeper.send(marshal.dumps(request), [ruleset, *(theirs for _, theirs in pipes)])
        stdin = await _writer(stack, pipes[0][0])
        stdout, stderr = [await _reader(stack, ours) for ours, _ in pipes[1:]]

        # 3. The keeper confines itself, and only then starts the program.
        word, detail, listeners = await keeper.receive()
        if word != "confined":
            raise refusal(f"confining a process failed ({detail})", "`governed doctor` says more.")
        census = Census(sandbox.terms.processes or limits.SANDBOX_PROCESSES)
        files, shared_memory = Files(survey, system, scratch.root, refusals), SharedMemory(scratch.shared_memory)
        held_calls = [HeldCalls(each, files, shared_memory, census, proxy, refusals) for each in listeners]
        for each in held_calls:
            stack.push_async_callback(each.close)
        word, detail, _ = await keeper.receive()
        if word == "failed":
            raise NotStarted(f"{quoted(argv[0])} couldn't be started: {detail}.", _if_not_started(path, survey, system))

        # 4. Watch it until the caller leaves.
        watch = _ScratchWatch(scratch, census, sandbox.terms.scratch_mib or limits.SANDBOX_SCRATCH_MIB, keeper)
        stack.callback(watch.stop)
        try:
            yield Process(stdin, stdout, stderr, keeper.wait, refusals.advice, lambda: watch.reason)
        finally:
            await keeper.end()
        for each in held_calls:
            if each.failure:
                raise each.failure


class _ScratchWatch:
    """Ends the sandbox once its scratch folder is over the limit. Measuring takes at most a tenth of the time."""

    def __init__(self, scratch: Scratch, census: Census, most_mib: int, keeper: _Keeper) -> None:
        self.reason = ""
        self._task = asyncio.create_task(self._watch(scratch, census, most_mib, keeper))

    def stop(self) -> None:
        self._task.cancel()

    async def _watch(self, scratch: Scratch, census: Census, most_mib: int, keeper: _Keeper) -> None:
        wait = _FIRST_WAIT_SECONDS
        try:
            while True:
                await asyncio.sleep(wait)
                began = time.monotonic()
                if await asyncio.to_thread(lambda: scratch.size(census.processes())) > most_mib * limits.MIB:
                    self.reason = f"It was stopped: its scratch space is over sandbox.scratch_mib ({most_mib:,})."
                    break
                wait = max(min(2 * wait, _LONGEST_WAIT_SECONDS), 10 * (time.monotonic() - began))
        except (OSError, RecursionError):
            self.reason = "It was stopped: its scratch space couldn't be measured."
        await keeper.end()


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


def _environment(sandbox: Sandbox, scratch: Scratch) -> dict[str, str]:
    defaults = {name: value.replace("$HOME", scratch.home) for name, value in sandbox.defaults.items()}
    return {"HOME": scratch.home, **defaults, **sandbox.environment(), "TMPDIR": scratch.temporary}


def _bounds(sandbox: Sandbox) -> list[tuple[int, int]]:
    terms = sandbox.terms
    if terms.memory_mib is None:
        raise NotStarted("The manifest gives this sandbox no memory.")
    of_a_file = [(resource.RLIMIT_FSIZE, terms.scratch_mib * limits.MIB)] if terms.scratch_mib else []
    return [(resource.RLIMIT_DATA, terms.memory_mib * limits.MIB), *of_a_file]


def _require_landlock_to_suffice(sandbox: Sandbox, survey: Survey, proxy: Proxy | None) -> None:
    if proxy:
        rule, remedy = "network.allow", "Grant the tool no network."
    elif "write" in survey.needs_runtime:
        rule, remedy = "filesystem.write", "Grant whole folders that exist, with no deny that could match in them."
    elif "read" in survey.needs_runtime:
        rule, remedy = "filesystem.read", "Grant whole folders that exist."
    elif sandbox.terms.processes:
        rule, remedy = "sandbox.processes", "Remove that setting."
    else:
        return
    raise refusal(f"another program supervises system calls here, as on WSL2, so {rule} can't be held", remedy)


def _if_not_started(path: str, survey: Survey, system: Sequence[str]) -> str:
    for resolved in map(os.path.realpath, (path, *_interpreter_of(path))):
        is_granted = any(map(PurePath(resolved).is_relative_to, system)) or survey.allows("read", resolved, resolved)
        if os.path.exists(resolved) and not is_granted:
            return f"To allow it, add {quoted(installation_of(resolved))} to sandbox.system."
    return ""


def _interpreter_of(script: str) -> list[str]:
    """The program that its `#!` line names, if it has one."""
    with (
        suppress(OSError),
        open(script, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as stream,
    ):
        if (line := stream.readline(256)).startswith(b"#!"):
            return [os.fsdecode(word) for word in line[2:].replace(b"\0", b" ").split()[:1]]
    return []


def _network(sandbox: Sandbox, refusals: Refusals) -> tuple[Proxy | None, dict[str, str]]:
    grants = [layer.url_grants.patterns for layer in sandbox.layers if layer.url_grants]
    if sandbox.admit is None or not grants or not all(grants):
        return None, {}
    if sandbox.proxy:
        advice = "Narrow the tool with `network: {allow: []}`, or drop the agent's `proxy`."
        raise NotStarted("A sandbox is granted network, and can't connect through the agent's proxy.", advice)

    from governed.sandbox.proxy import VARIABLES, Proxy

    decide = sandbox.admit

    async def admit(url: UrlFact) -> Decision:
        if (decision := await decide(url)).verdict is not ALLOW:
            refusals.other(f"{decision.reason} {decision.advice}".strip())
        return decision

    return Proxy(sandbox.layers, admit), VARIABLES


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
