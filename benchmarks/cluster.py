"""What shared state and Temporal cost, beside the embedded runtime in the same run.

make .venv/has-dev && .venv/bin/python -m benchmarks.cluster

It starts both servers as the tests do, so it needs micromamba. The model and the tool do no work. A step is one model
reply and its one tool call, which with `--batch 1` is two activities. CPU time is read from /proc.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from governed import Agent, Budget, Runtime, ScriptedModel, ToolCall, tool
from governed.integrations.cluster import Cluster
from tests.real.cluster_servers import Postgres, Temporal, running

ROOT = Path(__file__).resolve().parent.parent
STEPS, LONG_STEPS, RUNS, ROUNDS = 5, 205, 60, 3


@tool
async def add(number: int) -> int:
    return number + 1


def counter(steps):
    script = ScriptedModel([*(ToolCall("add", {"number": number}) for number in range(steps)), "Done."])
    return Agent(f"counter{steps}", model=script, tools=[add], budget=Budget(max_steps=steps + 1))


short, long = counter(STEPS), counter(LONG_STEPS)


def cpu_seconds(server):
    """Of a process and its children."""
    ticks = 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = file.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if server in (int(file.parent.name), int(fields[1])):
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


async def seconds_for(runner, agent, runs):
    start = time.perf_counter()
    results = await asyncio.gather(*(runner.run(agent, "Go") for _ in range(runs)))
    assert {result.output for result in results} == {"Done."}, results[0]
    return time.perf_counter() - start


async def measure(runner, parts):
    """Milliseconds a step, alone; runs a second, all at once; and each part's CPU milliseconds a step meanwhile."""
    await seconds_for(runner, short, 10)
    brief, lengthy = [min([await seconds_for(runner, agent, 1) for _ in range(ROUNDS)]) for agent in (short, long)]
    before = [part() for part in parts]
    took = await seconds_for(runner, short, RUNS)
    spent = [(part() - was) * 1e3 / (RUNS * STEPS) for part, was in zip(parts, before, strict=True)]
    return (lengthy - brief) * 1e3 / (LONG_STEPS - STEPS), RUNS / took, spent


@contextmanager
def workers(count, batch, temporal, url):
    command = [sys.executable, "-m", "governed_cli", "worker", "benchmarks.cluster:short", "benchmarks.cluster:long"]
    command += ["--temporal", temporal.address, "--concurrency", "25", *(["--batch", str(batch)] if batch else [])]
    options = {"env": os.environ | {"GOVERNED_STATE": url, "PYTHONPATH": str(ROOT)}}
    started = [
        subprocess.Popen([*command, "--ledger", tempfile.mkdtemp(dir=".")], stderr=subprocess.PIPE, **options)
        for _ in range(count)
    ]
    try:
        for process in started:
            assert b"is serving" in process.stderr.readline()
        yield lambda: sum(cpu_seconds(process.pid) for process in started)
    finally:
        for process in started:
            process.terminate()
            process.communicate()


async def compare(postgres, temporal):
    servers = [lambda server=server: cpu_seconds(server.process.pid) for server in (postgres, temporal)]
    rows = {}
    for name, state in (("embedded", None), ("PostgreSQL", postgres.new_database())):
        async with Runtime(state=state) as runtime:
            rows[name] = await measure(runtime, [time.process_time, *servers])
    for count, batch in ((1, None), (2, None), (1, 1)):
        url = postgres.new_database()
        with workers(count, batch, temporal, url) as their_cpu:
            async with Cluster(temporal.address, state=url) as cluster:
                rows[f"{count} worker(s){f', batch {batch}' if batch else ''}"] = await measure(
                    cluster, [their_cpu, *servers]
                )
    print(f"{'':24}{'ms/step':>9}{'Over':>8}{'Ratio':>7}{'Runs/s':>8}   CPU ms/step: ours, PostgreSQL, Temporal")
    base = rows["embedded"][0]
    for name, (step, rate, spent) in rows.items():
        cpu = "".join(f"{each:7.2f}" for each in spent)
        print(f"{name:24}{step:9.2f}{step - base:8.2f}{step / base:7.0f}{rate:8.1f}   {cpu}")


def main():
    with (
        running(Postgres, flushes=True) as postgres,
        running(Temporal) as temporal,
        tempfile.TemporaryDirectory() as folder,
    ):
        os.chdir(folder)
        asyncio.run(compare(postgres, temporal))


if __name__ == "__main__":
    main()
