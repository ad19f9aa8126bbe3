"""Plants a forbidden and a granted value at each leaf of random tools, and holds the guard to both verdicts.

For a long run: `python -m tests.arguments.planting FIRST_SEED COUNT`. Every fifth seed makes a JSON Schema too.
"""

import asyncio
import sys
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from governed import Agent, BuildError, Ledger, Runtime, tool
from governed.integrations.foreign import ForeignTool
from tests.arguments import schemas, signatures

GRANTED = {"read": "notes/{}.md", "write": "out/{}.md", "url": "https://docs.test/{}"}
FORBIDDEN = {"read": ".env", "write": "notes/a.md", "url": "https://elsewhere.test/", "amount": 101}
RULES = {"read": "filesystem.read", "write": "filesystem.write", "url": "network.allow", "amount": "tools.probe"}
TESTS = {"read": {"is": "read_path"}, "write": {"is": "write_path"}, "url": {"is": "url"}, "amount": {"max": 100}}
GRANTS = {"filesystem": {"read": ["notes/**"], "write": ["out/**"]}, "network": {"allow": ["docs.test"]}}


class Probe(ForeignTool):
    def __init__(self, schema):
        super().__init__("probe", "", schema)
        self.received = []

    async def _execute(self, context, arguments):
        self.received.append(arguments)


def function_tool(random):
    function, received, kind = signatures.signature(random)
    return tool(function), received, kind, ["amount"]


def foreign_tool(random):
    schema, kind = schemas.schema(random)
    probe = Probe(schema)
    return probe, probe.received, kind, list(TESTS)


def granted(index, leaf):
    return 100 - index % 100 if leaf.role == "amount" else GRANTED[leaf.role].format(index)


def arguments_of(kind, forbidden=None):
    indexes = count()

    def fill(leaf):
        index = next(indexes)
        return FORBIDDEN[leaf.role] if index == forbidden else granted(index, leaf)

    return kind.write("", fill)


async def try_tool(runtime, workspace, make, seed):
    """How many leaves were tried. Raises `AssertionError` on a miss."""
    probe, received, kind, ruled = make(Random(seed))
    leaves = signatures.leaves_of(kind)
    rules = {leaf.name: TESTS[leaf.role] for leaf in leaves if leaf.role in ruled}
    agent = Agent("a", tools=[probe], policy=GRANTS | {"tools": {"probe": {"arguments": rules}}})
    where = f"{make.__name__}, seed {seed}"

    async with runtime.guard(agent) as guard:
        for index, leaf in enumerate(leaves):
            outcome = await guard.call("probe", arguments_of(kind, forbidden=index))
            assert outcome.verdict == "deny" and not received, f"{where}: {leaf} got through"
            assert outcome.rule.startswith(RULES[leaf.role]), f"{where}: {leaf}: {outcome.reason}"
        outcome = await guard.call("probe", arguments_of(kind))
    assert outcome.status == "ok", f"{where}: {outcome.text}"

    values = [granted(index, leaf) for index, leaf in enumerate(leaves)]
    is_path = [leaf.role in ("read", "write") for leaf in leaves]
    expected = [str(workspace / each if path else each) for each, path in zip(values, is_path, strict=True)]
    assert [*map(str, kind.read(received[0]))] == expected, where
    return len(leaves)


async def main(first, total):
    tried = Counter(misses=0)
    for start in range(first, first + total, 1_000):
        with TemporaryDirectory() as folder:
            workspace = Path(folder).resolve()
            ledger = Ledger(workspace / "ledger", sync="os")
            async with Runtime(ledger=ledger, state=workspace / "state", workspace=workspace) as runtime:
                for seed in range(start, min(start + 1_000, first + total)):
                    for make in (function_tool, foreign_tool) if seed % 5 == 0 else (function_tool,):
                        try:
                            tried[f"{make.__name__} leaves"] += await try_tool(runtime, workspace, make, seed)
                        except (AssertionError, BuildError) as error:
                            print(f"seed {seed}: {error}", flush=True)
                            tried["misses"] += 1
                        tried[make.__name__] += 1
        print(dict(tried), flush=True)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2])))
