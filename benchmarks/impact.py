"""Times `manifest diff --ledger` on a large ledger, in which the change bears on every call.

python benchmarks/impact.py [ENTRIES]
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from governed import Agent, Ledger, Runtime, tool
from governed.ledger.ledger import recorder_of
from governed.ledger.records import record_of


@tool
async def refund(customer: str, amount: int) -> str:
    return "done"


def agent(most):
    rule = {"arguments": {"amount": {"max": most}}, "record": ["customer"]}
    return Agent("support", tools=[refund], policy={"tools": {"refund": rule}})


async def one_run():
    async with Runtime(ledger=Ledger("ledger", sync="os")) as runtime, runtime.guard(agent(100)) as guard:
        for amount in range(10, 101, 10):
            await guard.call("refund", {"customer": "c-9", "amount": amount})


def fill(entries):
    """With copies of a real run."""
    asyncio.run(one_run())
    ledger = Ledger("ledger", sync="os")
    records, recorder = [record_of(each) for each in ledger.entries() if "run" in each], recorder_of(ledger)
    for number in range(entries // len(records)):
        for record in records:
            recorder.write(replace(record, run=f"{number:016x}"))
    recorder.close()


def main(entries=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        fill(entries)
        for name, most in (("old.json", 100), ("new.json", 50)):
            Path(name).write_text(agent(most).manifest().to_json())
        command = [
            sys.executable,
            "-m",
            "governed_cli",
            "manifest",
            "diff",
            "old.json",
            "new.json",
            "--ledger",
            "ledger",
        ]
        began = time.monotonic()
        _, _, usage = os.wait4(subprocess.Popen(command).pid, 0)
        seconds, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
        print(
            f"{entries:,} entries: {seconds:.1f} s ({cpu:.1f} s of CPU), and at most {usage.ru_maxrss / 1024:.0f} MB."
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
