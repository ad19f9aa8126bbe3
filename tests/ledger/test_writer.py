import asyncio
import errno
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from governed import Agent, Ledger, Runtime, ScriptedModel, ToolCall, tool
from governed.audit import audit
from governed.errors import LedgerError
from governed.ledger import verify
from governed.ledger.flusher import Flusher
from governed.ledger.segments import segments
from tests.kit import LEDGER, ROOT, cli, entries, not_on_windows, run, web_server, write
from tests.ledger.kit import (
    KEY,
    PUBLIC,
    append,
    append_without_the_key,
    files_holding,
    fill,
    lines_of,
    make_key,
    put_lines,
)


def traces_after(what):
    make_key()
    subprocess.run([sys.executable, ROOT / "tests/ledger/writing.py", what], check=True)
    return Path("traces").read_text().split()


def test_four_processes_append_at_once_to_one_chain_across_segments():
    traces = traces_after("append_side_by_side")
    assert len(traces) == 4 * 20 * 5 and len(segments(Path(LEDGER))) > 10
    assert sorted(traces) == sorted(entry["call"] for entry in entries("tool.finished"))
    assert audit(LEDGER, keys=PUBLIC).ok


@not_on_windows("it forks")
def test_with_writers_killed_at_random_there_is_one_chain_and_no_tool_ran_unrecorded():
    traces = traces_after("kill_at_random_moments")
    assert len(traces) > 100 and len(entries("run.started")) > len(entries("run.finished"))
    assert set(traces) <= {entry["call"] for entry in entries("tool.decided")}
    assert verify(LEDGER, keys=PUBLIC).ok and audit(LEDGER).findings == []


def test_threads_share_a_ledger():
    with Ledger(LEDGER, key=make_key(), segment_bytes=5_000) as ledger, ThreadPoolExecutor(8) as pool:
        numbers = list(pool.map(lambda _: append(ledger, "note", {}), range(500)))
    assert sorted(numbers) == [*range(1, 501)] and verify(LEDGER, keys=PUBLIC).ok


@pytest.mark.parametrize("left", [1, 100, -2])
def test_a_torn_line_is_set_aside_and_noted_by_the_next_writer(left):
    fill(2, key=make_key())
    append_without_the_key(1)
    *whole, last = lines_of()
    put_lines([*whole, last[:left]])
    assert any("isn't a whole line" in doubt for doubt in verify(LEDGER).unproven)
    fill(1, key=KEY)
    [recovered] = entries("ledger.recovered")
    assert Path(LEDGER, recovered["kept_in"]).read_bytes() == last[:left]
    assert verify(LEDGER, keys=PUBLIC).ok


def test_a_line_that_lacks_only_its_newline_is_kept():
    fill(2)
    put_lines([b"".join(lines_of())[:-1]])
    fill(1)
    assert (verify(LEDGER).entries, entries("ledger.recovered")) == (4, [])


@pytest.fixture
def paid():
    return []


@pytest.fixture
def payer(paid):
    @tool
    async def pay() -> None:
        paid.append(1)

    return Agent("a", model=ScriptedModel([ToolCall("pay"), "Paid."]), tools=[pay])


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
async def test_on_a_full_or_read_only_disk_the_tool_does_not_run(monkeypatch, payer, paid, code):
    really_write, full = os.write, []

    def write_half_a_decision(descriptor, data):
        if full:
            raise OSError(code, os.strerror(code))
        if b'"tool.decided"' in data:
            full.append(True)
            data = data[:100]
        return really_write(descriptor, data)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_half_a_decision)
        result = await run(payer)
    assert (result.status, paid) == ("failed", []) and os.strerror(code) in result.reason
    assert (await run(payer)).status == "completed" and audit(LEDGER).ok


async def test_a_failed_flush_stops_the_writer_for_good(monkeypatch, payer, paid):
    def fail(descriptor):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    async with Runtime() as runtime:
        with monkeypatch.context() as patch:
            patch.setattr("governed.ledger.writer.sync_data", fail)
            assert "couldn't be flushed" in (await runtime.run(payer, "go")).reason
        assert "couldn't be flushed" in (await runtime.run(payer, "go")).reason
    assert paid == []


async def test_a_decision_is_flushed_before_its_tool_starts_and_runs_share_flushes(monkeypatch, payer, paid):
    monkeypatch.setattr("governed.ledger.writer.sync_data", lambda _: paid.append("flush"))
    async with Runtime() as runtime:
        await asyncio.gather(*(runtime.run(payer, "go") for _ in range(50)))
    assert paid[0] == "flush" and paid.count(1) == 50 and paid.count("flush") < 10


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda: put_lines([]), marks=not_on_windows("an open file stays")),
        lambda: os.truncate(segments(Path(LEDGER))[0], 0),
    ],
)
def test_a_ledger_that_is_emptied_while_in_use_takes_no_more(change):
    with Ledger(LEDGER) as ledger:
        append(ledger, "note", {})
        change()
        with pytest.raises(LedgerError, match="while it was in use"):
            append(ledger, "note", {})


def test_an_api_key_is_in_no_manifest_entry_or_error(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "sk-hunter2")
    with web_server(lambda request: (401, {}, f"bad key {request.headers['Authorization']}")) as server:
        model = f"{{provider: openai, name: m, base_url: '{server.url}', api_key_env: MODEL_KEY}}"
        calls = [ToolCall("fetch", {"url": f"{server.url}/{path}?key=sk-hunter2"}) for path in "ab"]
        write({"refused.yaml": f"version: 1\nname: a\nmodel: {model}"})
        refused = cli("run", "refused.yaml", "go")
        agent = Agent(
            "b",
            model=ScriptedModel([*calls, "Done."]),
            tools=["fetch"],
            policy={"network": {"allow": [f"{server.url}/a"]}},
        )
        asyncio.run(run(agent))
    assert [request.path for request in server.requests] == ["/chat/completions", "/a?key=sk-hunter2"]
    assert refused.exit_code == 1 and "hunter2" not in refused.output
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["allow", "deny"]
    assert files_holding("hunter2", LEDGER) == []


async def test_a_lone_run_flushes_on_its_loop_only_while_the_disk_is_quick(monkeypatch):
    monkeypatch.setattr("governed.ledger.flusher.QUICK_SECONDS", 0.2)
    on_the_loop, delays = [], {10: 0.25}

    def flush():
        time.sleep(delays.get(len(on_the_loop), 0))
        on_the_loop.append(threading.current_thread() is threading.main_thread())

    flusher = Flusher(flush)
    for _ in range(20):
        await flusher.flushed()
    await asyncio.gather(flusher.flushed(), flusher.flushed())
    assert on_the_loop == [False] * 8 + [True] * 3 + [False] * 8 + [True, False]

    first, second = asyncio.create_task(flusher.flushed()), asyncio.create_task(flusher.flushed())
    await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait_for(second, 5)
    flusher.stop()
    assert len(on_the_loop) == 22


@not_on_windows("a folder with an open file stays")
def test_a_ledger_that_is_moved_while_in_use_takes_no_more():
    with Ledger(LEDGER) as ledger:
        append(ledger, "note", {})
        shutil.move(LEDGER, "old")
        shutil.copytree("old", LEDGER)
        with pytest.raises(LedgerError, match="while it was in use"):
            append(ledger, "note", {})
