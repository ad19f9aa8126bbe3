"""How any tool runs a program in its sandbox."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from governed import limits

if TYPE_CHECKING:
    from governed.sandbox.process import Sandbox

_KEPT_BYTES = limits.TOOL_RESULT_BYTES // 4  # of each stream, which leaves room for both and for JSON's escapes


@dataclass(slots=True)
class CapturedPipe:
    """The start of what a program wrote to one pipe."""

    most: int
    data: bytearray = field(default_factory=bytearray)
    size: int = 0

    @property
    def text(self) -> str:
        text = self.data.decode(errors="replace")
        return text if self.size <= self.most else f"{text}\n[cut here, after {self.most:,} of {self.size:,} bytes]"


@dataclass(frozen=True, slots=True)
class EndedProgram:
    status: int
    output: CapturedPipe
    errors: CapturedPipe
    stopped: str  # why, if it was
    advice: str  # what the sandbox refused it, and what to grant


class _Flood(Exception):
    pass


async def run_program(
    argv: Sequence[str], sandbox: Sandbox, *, input: bytes = b"", most: int = _KEPT_BYTES
) -> EndedProgram:
    from governed.sandbox.process import start

    output, errors, stopped = CapturedPipe(most), CapturedPipe(_KEPT_BYTES), ""
    async with start(argv, sandbox) as process:
        process.stdin.write(input)
        process.stdin.close()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(_drain(process.stdout, output))
                group.create_task(_drain(process.stderr, errors))
                await process.wait()
        except* _Flood:
            stopped = f"It was stopped: its output {limits.over('SANDBOX_OUTPUT_BYTES')}."
    return EndedProgram(await process.wait(), output, errors, stopped or process.stopped(), process.advice())


async def _drain(pipe: asyncio.StreamReader, stream: CapturedPipe) -> None:
    while chunk := await pipe.read(1 << 16):
        stream.data += chunk[: stream.most - len(stream.data)]
        stream.size += len(chunk)
        if stream.size > limits.SANDBOX_OUTPUT_BYTES:
            raise _Flood
