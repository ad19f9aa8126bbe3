"""What a witness adds to a call's time: one that answers, one that never does, and one that is gone.

Usage: python benchmarks/witnessed.py

The four ledgers take turns, each for long enough to sign checkpoints. The figure is the median over all calls.
"""

import asyncio
import logging
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from statistics import median, quantiles

from governed import Agent, Budget, Ledger, Runtime, tool
from governed.formats.notes import SigningKey

ROUNDS, SECONDS = 3, 2.5


@tool
async def nothing() -> str:
    return ""


@contextmanager
def answering():
    options = ["--key", "witness", "--enrol", "key.pub", "--port", "0"]
    command = [sys.executable, "-m", "governed_cli", "witness", "serve", "memory", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stderr if line.startswith("Witnessing")).split()[-1]
        finally:
            process.kill()


async def time_calls(name, witnesses):
    ledger, times = Ledger(name, key="key", sync="os", witnesses=witnesses), []
    async with Runtime(ledger=ledger) as runtime:
        end = time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            async with runtime.guard(Agent("caller", tools=[nothing], budget=Budget(max_tool_calls=100))) as guard:
                for _ in range(100):
                    start = time.perf_counter()
                    assert (await guard.call("nothing")).status == "ok"
                    times.append(time.perf_counter() - start)
    return times


def main():
    logging.disable(logging.WARNING)
    for name in ("key", "witness"):
        SigningKey.generate(name).save(name)
    with answering() as url, socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as gone:
        gone.bind(("127.0.0.1", 0))
        urls = {name: [f"http://127.0.0.1:{it.getsockname()[1]}"] for name, it in (("silent", silent), ("gone", gone))}
        cases = {"none": [], "answering": [url], **urls}
        times = {name: [] for name in cases}
        for _ in range(ROUNDS):
            for name, witnesses in cases.items():
                times[name] += asyncio.run(time_calls(name, witnesses))
    for name, each in times.items():
        ratio, slow = median(each) / median(times["none"]), quantiles(each, n=100)[-1]
        print(f"{name:10} median {median(each) * 1e6:.0f} µs ({ratio:.2f}×), 99th percentile {slow * 1e6:.0f} µs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
