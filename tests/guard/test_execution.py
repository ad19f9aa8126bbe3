"""Steps 7 and 8 at their edges: what a tool may ask as it works, and a tool that outlives its time."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

from governed import Agent, Context, Interceptor, Ledger, Runtime, tool
from governed.errors import LedgerError, ToolError
from governed.guard import leaving
from governed.guard.signals import HandedBack, Unanswered
from governed.guard.validation import serialised
from governed.ledger.recorder import Recorder
from governed.tools.context import permit_of
from governed.tools.threads import on_late
from tests.guard.test_results import echo, outcomes
from tests.kit import LEDGER, call, entries, web_server
from tests.ledger.kit import make_key


@pytest.mark.parametrize(
    ("error", "late"), [(Unanswered("No reply."), []), (HandedBack(), ["ok"]), (ToolError("No."), ["error"])]
)
async def test_a_late_end_is_recorded_only_if_the_tool_is_known_to_have_ended(error, late):
    @tool(timeout=0.001)
    async def slow():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(1)
        raise error

    await call(slow)
    assert [entry["status"] for entry in entries("tool.late")] == late


async def test_a_tool_that_is_left_behind_goes_on_in_peace_and_its_failure_is_recorded(monkeypatch):
    monkeypatch.setattr(leaving, "GRACE_SECONDS", 0.02)
    released, interruptions = asyncio.Event(), []

    @tool(timeout=0.001)
    async def stubborn():
        while not released.is_set():
            try:
                await released.wait()
            except asyncio.CancelledError as interruption:
                interruptions.append(interruption)
        raise ToolError("No.")

    async with Runtime() as runtime, runtime.guard(Agent("a", tools=[stubborn])) as guard:
        assert (await guard.call("stubborn")).status == "unknown"
        await asyncio.sleep(0.1)
        assert (entries("tool.late"), len(interruptions)) == ([], 2)
        released.set()
        await asyncio.sleep(0.01)
    assert [entry["status"] for entry in entries("tool.late")] == ["error"]


def tidying(cleaned):
    @tool(timeout=0.001)
    async def tidy():
        try:
            await asyncio.sleep(1)
        finally:
            for _ in range(3):
                await asyncio.sleep(0)
            cleaned()

    return tidy


async def test_a_tool_that_cleans_up_within_its_grace_is_waited_for_and_leaves_its_caller_in_peace(monkeypatch):
    monkeypatch.setattr(leaving, "GRACE_SECONDS", 60)
    cleaned, loop = asyncio.Event(), asyncio.get_running_loop()
    async with Runtime() as runtime, runtime.guard(Agent("a", tools=[tidying(cleaned.set)])) as guard:
        assert ((await guard.call("tidy")).status, cleaned.is_set()) == ("unknown", True)
        monkeypatch.setattr(loop, "time", lambda: time.monotonic() + 61)
        await asyncio.sleep(0.001)
    assert (asyncio.current_task().cancelling(), entries("tool.late"), on_late.get()) == (0, [], None)


async def test_a_run_that_is_cancelled_while_its_tool_cleans_up_is_cancelled():
    task = asyncio.create_task(call(tidying(lambda: task.cancel())))
    await asyncio.wait([task])
    assert task.cancelled() and task.cancelling()


async def test_what_a_tool_holds_is_closed_with_its_run_and_its_advice_reaches_the_caller():
    closed = []

    class Connection:
        async def aclose(self):
            closed.append(self)

    @tool
    async def connect(ctx: Context) -> None:
        permit_of(ctx).held["server"] = Connection()
        permit_of(ctx).advice = "Grant more."

    assert ((await call(connect)).advice, len(closed)) == ("Grant more.", 1)


async def test_a_cancellation_reaches_a_tool_between_two_steps():
    steps = []

    @tool
    async def busy():
        for step in range(100):
            steps.append(step)
            if step == 2:
                asyncio.current_task().cancel()
            await asyncio.sleep(0)

    await asyncio.wait([asyncio.create_task(call(busy))])
    assert (steps, entries("tool.finished")[0]["status"]) == ([0, 1, 2], "unknown")


async def test_a_ledger_that_fails_inside_a_tool_is_no_error_of_the_tools():
    @tool
    async def inner():
        raise LedgerError("the disk is full")

    with pytest.raises(LedgerError, match="the disk is full"):
        await call(inner)
    assert entries("tool.finished")[0]["status"] == "unknown"


async def test_a_tool_may_not_read_a_path_that_cannot_be_resolved_and_gets_no_sandbox_that_it_was_not_given():
    @tool
    async def asking(ctx: Context, what: str) -> bool:
        return permit_of(ctx).may_read("a\n") if what == "path" else permit_of(ctx).sandbox()

    policy = {"filesystem": {"read": "**"}}
    path, sandbox = [await call(asking, {"what": what}, policy=policy) for what in ("path", "sandbox")]
    assert (path.output, sandbox.status) == (False, "not_run")


async def test_a_redirect_adds_no_payload():
    with web_server(lambda it: (302, {"Location": "/b"}, "") if it.path == "/a" else (200, {}, "")) as server:
        agent = Agent("a", tools=["fetch"], policy={"network": {"allow": server.url}})
        ledger = Ledger(LEDGER, payload_key=make_key("payload.key"))
        await outcomes(agent, ("fetch", {"url": f"{server.url}/a"}), ledger=ledger)
    assert ["payload_digest" in entry for entry in entries("tool.decided")] == [True, False]


async def test_each_entry_of_a_call_waits_for_the_ledger_without_blocking_the_loop(monkeypatch):
    done = []
    write = Recorder.write

    async def writable(recorder):
        done.append("waited")

    async with Runtime() as runtime, runtime.guard(Agent("a", tools=[echo])) as guard:
        with monkeypatch.context() as patch:
            patch.setattr(Recorder, "writable", writable)
            patch.setattr(Recorder, "write", lambda *arguments: done.append("wrote") or write(*arguments))
            await guard.call("echo")
    assert done == ["waited", "wrote"] * 2


async def test_an_unknown_tools_name_is_cut_in_the_ledger():
    await outcomes(Agent("a", tools=[echo]), ("echo",), ("x" * 200,))
    assert [entry["tool"] for entry in entries("tool.decided")] == ["echo", "x" * 128]


async def test_a_call_that_cannot_be_checked_is_denied_at_step_4_and_logged(monkeypatch, caplog):
    monkeypatch.setattr("governed.guard.guard.decide", lambda *_: 1 / 0)
    assert (await call(echo)).rule == "error"
    assert (entries("tool.decided")[0]["stage"], "ZeroDivisionError" in caplog.text) == (4, True)


async def test_an_interceptor_that_can_be_called_is_still_asked_by_its_methods():
    class Both(Interceptor):
        def __call__(self, ctx, call):
            return None

        def before_tool(self, ctx, call):
            raise ValueError

    assert (await outcomes(Agent("a", tools=[echo], interceptors=[Both()]), ("echo",)))[0].verdict == "deny"


@dataclass
class Transfer:
    to: str
    _account: str
    unset: int = field(init=False)


def test_the_digest_of_a_dataclass_covers_each_field_that_it_has_in_their_order():
    assert serialised({"x": Transfer("bob", "7")}) == b'{"x":{"to":"bob","_account":"7"}}'
