import asyncio
import time

import pytest

import governed
from governed import Agent, Budget, Context, Principal, ReadPath, Runtime, ScriptedModel, Skill, ToolCall, events, tool
from governed.errors import InputError, RefusedError
from governed.runtime import Quota
from tests.kit import entries, write


@tool
def read_note(path: ReadPath) -> str:
    """Read one note."""
    return path.read_text()


@tool
async def ping() -> str:
    return "pong"


def reader(*script, **options):
    policy = {"filesystem": {"read": ["notes/**"]}}
    return Agent("reader", model=ScriptedModel(script), policy=policy, tools=[read_note, ping], **options)


def last_result(request):
    return request.messages[-1].text


async def test_a_run_calls_its_tool_and_leaves_its_story_in_the_ledger():
    write({"notes/a.md": "hello"})
    agent = reader(ToolCall("read_note", {"path": "notes/a.md"}), last_result)
    async with Runtime() as runtime:
        result = await runtime.run(agent, "What does note a say?")
    assert (result.status, result.output) == ("completed", "hello")
    kinds = ["run.started", "model.called", "tool.decided", "tool.finished", "model.called", "run.finished"]
    assert [entry["type"] for entry in entries()] == ["ledger.created", *kinds]
    assert {(entry["run"], entry["manifest"]) for entry in entries()[1:]} == {(result.run_id, agent.manifest().hash)}


def test_a_denial_goes_back_to_the_model_with_what_it_may_do():
    result = governed.run_sync(reader(ToolCall("read_note", {"path": "secret"}), last_result), "go")
    assert result.output == 'Denied: Reading "secret" isn\'t granted. You may read: notes/**.'


async def test_run_sync_works_inside_a_running_loop():
    with Runtime() as runtime:
        assert runtime.run_sync(reader("hi"), "go").output == "hi"


async def test_each_skill_has_only_its_own_tools():
    skills = [Skill("read", tools=[read_note]), Skill("net", tools=[ping])]
    agent = Agent("two", model=ScriptedModel([ToolCall("ping"), last_result]), skills=skills)
    assert (await governed.run(agent, "go", skill="net")).output == "pong"
    assert "Skill read doesn't have ping" in (await governed.run(agent, "go", skill="read")).output


async def test_parallel_calls_overlap_and_answer_in_order():
    barrier = asyncio.Barrier(3)

    @tool(timeout=5)
    async def meet(name: str) -> str:
        await barrier.wait()
        return name

    script = [[ToolCall("meet", {"name": n}) for n in "abc"], lambda r: "".join(m.text for m in r.messages[-3:])]
    assert (await governed.run(Agent("a", model=ScriptedModel(script), tools=[meet]), "go")).output == "abc"


@pytest.mark.parametrize(("budget", "calls"), [(Budget(max_steps=3), 3), (Budget(max_tool_calls=2), 2)])
async def test_a_spent_budget_terminates_the_run(budget, calls):
    result = await governed.run(reader(*[ToolCall("ping")] * 9, "done", budget=budget), "go")
    assert (result.status, result.output) == ("terminated", None)
    assert len(entries("tool.finished")) == calls


async def test_running_out_of_time_leaves_the_call_unknown():
    @tool
    async def hang() -> str:
        return await asyncio.Future()

    agent = Agent("a", model=ScriptedModel([ToolCall("hang")]), tools=[hang], budget=Budget(max_seconds=0.2))
    result = await governed.run(agent, "go")
    assert result.status == "terminated" and "max_seconds" in result.reason
    assert [entry["status"] for entry in entries("tool.finished")] == ["unknown"]


async def test_a_failure_is_a_result_and_the_ledger_gets_only_its_class():
    def explode(request):
        raise RuntimeError("private words")

    result = await governed.run(reader(explode), "go")
    assert result.status == "failed" and isinstance(result.error, RuntimeError)
    assert entries("run.finished")[0]["error"] == "RuntimeError"
    assert "private words" not in str(entries())


async def test_a_pinned_runtime_refuses_any_other_manifest(work):
    reviewed = reader("hi")
    (work / "manifest.json").write_text(reviewed.manifest().to_json())
    async with Runtime(manifests=["manifest.json"]) as runtime:
        with pytest.raises(RefusedError, match="isn't a pinned one"):
            await runtime.run(reader("hi", budget=Budget(max_steps=26)), "go")
        assert entries() == []
        assert (await runtime.run(reviewed, "go")).status == "completed"
    with pytest.raises(RefusedError):
        await Runtime(manifests=[]).run(reviewed, "go")


async def test_a_tool_gets_the_context_and_the_model_does_not():
    @tool
    def whoami(ctx: Context) -> str:
        return f"{ctx.principal.id} {ctx.deps} {ctx.call_id == ctx.run_id + '-1'}"

    def check(request):
        assert request.tools[0].parameters["properties"] == {}
        return ToolCall("whoami")

    agent = Agent("a", model=ScriptedModel([check, last_result]), tools=[whoami])
    assert (await governed.run(agent, "go", principal=Principal("u"), deps=7)).output == "u 7 True"


async def test_a_stream_gives_typed_events_in_order():
    agent = reader([ToolCall("nope"), ToolCall("ping")], "done")
    async with Runtime() as runtime:
        seen = [event async for event in runtime.stream(agent, "go")]
    assert [type(event).__name__ for event in seen] == [
        *("Started", "StepStarted", "StepFinished", "ToolRequested", "ToolRequested", "ToolDenied", "ToolFinished"),
        *("StepStarted", "TextDelta", "StepFinished", "Completed"),
    ]
    assert {(event.run_id, event.manifest) for event in seen} == {(seen[-1].result.run_id, agent.manifest().hash)}


async def test_leaving_a_stream_cancels_the_run_before_its_next_tool():
    async with Runtime() as runtime:
        async for event in runtime.stream(reader(ToolCall("ping"), "done"), "go"):
            if isinstance(event, events.ToolRequested):
                break
    assert [entry["status"] for entry in entries("tool.finished")] == ["not_run"]
    assert entries("run.finished")[0]["status"] == "cancelled"


async def test_a_listener_that_raises_stops_nothing(caplog):
    seen = []

    async def slow(event):
        seen.append(event)

    async with Runtime(listeners=[lambda event: 1 / 0, slow]) as runtime:
        assert (await runtime.run(reader("hi"), "go")).output == "hi"
    assert isinstance(seen[-1], events.Completed) and "ZeroDivisionError" in caplog.text


def sleeper(started, release):
    async def wait(input):
        started.append(input)
        await release.wait()
        return input

    return Agent("sleeper", skills=[Skill("wait", function=wait)])


async def test_no_more_runs_go_on_at_once_than_the_limit():
    started, release = [], asyncio.Event()
    async with Runtime(concurrency=2) as runtime:
        handles = [runtime.spawn(sleeper(started, release), name) for name in "abcd"]
        await asyncio.sleep(0.05)
        assert started == ["a", "b"]
        handles[0].cancel()
        assert (await handles[0]).status == "cancelled"
        release.set()
    assert [(await handle).output for handle in handles] == [None, "b", "c", "d"]


async def test_closing_cancels_what_outlasts_the_timeout_and_refuses_new_runs():
    runtime, agent = Runtime(), sleeper([], asyncio.Event())
    handle = runtime.spawn(agent, "a")
    await runtime.aclose(timeout=0.05)
    assert (await handle).status == entries("run.finished")[0]["status"] == "cancelled"
    with pytest.raises(RefusedError, match="closed"):
        await runtime.run(agent, "b")


async def test_cancelling_the_caller_cancels_the_run_and_is_not_swallowed():
    async with Runtime() as runtime:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(runtime.run(sleeper([], asyncio.Event()), "a"), 0.05)
    assert entries("run.finished")[0]["status"] == "cancelled"


@pytest.mark.parametrize("limits", [{"max_runs": 2}, {"max_tool_calls": 2}])
async def test_a_quota_is_each_principals_own_and_comes_back(limits, monkeypatch):
    agent, ann = reader(ToolCall("ping"), "done"), Principal("ann")
    async with Runtime(quota=Quota(**limits, seconds=60)) as runtime:
        for _ in range(2):
            await runtime.run(agent, "go", principal=ann)
        with pytest.raises(RefusedError, match="ann has used up the quota"):
            await runtime.run(agent, "go", principal=ann)
        assert (await runtime.run(agent, "go", principal=Principal("bob"))).status == "completed"
        later = asyncio.get_running_loop().time() + 61
        monkeypatch.setattr("governed.runtime.quotas.monotonic", lambda: later)
        monkeypatch.setattr("time.time", lambda now=time.time: now() + 61)
        assert (await runtime.run(agent, "go", principal=ann)).status == "completed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workspace": "missing"}, "isn't a folder"),
        ({"principal": "ann"}, "must be a Principal"),
        ({"skill": "defualt"}, "Did you mean `default`"),
        ({"thraed": "t"}, "Did you mean `thread`"),
        ({"thread": ""}, "a thread's name"),
    ],
)
async def test_bad_options_are_refused_before_anything_is_recorded(options, message):
    with pytest.raises(InputError, match=message):
        await governed.run(reader("hi"), "go", **options)
    assert entries() == []
