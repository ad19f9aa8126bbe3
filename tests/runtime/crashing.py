"""A run in a process of its own, which kills itself at the Nth write to the ledger or the journal, or in a tool."""

import asyncio
import os
import signal
import sys
from itertools import count

from governed import Agent, Runtime, ScriptedModel, ToolCall, tool

boundaries = count(1)
fatal = 0


def boundary():
    if next(boundaries) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)


@tool
async def pay(name: str) -> str:
    boundary()
    with open("paid", "a") as stream:
        stream.write(name)
    await asyncio.sleep(float(os.environ.get("PAY_SECONDS", 0)))
    boundary()
    return "paid"


def build(policy=None):
    child = Agent("child", model=ScriptedModel([ToolCall("pay", {"name": "c"}), "done"]), tools=[pay])
    script = [
        [ToolCall("pay", {"name": "a"}), ToolCall("pay", {"name": "b"})],
        ToolCall("child", {"input": "go"}),
        "end",
    ]
    return Agent("payer", model=ScriptedModel(script), tools=[pay, child.as_tool("Pays.")], policy=policy)


def die_at_rows_too():
    """A journal in PostgreSQL isn't written with `os.write`."""
    from governed.runtime.state.postgres.journals import PostgresJournal

    write = PostgresJournal.write

    async def write_or_die(*arguments, **options):
        boundary()
        await write(*arguments, **options)

    PostgresJournal.write = write_or_die


async def run_until(number):
    global fatal
    fatal, write = number, os.write

    def write_or_die(descriptor, data):
        boundary()
        return write(descriptor, data)

    os.write = write_or_die
    if state := os.environ.get("GOVERNED_STATE"):
        die_at_rows_too()
    async with Runtime(state=state) as runtime:
        await runtime.run(build(), "go", thread="t")


def crash_at_each_boundary():
    """Leaves a folder for each, up to the first number at which the run got to its end."""
    for number in count(1):
        os.mkdir(str(number))
        if not (process := os.fork()):
            os.chdir(str(number))
            asyncio.run(run_until(number))
            os._exit(0)
        if os.waitpid(process, 0)[1] == 0:
            return


agent = build({"tools": {"pay": {"arguments": {"name": {"one_of": ["b", "c"], "otherwise": "ask"}}}}})

if __name__ == "__main__":
    sys.exit(crash_at_each_boundary())
