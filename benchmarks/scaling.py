"""A call's slow tail, and whether time and memory grow faster than the work: `python benchmarks/scaling.py`.

Everything is at its default, and each figure comes from a process of its own. Linux only, as it reads /proc.
"""

import asyncio
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from governed import Agent, Budget, Principal, Runtime, ScriptedModel, ToolCall, tool


def memory():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def calling(function, times=1, **options):
    model = ScriptedModel([*[ToolCall(function.__name__)] * times, "Done."])
    return Agent("a", model=model, tools=[tool(function)], budget=Budget(max_steps=None), **options)


async def noop() -> None:
    pass


async def calls(runtime, size):
    moments = []

    async def note() -> None:
        moments.append(time.perf_counter())

    await runtime.run(calling(note, size), "Go")
    gaps = [(later - earlier) * 1e6 for earlier, later in pairwise(moments)]
    return f"median {statistics.median(gaps):,.0f} µs, 99th percentile {statistics.quantiles(gaps, n=100)[98]:,.0f} µs"


async def paused(runtime, size):
    agent = calling(noop, policy={"tools": {"noop": {"approval": "required"}}})
    await runtime.run(agent, "Go")
    before = memory()
    for number in range(size):
        assert (await runtime.run(agent, "Go", principal=Principal(f"u-{number}"))).status == "paused"
    return f"{(memory() - before) / 1e6:.1f} MB more memory"


async def running(runtime, size):
    barrier = asyncio.Barrier(size + 1)

    async def wait() -> None:
        await barrier.wait()

    agent, before = calling(wait), memory()
    handles = [runtime.spawn(agent, "Go") for _ in range(size)]
    while barrier.n_waiting < size:
        await asyncio.sleep(0.005)
    grown = memory() - before
    await barrier.wait()
    assert {(await handle).status for handle in handles} == {"completed"}
    return f"{grown / 1e6:.1f} MB more memory"


async def measure(work, size):
    async with Runtime() as runtime:
        await runtime.run(calling(noop, 20), "Go")
        began = time.perf_counter()
        found = await globals()[work](runtime, size)
        print(f"| {size:,} {work} | {(time.perf_counter() - began) / size * 1e6:,.0f} µs | {found} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run(measure(sys.argv[1], int(sys.argv[2])))
        sys.exit()
    print("| Work | Time for each | |\n|---|--:|---|", flush=True)
    for work, size in (("calls", 1_000), ("paused", 1_000), ("running", 100)):
        for each in (size, 10 * size):
            with tempfile.TemporaryDirectory() as folder:
                subprocess.run([sys.executable, Path(__file__).resolve(), work, str(each)], cwd=folder, check=True)
