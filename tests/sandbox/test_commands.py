"""`run_command`: its environment, its children and its limits."""

import asyncio
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from governed import BuildError, Runtime, limits
from governed.sandbox import kernel, machine, toolchains
from tests.kit import ROOT, cli, entries, web_server, write
from tests.sandbox.kit import agent, command, files, outcome_of, sh

OUT = files(["out/**"], ["out/**"])
# Each child holds the pipe open for as long as it lives. The second tries to leave the process group.
CHILDREN = "exec 3> out/alive; sleep 600 & setsid sleep 600 & (sleep 600 &); echo >&3"


@pytest.fixture
def alive(work):
    """Whether any process still has out/alive open for writing."""
    os.mkdir("out")
    os.mkfifo("out/alive")
    pipe = os.open("out/alive", os.O_RDONLY | os.O_NONBLOCK)

    def check(seconds=10):
        seen, deadline = b"", time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                if not (data := os.read(pipe, 10)) and seen:
                    return False
                seen += data
            except BlockingIOError:
                pass
            time.sleep(0.01)
        return True

    yield check
    os.close(pipe)


async def test_the_exit_status_and_both_streams_come_back_and_arguments_stay_text():
    done = await command(["sh", "-c", 'echo "$0"; echo bad >&2; exit 7', "$(id); é"])
    assert (done.exit_status, done.stdout, done.stderr) == (7, "$(id); é\n", "bad\n")
    assert entries("tool.decided")[0]["enforcement"] == {"files": "kernel", "network": "kernel"}


@pytest.mark.parametrize("argv", [[], ["ls"], ["./sh", "-c", ":"], ["/bin/sh", "-c", ":"], ["sh -c :"], ["env", "ls"]])
async def test_only_a_granted_command_starts(argv):
    assert (await outcome_of(argv)).verdict == "deny"


async def test_a_program_is_never_found_in_the_workspace(work, monkeypatch):
    write({"mine": "#!/bin/sh\n"})
    os.chmod("mine", 0o755)
    monkeypatch.setenv("PATH", f".:{work}:/usr/bin")
    for settings in ({}, {"system": [str(work)]}, {"unsafe_unconfined": True}):
        policy = {"commands": ["mine"], "environment": ["PATH"], **files(["**"])}
        outcome = await outcome_of(["mine"], policy, sandbox=settings)
        assert outcome.status == "not_run" and "No program named" in outcome.text


async def test_only_the_listed_variables_are_inherited(monkeypatch):
    monkeypatch.setenv("LISTED", "yes")
    monkeypatch.setenv("TOKEN", "SECRET")
    done = await command(["env"], {"environment": ["LISTED", "UNSET"]})
    seen = dict(line.split("=", 1) for line in done.stdout.splitlines())
    assert (
        seen.keys() - toolchains._VARIABLES.keys() == {"LISTED", "PATH", "TMPDIR", "HOME"} and seen["LISTED"] == "yes"
    )
    assert not os.path.exists(seen["TMPDIR"])


async def test_the_parents_environment_cannot_be_read_through_proc():
    assert Path(f"/proc/{os.getpid()}/environ").read_bytes()
    for path in (f"/proc/{os.getpid()}/environ", "/proc/$PPID/environ", f"/proc/{os.getpid()}/cmdline"):
        done = await sh(f"cat {path}", files(["/proc/**", "/proc/*/*"]))
        assert done.exit_status != 0 and not done.stdout


@pytest.mark.parametrize("abi", [None, kernel.TRUNCATE_ABI])
async def test_it_can_signal_its_own_children_and_no_other_process(abi, monkeypatch):
    if abi:
        monkeypatch.setattr(machine, "_launcher", replace(machine.launcher(), abi=abi))
    with subprocess.Popen(["sleep", "600"]) as other:
        try:
            done = await sh(f"sleep 600 & kill $! && echo own; kill {other.pid} || echo refused")
            assert done.stdout == "own\nrefused\n" and other.poll() is None
        finally:
            other.kill()


async def test_no_child_outlives_the_call(alive):
    assert (await sh(CHILDREN, OUT)).exit_status == 0
    assert not alive()


async def test_no_child_outlives_the_time_limit(alive):
    outcome = await outcome_of(["sh", "-c", f"{CHILDREN}; trap '' TERM; sleep 600"], OUT, sandbox={"timeout": 2})
    assert outcome.status == "unknown"
    assert not alive()


def test_no_child_outlives_a_runtime_that_is_killed(alive):
    script = f"{CHILDREN}; : > out/ready; sleep 600"
    code = f"import asyncio; from tests.sandbox.kit import sh; asyncio.run(sh({script!r}, {OUT!r}))"
    variables = {**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": os.path.abspath("..")}
    with subprocess.Popen([sys.executable, "-c", code], env=variables) as runtime:
        while not os.path.exists("out/ready") and runtime.poll() is None:
            time.sleep(0.01)
        runtime.kill()
    assert not alive()


async def test_long_output_is_cut_and_endless_output_ends_the_command(monkeypatch):
    monkeypatch.setattr(limits, "SANDBOX_OUTPUT_BYTES", 4 * limits.MIB)
    done = await sh("yes | head -c 2000000; echo end >&2")
    assert done.stdout.endswith("of 2,000,000 bytes]") and (done.exit_status, done.stderr) == (0, "end\n")
    assert "SANDBOX_OUTPUT_BYTES" in (await sh("yes")).note


async def test_many_commands_run_at_once_and_leave_no_descriptor_open():
    async with Runtime() as runtime, runtime.guard(agent(files(["**"]))) as guard:

        def echo(number):
            return guard.call("run_command", {"argv": ["sh", "-c", f"echo {number}"]})

        await echo(0)
        before = len(os.listdir("/proc/self/fd"))
        outcomes = await asyncio.gather(*map(echo, range(30)))
        assert [each.output["stdout"] for each in outcomes] == [f"{number}\n" for number in range(30)]
        async with asyncio.timeout(20):  # a count of a command's processes may still be reading /proc
            while len(os.listdir("/proc/self/fd")) > before:
                await asyncio.sleep(0.01)


@pytest.mark.parametrize("lack", ["landlock", "linux"])
async def test_where_the_machine_cannot_confine_it_nothing_starts_without_the_opt_out(lack, monkeypatch):
    monkeypatch.setattr(machine, "_launcher", None)
    if lack == "landlock":
        monkeypatch.setattr(kernel, "landlock_abi", lambda: 0)
    else:
        monkeypatch.setattr(machine, "sys", type("sys", (), {"platform": "darwin"}))
    outcome = await outcome_of(["sh", "-c", ": > ran"], files(write=["**"]))
    assert outcome.status == "not_run" and "unsafe_unconfined" in outcome.text and not os.path.exists("ran")
    report = await asyncio.to_thread(cli, "doctor")
    assert report.exit_code == 1 and "Linux" in report.stdout

    await sh(": > ran", sandbox={"unsafe_unconfined": True})
    assert os.path.exists("ran")
    assert entries("tool.decided")[-1]["enforcement"] == {"files": "arguments", "network": "arguments"}


def test_doctor_tries_each_protection():
    report = cli("doctor")
    assert report.exit_code == 0
    assert [line.split()[:2] for line in report.stdout.splitlines()[:3]] == [
        [name, "yes"] for name in ("sandbox", "files", "network")
    ]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"unconfined": True}, "unsafe_unconfined"),
        ({"system": ["tools"]}, "absolute path"),
        ({"system": ["/"]}, "system folder"),
        ({"system": ["/proc"]}, "never open"),
        ({"memory_mib": 1}, "from 32"),
        ({"timeout": 0}, "positive"),
    ],
)
def test_bad_settings_are_build_errors(settings, why):
    with pytest.raises(BuildError, match=why):
        agent(sandbox=settings)


async def test_a_connection_is_flushed_to_the_ledger_before_it_is_made(monkeypatch):
    flushed = []
    monkeypatch.setattr("governed.ledger.writer.sync_data", lambda _: flushed.append(entries()[-1].get("hop")))
    with web_server(lambda _: (200, {}, str(flushed[-1]))) as server:
        script = f"exec 3<>/dev/tcp/127.0.0.1/{server.server_port}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
        done = await command(["sh", "-c", 'bash -c "$0"', script], {"network": {"allow": f"{server.url}/**"}})
    assert done.stdout.endswith("\r\n\r\n1")
