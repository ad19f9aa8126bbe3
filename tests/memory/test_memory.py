import sys
from pathlib import Path

import pytest

import governed
from governed import Agent, Budget, BuildError, Principal, Runtime, ScriptedModel, ToolCall, tool
from governed.errors import ModelError
from governed.memory import (
    Chunks,
    Facts,
    LastMessages,
    Memory,
    NoMemory,
    Summarising,
    VectorMemory,
    WholeHistory,
    Window,
)
from governed.models import Message
from governed.runtime.state.sqlite.store import SqliteStore
from tests.kit import entries, write


@tool
async def ping() -> str:
    return "pong"


async def seen_in_last_turn(memory, *inputs, **options):
    """The messages that the model got at the start of the last turn. Each turn makes one call."""
    seen = []

    def first(request):
        seen[:] = request.messages
        return ToolCall("ping")

    agent = Agent("a", model=ScriptedModel([first, "ok"]), tools=[ping], memory=memory)
    for text in inputs:
        assert (await governed.run(agent, text, thread="t", **options)).status == "completed"
    assert sum(len(each.calls) for each in seen) == sum(each.role == "tool" for each in seen)
    return [each.text for each in seen if each.role == "user"]


class First(Memory):
    async def recall(self, conversation, text):
        return conversation.messages[:4]


@pytest.mark.parametrize(("memory", "seen"), [(None, "abcd"), (NoMemory(), "d"), (Window(2), "bcd"), (First(), "ad")])
async def test_a_memory_chooses_whole_turns(memory, seen):
    assert await seen_in_last_turn(memory, *"abcd") == list(seen)


def typed_letters(request):
    lines = request.messages[0].text.splitlines()
    return "".join(line[-1] if line.startswith("user: ") else line for line in lines if len(line) <= 7)


async def test_a_summary_is_made_once_is_recorded_and_is_built_upon():
    memory = Summarising(after=2, keep=1, model=ScriptedModel([typed_letters]))
    assert await seen_in_last_turn(memory, *"abcde") == ["A summary of the conversation so far:\nab", *"cde"]
    assert len(entries("model.called")) == 5 * 2 + 1
    assert await seen_in_last_turn(memory, "f") == ["A summary of the conversation so far:\nabcd", *"ef"]


async def test_a_summary_counts_against_the_budget():
    agent = Agent("a", model=ScriptedModel(["ok"]), memory=Summarising(after=0, keep=0), budget=Budget(max_steps=1))
    assert [(await governed.run(agent, "x", thread="t")).status for _ in range(2)] == ["completed", "terminated"]


def fail(request):
    raise ModelError("down")


@pytest.mark.parametrize("summariser", [fail, " "])
async def test_when_the_summariser_fails_history_is_untouched(summariser):
    memory = Summarising(after=1, keep=0, model=ScriptedModel([summariser]))
    assert await seen_in_last_turn(memory, *"abc") == list("abc")


async def test_a_run_whose_summariser_failed_still_resumes():
    memory = Summarising(after=0, keep=0, model=ScriptedModel([fail]))
    policy = {"tools": {"ping": {"approval": "required"}}}
    agent = Agent("a", model=ScriptedModel([ToolCall("ping"), "ok"]), tools=[ping], memory=memory, policy=policy)
    await seen_in_last_turn(None, "a")
    async with Runtime() as runtime:
        paused = await runtime.run(agent, "b", thread="t")
        await runtime.approve(paused.approvals[0].call, by="op")
        assert (await runtime.resume(agent, paused.run_id)).output == "ok"


CALL = ToolCall("ping")
HISTORY = [
    Message("user", "u"),
    Message("assistant", "c", (CALL,)),
    Message("tool", "r", answers=CALL),
    Message("assistant", "a"),
]


@pytest.mark.parametrize(
    ("compression", "expected"),
    [
        (WholeHistory(), "ucra"),
        (LastMessages(2), "cra"),
        (Chunks(2), "ucr\n\na"),
        (Facts({"who": "the user", "what": "the order"}), "who: ucra\nwhat: ucra"),
    ],
)
async def test_no_compression_cuts_between_a_call_and_its_result(compression, expected):
    async def condense(instructions, messages):
        return "".join(message.text for message in messages)

    assert await compression(HISTORY, condense) == expected


class Letters:
    name = "letters"

    def __init__(self):
        self.embedded = 0

    async def embed(self, texts):
        self.embedded += len(texts)
        return [[text.count(letter) for letter in "XYZ"] for text in texts]


async def test_vector_memory_recalls_the_nearest_and_the_latest_and_embeds_each_turn_once():
    memory = VectorMemory(nearest=1, recent=1, embedder=Letters())
    await seen_in_last_turn(memory, "Y of someone else", principal=Principal("bob"))
    assert await seen_in_last_turn(memory, "X", "YYZ", "Z", "XX", "Y") == ["YYZ", "XX", "Y"]
    assert memory.embedder.embedded == 2 + 3


async def test_erasing_a_run_takes_its_turn_its_vector_and_the_summaries_of_it():
    await seen_in_last_turn(VectorMemory(nearest=1, recent=0, embedder=Letters()), "hunter2", "b", "c")
    await seen_in_last_turn(Summarising(after=1, keep=0, model=ScriptedModel([lambda r: r.messages[0].text])), "d")
    store, first = SqliteStore(".governed/state"), entries("run.started")[0]["run"]
    await store.erase([first])
    assert b"hunter2" not in b"".join(file.read_bytes() for file in Path(".governed/state").glob("state.db*"))
    assert await store._database.select("SELECT 1 FROM vectors WHERE run = ?", [first]) == []
    assert await seen_in_last_turn(None, "e") == list("bcde")


@pytest.mark.parametrize(
    ("text", "described"),
    [
        ("none", {"kind": "none"}),
        ("{kind: window, turns: 3}", {"kind": "window", "turns": 3}),
        (
            "{kind: summarising, compression: {chunks: 8}}",
            {"kind": "summarising", "after": 12, "keep": 4, "compression": "Chunks"},
        ),
        ("vector", {"kind": "vector", "nearest": 4, "recent": 2, "embedder": "Xenova/all-MiniLM-L6-v2"}),
    ],
)
def test_memory_in_an_agent_file_is_in_the_manifest(text, described):
    write({"agent.yaml": f"version: 1\nname: a\nmemory: {text}"})
    assert Agent.load("agent.yaml").manifest().to_dict()["memory"] == described


@pytest.mark.parametrize(
    "text", ["windw", "{kind: window, turns: 0}", "{kind: window, keep: 1}", "{kind: summarising, after: 1}"]
)
def test_a_mistake_in_it_names_the_line(text):
    write({"agent.yaml": f"version: 1\nname: a\nmemory: {text}"})
    with pytest.raises(BuildError, match=r"^agent.yaml:3: "):
        Agent.load("agent.yaml")


async def test_a_missing_vector_extra_shows_in_the_first_turn(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    result = await governed.run(Agent("chat", model=ScriptedModel(["ok"]), memory=VectorMemory()), "Hi", thread="t")
    assert result.status == "failed" and "needs the `vector` extra" in result.reason
