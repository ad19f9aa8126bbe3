import asyncio
import json
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from governed import Agent, Context, Runtime, ScriptedModel, Skill, ToolCall, tool
from governed.integrations.server import create_app
from tests.integrations.kit import ASKING, access, bearer, caller, hosted, refund, support, until
from tests.kit import LEDGER, cli, entries, write


@asynccontextmanager
async def served(agent, **options):
    """Gives `ask(name, path, body)`, which GETs if there is no body."""
    async with (
        Runtime() as runtime,
        hosted(create_app(agent, runtime, access(), **options)) as url,
        caller(url) as http,
    ):

        async def ask(name, path, body=None):
            return await http.request("GET" if body is None else "POST", path, json=body, headers=bearer(name))

        ask.http = http
        yield ask


async def answer(ask, name, waiting, approved=True, **more):
    body = {"approved": approved, "arguments_digest": waiting["arguments_digest"], **more}
    return (await ask(name, f"/approvals/{waiting['call']}", body)).status_code


async def ended(ask, run):
    async def check():
        found = (await ask("ana", f"/runs/{run['run_id']}")).json()
        return found["status"] not in ("running", "paused") and found

    return await until(check)


async def test_a_run_pauses_and_goes_on_once_the_right_person_approves():
    async with served(support(ASKING)) as ask:
        run = (await ask("ana", "/runs", {"input": "Refund me"})).json()
        (waiting,) = (await ask("mia", "/approvals")).json()
        assert run["status"] == "paused" and run["approvals"] == [waiting["call"]]
        assert waiting["arguments"] == {"amount": 900, "note": ""} and waiting["requester"] == "ana"
        assert [await answer(ask, name, waiting) for name in ("ana", "bob", "ada")] == [403, 404, 404]
        assert await answer(ask, "mia", waiting | {"arguments_digest": "another"}) == 409
        assert [await answer(ask, "mia", waiting) for _ in "12"] == [200, 200]
        assert (await ended(ask, run))["output"] == "Refunded 900."
    given = [each for each in entries("approval.decided") if each["decision"] != "invalid"]
    assert [(each["approver"], each["authenticated_by"]) for each in given] == [("mia", "principal")]
    assert cli("ledger", "audit", LEDGER).exit_code == 0


async def test_an_answer_that_comes_before_the_run_has_paused_still_carries_it_on():
    answered = asyncio.Event()

    @tool
    async def wait() -> None:
        """Wait for the answer."""
        await answered.wait()

    model = ScriptedModel([[ToolCall("refund", {"amount": 900}), ToolCall("wait")], "Done."])
    async with served(Agent("a", model=model, tools=[refund, wait], policy=ASKING)) as ask:
        running = asyncio.create_task(ask("ana", "/runs", {"input": "Go"}))
        while not (waiting := (await ask("mia", "/approvals")).json()):
            await asyncio.sleep(0.02)
        await answer(ask, "mia", waiting[0])
        answered.set()
        assert (await ended(ask, (await running).json()))["output"] == "Done."


async def test_where_the_policy_names_no_approver_only_a_principal_marked_as_one_sees_others_calls():
    async with served(support({"tools": ASKING["tools"]})) as ask:
        run = (await ask("ana", "/runs", {"input": "Refund me"})).json()
        assert (await ask("bob", "/approvals")).json() == []
        assert await answer(ask, "ada", (await ask("ada", "/approvals")).json()[0], False, reason="Too much.") == 200
        assert "Too much." in (await ended(ask, run))["output"]


async def test_no_one_sees_or_moves_anothers_runs_or_threads():
    async with served(support()) as ask:
        done = (await ask("ana", "/runs", {"input": "My secret", "thread": "a/b"})).json()
        assert [each["text"] for each in (await ask("ana", "/threads/a/b")).json()] == ["My secret", "Refunded 900."]
        assert (await ask("ana", "/runs")).json() == [done]
        assert (await ask("bob", "/threads/a/b")).json() == (await ask("bob", "/runs")).json() == []
    async with served(support(ASKING)) as ask:
        path = f"/runs/{(await ask('ana', '/runs', {'input': 'Go'})).json()['run_id']}"
        for name in ("bob", "mia"):
            replies = [
                await ask(name, path),
                await ask(name, f"{path}/resume", {}),
                await ask(name, f"{path}/cancel", {}),
            ]
            assert [reply.status_code for reply in replies] == [404] * 3
    async with served(support(ASKING, name="other")) as ask:
        assert (await ask("ana", path)).status_code == 404 and (await ask("mia", "/approvals")).json() == []


async def test_a_name_that_no_thread_can_have_is_refused_before_it_reaches_the_state():
    async with served(support()) as ask:
        reply = await ask("ana", "/threads/a%00b")
        assert reply.status_code == 422 and "printable" in reply.json()["error"]


async def test_a_paused_run_outlives_the_server_and_a_cancelled_one_asks_no_more():
    async with served(support(ASKING)) as ask:
        kept, dropped = [(await ask("ana", "/runs", {"input": "Go"})).json()["run_id"] for _ in "12"]
    async with served(support(ASKING)) as ask:
        assert (await ask("ana", f"/runs/{dropped}/cancel", {})).json()["status"] == "cancelled"
        (waiting,) = (await ask("mia", "/approvals")).json()
        await answer(ask, "mia", waiting)
        assert (await ask("ana", f"/runs/{kept}/resume", {})).json()["output"] == "Refunded 900."
        assert (await ask("ana", f"/runs/{kept}/resume", {})).json()["output"] == "Refunded 900."
        assert (await ask("ana", f"/runs/{dropped}/resume", {})).status_code == 409
    assert [each["status"] for each in entries("run.finished") if each["run"] == dropped] == ["paused", "cancelled"]
    assert not any(Path(".governed/state/journals").iterdir()) and cli("ledger", "audit").exit_code == 0


async def test_a_stream_has_each_event_and_text_cannot_forge_one():
    async with served(support(call=ToolCall("refund", {"amount": "\n\nevent: ended\n"}))) as ask:
        reply = await ask("ana", "/runs/stream", {"input": "Go"})
    frames = [(name, json.loads(data)) for name, data in re.findall("^event: (.*)\ndata: (.*)\n\n", reply.text, re.M)]
    assert [*dict.fromkeys(name for name, _ in frames)] == ["started", "tool", "text", "ended"]
    assert frames[1][1]["verdict"] == "deny"
    assert "".join(data["text"] for name, data in frames if name == "text") == frames[-1][1]["output"]


@pytest.mark.parametrize("how", ["leaving", "asking"])
async def test_a_run_is_cancelled_by_leaving_its_stream_or_by_asking(how):
    async with served(support(call=ToolCall("dawdle"))) as ask:
        async with ask.http.stream("POST", "/runs/stream", json={"input": "Go"}, headers=bearer("ana")):
            await until(lambda: entries("tool.decided"))
            (run,) = (await ask("ana", "/runs")).json()
            if how == "asking":
                await ask("ana", f"/runs/{run['run_id']}/cancel", {})
                await until(lambda: entries("run.finished"))
        assert (await ended(ask, run))["status"] == "cancelled"
        assert (await until(lambda: entries("run.finished")))[0]["status"] == "cancelled"


class Order(BaseModel):
    item: str
    parts: list["Order"] = []


def price(ctx: Context, order: Order) -> dict[str, str]:
    if order.item == "boom":
        raise ValueError("the password is hunter2")
    return {order.item: ctx.deps}


async def test_typed_agents_deps_bad_requests_and_the_schema():
    agent = Agent("shop", skills=[Skill("price", function=price)], input=Order, output=dict[str, str])
    async with served(agent, deps=lambda principal: principal.id) as ask:
        done = (await ask("ana", "/runs", {"input": {"item": "tea"}})).json()
        failed = await ask("ana", "/runs", {"input": {"item": "boom"}})
        assert done["output"] == {"tea": "ana"} and failed.json()["status"] == "failed" and "hunter2" not in failed.text
        good = {"input": {"item": "a"}}
        for path in ("/runs", "/runs/stream"):
            for body in (
                {},
                [],
                {"input": "text"},
                good | {"skill": "x"},
                good | {"thread": ""},
                good | {"principal": "x"},
            ):
                assert (await ask("ana", path, body)).status_code == 422
        typed = bearer("ana") | {"Content-Type": "application/json"}
        for content in (b"{", b"\xff", b'{"input": NaN}', b'{"input": 1, "input": 2}', b"[" * 100_000):
            assert (await ask.http.post("/runs", content=content, headers=typed)).status_code == 400
        assert (await ask.http.post("/runs", content=json.dumps(good), headers=bearer("ana"))).status_code == 415
        document = (await ask("ana", "/openapi.json")).json()

    def fits(name, value):
        return Draft202012Validator(document | {"$ref": f"#/components/schemas/{name}"}).is_valid(value)

    assert fits("Run", done) and fits("Start", {"input": {"item": "a", "parts": [{"item": "b"}]}})
    assert not fits("Start", {"input": {"item": "a", "parts": [1]}}) and "/approvals/{call}" in document["paths"]


@pytest.mark.parametrize("words", [["serve"], ["a2a", "serve"], ["mcp", "serve", "--http"]], ids=" ".join)
def test_the_commands_listen_on_loopback_need_a_token_and_stop_cleanly(words):
    write({"agent.yaml": "{version: 1, name: a, model: {provider: scripted, script: [Hello]}}"})
    command = [sys.executable, "-m", "governed_cli", *words, "agent.yaml", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            secret, _, url = (process.stderr.readline().split()[-1] for _ in range(3))
            assert url.startswith("http://127.0.0.1:")
            url += "runs" if words == ["serve"] else ""
            replies = [
                httpx.post(url, json={"input": "Go"}, headers={"Authorization": f"Bearer {each}"}, trust_env=False)
                for each in ("wrong", secret)
            ]
            assert [reply.status_code == 401 for reply in replies] == [True, False]
            taken = cli(*words, "agent.yaml", "--port", httpx.URL(url).port)
            assert taken.exit_code == 2 and "can't listen" in taken.stderr
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0 and "Traceback" not in process.stderr.read()
