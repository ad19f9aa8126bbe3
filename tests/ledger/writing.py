"""Processes that share a ledger, and call a tool which leaves a trace. The argument names what to do with them."""

import asyncio
import os
import random
import signal
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice

from governed import Agent, Context, Ledger, Runtime, tool


@tool
async def trace(ctx: Context) -> None:
    with open("traces", "a") as stream:
        stream.write(ctx.call_id + "\n")


async def write(runs=None, sync="always"):
    agent = Agent("writer", tools=[trace])
    ledger = Ledger(".governed/ledger", sync=sync, key="signing.key", segment_bytes=20_000)
    async with Runtime(ledger=ledger) as runtime:
        for _ in islice(count(), runs):
            async with runtime.guard(agent) as guard:
                await asyncio.gather(*(guard.call("trace") for _ in range(5)))


def start(*arguments):
    if not (process := os.fork()):
        try:
            asyncio.run(write(*arguments))
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    return process


def append_side_by_side():
    with ProcessPoolExecutor(4) as pool:
        list(pool.map(write_some, [20] * 4))


def write_some(runs):
    asyncio.run(write(runs))


def kill_at_random_moments():
    """Four write at a time. Each that is killed has a successor, and one more ends in peace."""
    asyncio.run(write(1))  # loads what the writers need, so that they start at once
    chance, ends = random.Random(2), []
    writers = [start(None, sync) for sync in ("always", "os") * 2]
    for turn in range(44):
        time.sleep(chance.uniform(0, 0.08))
        os.kill(killed := writers.pop(chance.randrange(len(writers))), signal.SIGKILL)
        ends.append(os.waitpid(killed, 0)[1])
        if turn < 40:
            writers.append(start(None, chance.choice(["always", "os"])))
    assert set(ends) == {signal.SIGKILL}, "a writer failed by itself"
    asyncio.run(write(1))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
