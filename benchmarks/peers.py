"""Governed beside its peers, on the same work, interleaved in one run. `make bench` installs them and runs this.

Usage: python benchmarks/peers.py PEERS_PYTHON [--rounds N] [--only WORDS] [--chart FILE]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from chart import chart

HERE = Path(__file__).resolve().parent
GOVERNED = Path(sys.executable).with_name("governed")
ENTRIES = 100_000
QUIET = {
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": "127.0.0.1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPATH": str(HERE),
}


@dataclass(frozen=True)
class Row:
    """`ours` and `theirs` are functions that measure. The target is met if theirs / ours is at least `target`."""

    work: str
    ours: object
    peer: str
    theirs: object
    target: float | None


@dataclass(frozen=True)
class Sum:
    first: object
    second: object

    def __call__(self):
        return self.first() + self.second()


def run(command, folder):
    done = subprocess.run(command, cwd=folder, env=os.environ | QUIET, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def measured(python, contestant, work, folder=None, **options):
    with tempfile.TemporaryDirectory() as scratch:
        return float(run([python, "-m", "contestants", contestant, work, json.dumps(options)], folder or scratch))


def whole_command(command, prepare=None):
    """Seconds from the start of the process to its end, at best. `prepare` first fills its folder."""
    with tempfile.TemporaryDirectory() as folder:
        if prepare:
            prepare(folder=folder)
        times = []
        while len(times) < 7 and sum(times) < 3:
            began = time.perf_counter()
            run(command, folder)
            times.append(time.perf_counter() - began)
    return min(times)


def rows(python, server):
    def ours(work, **options):
        return partial(measured, sys.executable, "ours", work, **options)

    def peer(name, work, **options):
        return partial(measured, python, f"with_{name}", work, **options)

    def verify(entries):
        return partial(whole_command, [GOVERNED, "ledger", "verify", "ledger"], ours("append", entries=entries))

    one = {"calls": 200, "url": f"{server}/200/0"}
    many = {"calls": 10, "at_once": 200, "url": f"{server}/10/50"}
    call, langgraph = ours("call", calls=200, sync="os"), peer("langgraph", "call", calls=200)
    flushed, agno = ours("call", calls=200), peer("agno", "call", calls=200)
    over_http, at_once = ours("call", **one), ours("runs", **many)
    httpx = peer("httpx", "call", **one)
    append = peer("toolkit", "append", entries=ENTRIES)
    their_verify = partial(whole_command, [python, "-m", "contestants.with_toolkit"], append)
    our_import = partial(whole_command, [sys.executable, "-c", "from governed import Agent"])
    agno_import = partial(whole_command, [python, "-c", "from agno.agent import Agent"])
    decide = [(rules, ours("decide", rules=rules), peer("cedar", "decide", rules=rules)) for rules in (10, 1_000)]
    return [
        Row("A tool call", flushed, "agno", agno, None),
        Row("A tool call", flushed, "langgraph", langgraph, 4),
        Row("A tool call", flushed, "a bare flush + ours unflushed", Sum(ours("bare_flush"), call), 1 / 1.2),
        Row("A tool call, unflushed", call, "agno", agno, 3),
        Row("A tool call, unflushed", call, "langgraph", langgraph, 15),
        Row("Five conditions, a lookup, a limit", ours("call", calls=200, business=True), "ours plain", flushed, 1 / 3),
        Row("A call in a run of 2,000", ours("call", calls=2_000, sync="os"), "ours at 200", call, 1 / 1.3),
        Row("A call under 10,000 rules", ours("call", calls=200, sync="os", rules=10_000), "ours at 10", call, 1 / 1.3),
        Row("A call over HTTP", over_http, "pydantic-ai", peer("pydantic_ai", "call", **one), 10),
        Row("A call over HTTP", over_http, "openai-agents", peer("openai_agents", "call", **one), 10),
        Row("A call over HTTP", over_http, "bare httpx", httpx, 1),
        Row("A call over HTTP, unflushed", ours("call", **one, sync="os"), "bare httpx", httpx, 1),
        Row("200 runs at once", at_once, "ours with no cost", partial(float, 0.55), 1 / 2),
        Row("200 runs at once", at_once, "pydantic-ai", peer("pydantic_ai", "runs", **many), 4),
        Row("200 runs at once", at_once, "openai-agents", peer("openai_agents", "runs", **many), 4),
        *(Row(f"A decision, {n:,} rules", us, "cedarpy", them, 4 if n == 10 else 100) for n, us, them in decide),
        Row("A decision, five conditions", ours("conditions"), "cedarpy", peer("cedar", "conditions"), 1),
        Row("Appending an entry", ours("append", entries=ENTRIES), "toolkit", append, 6),
        Row(f"Verifying {ENTRIES:,} entries", verify(ENTRIES), "toolkit", their_verify, 5),
        Row("Importing", our_import, "agno", agno_import, 2),
        Row("Verifying 100 entries", verify(100), "importing agno", agno_import, 3),
    ]


def best_of(rounds, chosen):
    """Each round measures each distinct thing once, ours and theirs in turn."""
    times = {}
    for number in range(1, rounds + 1):
        print(f"Round {number} of {rounds}", file=sys.stderr)
        for key, measure in {repr(each): each for row in chosen for each in (row.ours, row.theirs)}.items():
            times.setdefault(key, []).append(measure())
    return [(row, min(times[repr(row.ours)]), min(times[repr(row.theirs)])) for row in chosen]


def shown(seconds):
    unit, scale = ("µs", 1e6) if seconds < 0.05 else ("ms", 1e3)
    return f"{seconds * scale:,.{int(seconds * scale < 20)}f} {unit}"


def print_table(results):
    print("| Work | Governed | Beside | Its time | Its time ÷ ours | Target |\n|---|--:|---|--:|--:|---|")
    for row, ours, theirs in results:
        target = f"{row.target:.3g}{'' if theirs / ours >= row.target else ', missed'}" if row.target else ""
        print(f"| {row.work} | {shown(ours)} | {row.peer} | {shown(theirs)} | {theirs / ours:.2f} | {target} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the rows whose work or peer holds these words")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, HERE / "model_server.py"], **pipes) as server:
        every = rows(options.python, f"http://127.0.0.1:{int(server.stdout.readline())}")
        results = best_of(options.rounds, [row for row in every if options.only in f"{row.work} {row.peer}"])
    print_table(results)
    alone, together = (measured(sys.executable, "ours", "flushes", calls=50, at_once=runs) for runs in (1, 200))
    print(f"\nFlushes a call: {alone:.2f} in one run, and {together:.3f} with 200 runs at once.")
    if options.chart:
        bars = [(f"{row.work}: {row.peer}", theirs / ours) for row, ours, theirs in results if "ours" not in row.peer]
        options.chart.write_text(chart(bars))


if __name__ == "__main__":
    main()
