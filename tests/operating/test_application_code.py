"""The application's own code inside a run: its errors, its resources, and its tests."""

import asyncio
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

from governed import Agent, BuildError, Context, Deny, Policy, Runtime, ScriptedModel, ToolCall, ToolError, tool
from governed.errors import InputError
from governed.guard import leaving
from governed.testing import trial
from tests.kit import LEDGER, call, cli, entries, run, write
from tests.operating.kit import REFUND

URL = "postgresql://app:hunter2@db/shop"


def crash(ctx, call):
    raise ConnectionError(URL)


@pytest.mark.parametrize(
    ("policy", "error", "told"),
    [
        ({"tool_errors": "hidden"}, ConnectionError(URL), "Error: ConnectionError"),
        ({"tool_errors": "hidden"}, ToolError("No such order."), "Error: No such order."),
        (None, ConnectionError(URL), f"Error: ConnectionError: {URL}"),
    ],
)
async def test_the_log_gets_a_tools_traceback_and_the_model_what_the_policy_says(policy, error, told, caplog):
    @tool
    def query() -> str:
        raise error

    assert (await call(query, policy=policy)).text == told
    assert ("in query" in caplog.text and URL in caplog.text) == (not isinstance(error, ToolError))


async def test_an_interceptors_exception_reaches_only_the_log_and_is_no_refusal(shop, caplog):
    for interceptor in (crash, lambda ctx, call: Deny("No.")):
        await run(shop.agent(REFUND, "Done.", interceptors=[interceptor]))
        assert "hunter2" not in shop.last_told() + str(entries())
    assert URL in caplog.text and [each.get("error") for each in entries("tool.decided")] == ["ConnectionError", None]


def test_a_sync_interceptor_runs_off_the_loop_and_a_sync_program_can_approve_and_resume(shop):
    threads = []
    policy = {"tools": {"refund": {"approval": "required"}}}
    interceptors = [lambda ctx, call: threads.append(threading.current_thread().name)]
    agent = shop.agent(REFUND, "Done.", policy=policy, interceptors=interceptors)
    with Runtime() as runtime:
        for answer in (runtime.reject_sync, runtime.approve_sync):
            paused = runtime.run_sync(agent, "Go")
            answer(runtime.approvals_sync()[0].call, by="mia")
            assert runtime.resume_sync(agent, paused.run_id).status == "completed"
    assert shop.paid == [5] and set(threads) == {"governed-tool"}


def generator(log):
    log.append("open")
    yield "session"
    log.append("closed")


async def async_generator(log):
    for each in generator(log):
        yield each


@tool
async def use(ctx: Context) -> str:
    return ctx.deps


@pytest.mark.parametrize(
    "make", [generator, async_generator, contextmanager(generator), asynccontextmanager(async_generator)]
)
async def test_deps_are_opened_for_the_run_and_closed_after(make):
    log = []
    assert (await call(use, deps=make(log))).text == "session" and log == ["open", "closed"]
    await run(Agent("a", model=ScriptedModel([ToolCall("use", {})]), tools=[use]), deps=make(log))
    assert log == ["open", "closed"] * 2


async def test_deps_are_awaited_and_a_shared_client_is_left_open():
    assert (await call(use, deps=asyncio.sleep(0, "session"))).text == "session"
    with open("log", "w") as shared:
        await call(use, deps=shared)
        assert not shared.closed


async def test_a_commit_that_fails_fails_the_run(shop):
    def session():
        yield
        raise ConnectionError

    assert isinstance((await run(shop.agent("Done."), deps=session())).error, ConnectionError)


async def test_a_tool_that_will_not_stop_is_left_behind_as_unknown(monkeypatch):
    monkeypatch.setattr(leaving, "GRACE_SECONDS", 0.05)
    released = asyncio.Event()

    @tool(timeout=0.05)
    async def stubborn() -> None:
        while not released.is_set():
            with suppress(asyncio.CancelledError):
                await released.wait()

    agent = Agent("a", model=ScriptedModel([ToolCall("stubborn", {}), "Done."]), tools=[stubborn])
    async with Runtime() as runtime:
        assert (await runtime.run(agent, "Go")).output == "Done."
        released.set()
        await asyncio.sleep(0.01)
    assert [entries(kind)[0]["status"] for kind in ("tool.finished", "tool.late")] == ["unknown", "ok"]


async def test_only_the_writers_wait_while_another_process_holds_the_ledger(shop):
    hold = f"import fcntl; f = open('{LEDGER}/lock'); fcntl.flock(f, fcntl.LOCK_EX); print(flush=True); input()"
    async with Runtime() as runtime, runtime.guard(shop.agent()) as guard:
        with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            holder.stdout.readline()
            work = asyncio.gather(guard.call("refund", REFUND.arguments), runtime.run(shop.agent("Done."), "Go"))
            await asyncio.sleep(0.2)  # which would never end on a loop that was blocked
            assert shop.paid == []
            holder.communicate(b"\n")
        outcome, result = await work
    assert outcome.ok and result.status == "completed"


def test_a_long_text_under_many_aliases_is_refused_at_once():
    rules = "".join(f"  t{n}: {{arguments: {{a: {{one_of: [*text]}}}}}}\n" for n in range(300))
    write({"p.yaml": f"version: 1\ntools:\n  t: {{arguments: {{a: {{one_of: [&text {'x' * 2**20}]}}}}}}\n{rules}"})
    with pytest.raises(BuildError, match="with each alias written out, is over the limit DOCUMENT_BYTES"):
        Policy.load("p.yaml")


def test_a_test_helper_fails_when_it_should(shop):
    crashed = trial(shop.agent(REFUND, "Done.", interceptors=[crash]), "Go")
    with pytest.raises(AssertionError, match="denied by a breakdown"):
        crashed.assert_denied("refund")
    with pytest.raises(AssertionError, match="Did you mean `get_customer`"):
        crashed.assert_not_called("get_custmer")
    crashed.assert_not_called("get_customer")


@pytest.mark.parametrize("_", range(2))
def test_a_trials_thread_lasts_for_one_test(shop, _):
    assert [trial(shop.agent("Hello."), "Hi", thread="t").result.turn for _ in range(2)] == [1, 2]


def test_explain_names_the_interceptors_that_it_did_not_run_and_lint_suggests_hiding_errors():
    source = """
        from governed import Agent
        def check(ctx, call): ...
        agent = Agent("a", tools=["read_file"], policy={"filesystem": {"read": ["a"]}}, interceptors=[check])
    """
    write({"checked.py": source})
    said = cli("policy", "explain", "checked:agent", "read_file", '{"path": "a"}').stdout
    assert "Interceptors weren't run, and may still deny or change this call: check." in said
    linted = cli("policy", "lint", "checked:agent")
    assert linted.exit_code == 0 and "tool_errors: hidden" in linted.stdout


async def test_deps_that_were_used_already_are_refused_in_plain_words(shop):
    await run(shop.agent("Done."), deps=(deps := generator([])))
    with pytest.raises(InputError, match="used already"):
        await run(shop.agent("Done."), deps=deps)
