"""The interface that commands, sandboxed functions and MCP servers share."""

import pytest

from governed import Policy
from governed.policy.gather import workspace_at
from governed.policy.layer import Layer
from governed.policy.policy import granting, written
from governed.sandbox.machine import NotStarted
from governed.sandbox.process import Sandbox, start
from governed.sandbox.settings import terms_of
from tests.kit import write


def sandbox(policy, settings=None):
    layers = (Layer("policy", granting(written(Policy.from_dict(policy)).spec)),)
    return Sandbox(layers, workspace_at("."), terms_of(settings or {}))


async def test_a_long_lived_program_talks_over_pipes_and_reads_only_what_is_granted():
    write({"notes/a": "one\n", "notes/.env": "secret\n", "other": "secret\n"})
    box = sandbox({"filesystem": {"read": ["notes/**"], "deny": [".env"]}})
    async with start(["sh", "-c", 'while read name; do cat "$name" || echo refused; done; exit 3'], box) as process:
        write({"notes/later": "two\n"})
        replies = []
        for name in ("notes/a", "notes/.env", "other", "notes/later"):
            process.stdin.write(f"{name}\n".encode())
            replies.append(await process.stdout.readline())
        process.stdin.close()
        assert await process.wait() == 3
        assert b"Permission denied" in await process.stderr.read()
    assert replies == [b"one\n", b"refused\n", b"refused\n", b"two\n"]


@pytest.mark.parametrize("settings", [{}, {"unsafe_unconfined": True}])
async def test_leaving_the_block_ends_the_program(settings):
    async with start(["sleep", "600"], sandbox({}, settings)) as process:
        pass
    assert await process.wait() == -9


async def test_a_program_outside_the_system_folders_does_not_start(work):
    write({"tool": "#!/bin/sh\n"})
    (work / "tool").chmod(0o755)
    for name, why in (("tool", "No program named"), ("./tool", "Permission denied")):
        with pytest.raises(NotStarted, match=why):
            async with start([name], sandbox({})):
                pass
