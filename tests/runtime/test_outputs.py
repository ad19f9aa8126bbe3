"""What a skill's function gets from `ctx.call` is the same before and after a pause."""

import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest
from pydantic import BaseModel, Field, computed_field

from governed import Agent, Context, Runtime, Skill, tool


class Order(BaseModel):
    total: Decimal = Field(alias="Total")


class Rushed(Order, extra="forbid"):
    day: date

    @computed_field
    def tax(self) -> Decimal:
        return self.total / 5


class Quote(BaseModel):
    total: Decimal = Field(alias="Total")


@dataclass
class Line:
    day: date


@tool
def wait() -> None:
    """Needs approval."""


def agent_of(source, seen, arguments=None):
    async def work(ctx: Context, input: str) -> str:
        seen.append((await ctx.call(source.name, arguments)).output)
        await ctx.call("wait")
        return "done"

    skill = Skill("work", function=work, tools=[source, wait])
    return Agent("a", skills=[skill], policy={"tools": {"wait": {"approval": "required"}}})


def returning(value, hint):
    def find():
        """Find it."""
        return value

    find.__annotations__ = {"return": hint} if hint else {}
    return tool(find)


async def pause_resume_and_replay(agent, edit=str):
    async with Runtime(keep_journals=True) as runtime:
        paused = await runtime.run(agent, "go")
        journal = Path(f".governed/state/journals/{paused.run_id}.jsonl")
        journal.write_text("".join(map(edit, journal.read_text().splitlines(keepends=True))))
        await runtime.approve(paused.approvals[0].call, by="op")
        assert (await runtime.resume(agent, paused.run_id)).output == "done"
        await runtime.replay(agent, paused.run_id)


ORDER, DAY = Order(Total="1.10"), date(2026, 1, 5)


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (ORDER, Order),
        (ORDER, None),
        (ORDER, Any),
        (ORDER, Quote | Order | None),
        (Rushed(Total=5, day=DAY), Order),
        ({"Total": "1.10"}, Order),
        ([ORDER], list[Order]),
        ({1: Line(DAY)}, dict[int, Line]),
        ((1, DAY), tuple[int, date]),
        ({"a"}, set[str]),
        (Decimal("1.10"), Decimal),
        (DAY, None),
        (Path("a"), Path),
        (b"\xff\x00", bytes),
        (float("inf"), float),
        (1, float),
    ],
    ids=repr,
)
async def test_an_output_has_the_same_type_after_a_resume_and_in_a_replay(value, hint):
    seen = []
    await pause_resume_and_replay(agent_of(returning(value, hint), seen))
    assert [*map(repr, seen)] == [repr(value)] * 3


async def test_a_childs_output_keeps_its_type():
    def find(input: str) -> list[Order]:
        return [ORDER]

    seen, child = [], Agent("child", skills=[Skill("find", function=find)], output=list[Order])
    await pause_resume_and_replay(agent_of(child.as_tool("Finds."), seen, {"input": "go"}))
    assert seen == [[ORDER]] * 3


async def test_a_journal_that_names_no_class_resumes_with_json_data():
    def as_released(line):
        return json.dumps({key: value for key, value in json.loads(line).items() if key != "output_class"}) + "\n"

    seen = []
    await pause_resume_and_replay(agent_of(returning(ORDER, Order), seen), as_released)
    assert seen[:2] == [ORDER, {"Total": "1.10"}]


async def test_a_value_that_its_json_cannot_rebuild_is_never_given_back_as_another():
    class Drifting(BaseModel):
        count: int

        def model_post_init(self, _):
            self.count += 1

    seen = []
    await pause_resume_and_replay(agent_of(returning(Drifting(count=0), Drifting), seen))
    assert seen[1] == {"count": 1}
