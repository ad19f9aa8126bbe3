"""Processes that race for a limit, or for one order's lock, while some are killed. `python -m` starts one racer."""

import asyncio
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from governed import Agent, Ledger, Runtime, tool
from tests.kit import ROOT

MOST = 100
POLICIES = {
    "limit": {"limits": {"hundred": {"tools": ["act"], "max_calls": MOST}}},
    "lock": {"tools": {"act": {"lock": {"order": "args.order_id"}}}},
}


@tool
async def act(order_id: str) -> str:
    for step in ("in", "out"):
        with open("steps", "a") as stream:
            stream.write(f"{step} {os.getpid()}\n")
        await asyncio.sleep(0.02)
    return "done"


def steps():
    return [line.split() for line in Path("steps").read_text().splitlines()] if Path("steps").exists() else []


async def racer(kind, state):
    ledger = Ledger(f"ledgers/{os.getpid()}", sync="os")
    agent = Agent("racer", tools=[act], policy=POLICIES[kind])
    async with Runtime(ledger=ledger, state=state) as runtime:
        Path(f"ready-{os.getpid()}").touch()
        while len([*Path().glob("ready-*")]) < 4:
            await asyncio.sleep(0.01)
        while kind == "limit" or len(steps()) < 2 * MOST:
            async with runtime.guard(agent) as guard:
                outcome = await guard.call("act", {"order_id": "A"})
            if outcome.rule == "limits.hundred":
                return
            assert outcome.ok, outcome.reason


def race(kind, state, kills=3, seed=0):
    """Four racers, of which a random one is killed and replaced `kills` times. Returns the ids of those killed."""
    chance, killed = random.Random(seed), set()

    def start():
        return subprocess.Popen(
            [sys.executable, "-m", __name__, kind, state], env=os.environ | {"PYTHONPATH": str(ROOT)}
        )

    racers = [start() for _ in range(4)]
    try:
        for moment in sorted(chance.sample(range(5, MOST), kills)):
            while len(steps()) < moment and any(each.poll() is None for each in racers):
                time.sleep(0.005)
            holders = [each for each in racers if str(each.pid) == steps()[-1][1]]
            victim = chance.choice(racers if killed or not holders else holders)  # the first is caught in the act
            victim.kill()
            victim.wait()
            killed.add(str(victim.pid))
            racers[racers.index(victim)] = start()
        assert [each.wait() for each in racers] == [0] * 4
    finally:
        for each in racers:
            each.kill()
    return killed


if __name__ == "__main__":
    asyncio.run(racer(*sys.argv[1:]))
