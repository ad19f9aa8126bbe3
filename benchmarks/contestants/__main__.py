"""Times one kind of work for one contestant, and checks that the work was done."""

import asyncio
import json
import os
import sys
import time
import timeit
from importlib import import_module

from contestants import granted_folders, notes_read


def runs(contestant, calls, at_once=1, **options):
    """Seconds for the best batch of runs, after one run to warm up. Slow contestants get fewer batches."""

    async def measure():
        async with contestant.agent(calls, **options) as run:
            await run()
            times = []
            while len(times) < 15 and sum(times) < 1.5:
                notes_read.clear()
                began = time.perf_counter()
                answers = await asyncio.gather(*(run() for _ in range(at_once)))
                times.append(time.perf_counter() - began)
                assert (set(answers), len(notes_read)) == ({"done"}, calls * at_once)
        return min(times)

    return asyncio.run(measure())


def call(contestant, calls, **options):
    return runs(contestant, calls, **options) / calls


def flushes(contestant, calls, at_once=1):
    return asyncio.run(contestant.flushes(calls, at_once)) / calls / at_once


def bare_flush(_, calls=200):
    """Appending a call's entries to a file, and flushing that. The best of 15 batches, as for a call."""
    descriptor = os.open("file", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    timer = timeit.Timer(lambda: (os.write(descriptor, bytes(1_600)), os.fdatasync(descriptor)))
    return min(timer.repeat(15, calls)) / calls


def decide(contestant, rules):
    """The mean of three paths: one that the first rule grants, one that the last does, and one that none does."""
    folders = granted_folders(rules)
    paths = [f"{folder}sub/a.md" for folder in (folders[0], folders[-1], "/srv/data/other/docs/")]
    allows = contestant.decider(folders)
    assert [allows(path) for path in paths] == [True, True, False]
    timer = timeit.Timer(lambda: [allows(path) for path in paths])
    number = timer.autorange()[0]
    return min(timer.repeat(5, number)) / number / len(paths)


def conditions(contestant):
    """A refund under five conditions, which all hold. Its order has been looked up."""
    allows = contestant.judge({"customer": "c-9", "status": "delivered", "total": 500})
    call = {"order_id": "A", "amount": 120, "currency": "USD"}
    assert [allows(call), allows(call | {"amount": 501}), allows(call | {"currency": "GBP"})] == [True, False, False]
    timer = timeit.Timer(lambda: allows(call))
    number = timer.autorange()[0]
    return min(timer.repeat(5, number)) / number


def append(contestant, entries):
    """Leaves its ledger in the current folder, to be verified."""
    add = contestant.appender()
    began = time.perf_counter()
    for number in range(entries):
        add(number)
    return (time.perf_counter() - began) / entries


name, work, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]) if sys.argv[3:] else {}
print(globals()[work](import_module(f"contestants.{name}"), **options))
