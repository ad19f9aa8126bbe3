"""Older Landlock, as on Ubuntu 22.04 and Debian 12; and WSL2, where another program already supervises system calls."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from governed.sandbox import filters, machine, process
from governed.sandbox.syscalls import NUMBERS
from tests.kit import write
from tests.sandbox.kit import command, files, sh

TRUNCATING = """
import os
for attempt in (
    lambda: os.truncate("notes/a", 0),
    lambda: os.open("notes/a", os.O_RDONLY | os.O_TRUNC),
    lambda: os.open("notes/a", os.O_ACCMODE | os.O_TRUNC),
):
    try:
        attempt()
    except PermissionError:
        print("refused")
os.truncate("out/b", 1)
"""


@pytest.mark.parametrize("abi", [1, 2])
async def test_an_older_landlock_holds_the_same_policy(abi, monkeypatch):
    """A ruleset that handles only an older version's rights behaves as that version does."""
    older = replace(machine.launcher(), abi=abi)
    monkeypatch.setattr(process, "launcher", lambda: older)
    write({"notes/a": "kept", "out/b": "cut", "secret": "hidden"})
    policy, python = files(["notes/**", "out/**"], ["out/**"]), {"system": [sys.prefix, sys.base_prefix]}
    done = await command(["sh", "-c", '"$0" -c "$1"', sys.executable, TRUNCATING], policy, sandbox=python)
    assert done.stdout.split() == ["refused"] * 3, done.stderr
    assert (Path("notes/a").read_text(), Path("out/b").read_text()) == ("kept", "c")
    assert (await sh("mkdir out/d; mv out/b out/d; cat notes/a out/d/b secret", policy)).stdout == "keptc"


SUPERVISED = """
import asyncio, ctypes, json, struct, sys
libc, program = ctypes.CDLL(None), bytes.fromhex(sys.argv[2])
header = struct.pack("HP", len(program) // 8, ctypes.cast(program, ctypes.c_void_p).value)
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.syscall(int(sys.argv[1]), 1, 8, header) > 0
from governed import Agent, Runtime

async def main():
    for policy in json.loads(sys.argv[3]):
        agent = Agent("a", tools=["run_command"], policy={"commands": ["sh **"], **policy})
        async with Runtime() as runtime, runtime.guard(agent) as guard:
            script = "cat notes/a notes/.env secret > out/b; chmod 0 secret; cat out/b"
            print((await guard.call("run_command", {"argv": ["sh", "-c", script]})).text.splitlines()[0])

asyncio.run(main())
"""


def test_beneath_another_supervisor_whole_folders_are_held_and_any_other_rule_is_named():
    write({"notes/a": "granted", "notes/.env": "hidden", "secret": "hidden", "out/b": ""})
    whole = files(["notes/**", "out/**"], ["out/**"], ["notes/.env"])
    policies = [whole, files(["**"], ["out/*.txt"]), files(["*.md"]), whole | {"network": {"allow": ["a.test"]}}]
    words = [
        sys.executable,
        "-c",
        SUPERVISED,
        str(NUMBERS["seccomp"]),
        filters.assemble({}).hex(),
        json.dumps(policies),
    ]
    held, *refused = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    assert json.loads(held)["stdout"] == "granted" and Path("secret").stat().st_mode & 0o777
    for line, rule in zip(refused, ("filesystem.write", "filesystem.read", "network.allow"), strict=True):
        assert f"so {rule} can't be held" in line
