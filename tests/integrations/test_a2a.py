"""The official SDK's client against our server, and our client against the SDK's server."""

import asyncio
import json
import time
from contextlib import ExitStack, asynccontextmanager

import pytest
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.helpers import (
    get_artifact_text,
    get_data_parts,
    get_message_text,
    new_data_message,
    new_task_from_user_message,
    new_text_message,
    new_text_part,
)
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import Role, TaskState
from a2a.utils.errors import TaskNotFoundError
from starlette.routing import Router

from governed import Agent, Principal, Runtime, Skill, ToolCall
from governed.integrations.a2a import RemoteAgent, create_app
from tests.integrations.kit import ASKING, access, caller, hosted, support, token, until
from tests.integrations.test_served_approvals import everyone
from tests.kit import LEDGER, call, cli, entries, web_server
from tests.runtime.shop import ANA, FAY, FRED, refunds, shop

versions = pytest.mark.parametrize("version", ["1.0", "0.3"])


@asynccontextmanager
async def official_client(url, name, version="1.0", **config):
    async with caller(url, name) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        (interface,) = [each for each in card.supported_interfaces if each.protocol_version == version]
        del card.supported_interfaces[:]
        card.supported_interfaces.append(interface)
        yield ClientFactory(ClientConfig(httpx_client=http, **config)).create(card)


@asynccontextmanager
async def ours(agent):
    async with Runtime() as runtime, hosted(create_app(agent, runtime, access())) as url:
        yield runtime, url


def request(text="Go", **ids):
    return types.SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER, **ids))


async def send(client, asked):
    return [event async for event in client.send_message(asked)]


@versions
async def test_the_official_client_streams_an_answer(version):
    async with ours(support()) as (_, url), official_client(url, "ana", version) as client:
        events = await send(client, request())
        task = await client.get_task(types.GetTaskRequest(id=events[0].task.id))
    chunks = [event.artifact_update for event in events if event.HasField("artifact_update")]
    assert "".join(get_artifact_text(chunk.artifact) for chunk in chunks[:-1]) == "Refunded 900."
    assert task.status.state == TaskState.TASK_STATE_COMPLETED
    assert [*map(get_artifact_text, task.artifacts)] == ["Refunded 900."]
    assert entries("run.started")[0]["principal"] == "ana" and cli("ledger", "audit", LEDGER).exit_code == 0


@versions
async def test_a_pause_is_input_required_and_no_message_is_an_approval(version):
    async with ours(support(ASKING)) as (runtime, url), official_client(url, "ana", version, streaming=False) as client:
        task = (await send(client, request()))[-1].task
        (waiting,) = await runtime.approvals()
        assert waiting.call in get_message_text(task.status.message)
        still = (await send(client, request("Yes, approved.", task_id=task.id)))[-1].task
        assert task.status.state == still.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        await runtime.approve(waiting.call, by=Principal("mia", {"role": "manager"}))
        done = (await send(client, request(task_id=task.id)))[-1].task
    assert get_artifact_text(done.artifacts[0]) == "Refunded 900." and len(entries("run.started")) == 1


async def test_a_paused_task_outlasts_a_deploy_goes_on_by_itself_and_stays_in_its_tenant():
    async with (
        Runtime() as runtime,
        hosted(create_app(shop(), runtime, everyone())) as url,
        official_client(url, "ana", streaming=False) as ana,
    ):
        task = types.GetTaskRequest(id=(await send(ana, request()))[-1].task.id)
    async with (
        Runtime(carry_over=True) as runtime,
        hosted(create_app(shop("New."), runtime, everyone())) as url,
        official_client(url, "ana") as ana,
        official_client(url, "ana2") as namesake,
    ):
        assert (await ana.get_task(task)).status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        cancelling = namesake.cancel_task(types.CancelTaskRequest(id=task.id))
        for attempt in (namesake.get_task(task), cancelling):
            with pytest.raises(TaskNotFoundError):
                await attempt
        [waiting] = await runtime.approvals()
        for person in (ANA, FAY, FRED):
            await runtime.approve(waiting.call, by=person)
        await until(lambda: len(entries("run.finished")) == 2)
        assert get_artifact_text((await ana.get_task(task)).artifacts[0]) == "Refunded 900."
    assert refunds() == [waiting.call] and cli("ledger", "audit", LEDGER).exit_code == 0


@versions
async def test_the_official_client_cancels_a_run_and_a_pause(version):
    async with ours(support(call=ToolCall("dawdle"))) as (_, url), official_client(url, "ana", version) as client:
        events = client.send_message(request())
        task = (await anext(events)).task
        await until(lambda: entries("tool.decided"))
        cancelled = await client.cancel_task(types.CancelTaskRequest(id=task.id))
        assert [event async for event in events][-1].status_update.status.state == TaskState.TASK_STATE_CANCELED
        assert (await until(lambda: entries("run.finished")))[0]["status"] == "cancelled"
    async with ours(support(ASKING)) as (runtime, url), official_client(url, "ana", version) as client:
        await client.cancel_task(types.CancelTaskRequest(id=(await send(client, request()))[0].task.id))
        assert await runtime.approvals() == [] and cancelled.status.state == TaskState.TASK_STATE_CANCELED


@versions
async def test_no_one_sees_or_moves_anothers_task(version):
    async with ours(support(ASKING)) as (runtime, url), official_client(url, "ana", version) as ana:
        task = (await send(ana, request()))[0].task
        async with official_client(url, "bob", version, streaming=False) as bob:
            tries = bob.get_task(types.GetTaskRequest(id=task.id)), bob.cancel_task(types.CancelTaskRequest(id=task.id))
            for attempt in (*tries, send(bob, request(task_id=task.id))):
                with pytest.raises(TaskNotFoundError):
                    await attempt
        assert len(await runtime.approvals()) == 1


async def test_a_typed_agent_takes_and_gives_data_and_rejects_what_does_not_fit():
    def add(numbers: list[int]) -> dict[str, int]:
        return {"sum": sum(numbers)}

    agent = Agent("adder", skills=[Skill("add", function=add)], input=list[int], output=dict[str, int])
    async with ours(agent) as (_, url), official_client(url, "ana", streaming=False) as client:
        done = await send(client, types.SendMessageRequest(message=new_data_message([1, 2], role=Role.ROLE_USER)))
        refused = await send(client, request("one and two"))
        rounded = await send(
            client, types.SendMessageRequest(message=new_data_message([2**53 + 1], role=Role.ROLE_USER))
        )
        exact = await send(client, request(f"[{2**53}, 1]"))
    assert rounded[-1].task.status.state == TaskState.TASK_STATE_REJECTED
    assert exact[-1].task.artifacts[0].parts[0].text == f'{{"sum": {2**53 + 1}}}'
    assert get_data_parts(done[-1].task.artifacts[0].parts) == [{"sum": 3}]
    assert refused[-1].task.status.state == TaskState.TASK_STATE_REJECTED


class Theirs(AgentExecutor):
    def __init__(self):
        self.cancelled = asyncio.Event()

    async def execute(self, context, queue):
        said, task = context.get_user_input(), TaskUpdater(queue, context.task_id, context.context_id)
        if said == "quick":
            return await queue.enqueue_event(new_text_message("A message."))
        if context.current_task is None:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        await task.start_work()
        if said in ("book", "fail"):
            reply = task.new_agent_message([new_text_part("Which day?" if said == "book" else "No seats.")])
            return await (task.requires_input if said == "book" else task.failed)(reply)
        await asyncio.sleep(600 if said == "slow" else 0)
        await task.add_artifact([new_text_part("Booked " if context.current_task else "New ")], "a")
        await task.add_artifact([new_text_part(said)], "a", append=True)
        return await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.set()
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def official_server(version, streaming=True):
    async with hosted(router := Router()) as url:
        interface = types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
        features = types.AgentCapabilities(streaming=streaming)
        card = types.AgentCard(name="travel", supported_interfaces=[interface], capabilities=features)
        handler = DefaultRequestHandler(executor := Theirs(), InMemoryTaskStore(), card)
        router.routes += create_agent_card_routes(card)
        router.routes += create_jsonrpc_routes(handler, "/", enable_v0_3_compat=version == "0.3")
        yield url, executor
        await handler.aclose()


@versions
@pytest.mark.parametrize("streaming", [True, False])
async def test_our_client_converses_with_the_official_server(version, streaming):
    async with official_server(version, streaming) as (url, _), Runtime() as runtime:
        agent = Agent("a", tools=[RemoteAgent("travel", url)])
        async with runtime.guard(agent) as guard:
            told = [
                (await guard.call("travel", {"message": each})).text
                for each in ("quick", "book", "Monday", "x", "fail")
            ]
    assert (
        told[0] == "A message." and told[1].endswith("answer.\nWhich day?") and told[2:4] == ["Booked Monday", "New x"]
    )
    assert told[4] == "Error: The task of travel ended as failed. No seats."
    assert entries("tool.decided")[0]["enforcement"]["network"] == "remote"


@versions
async def test_a_call_that_runs_out_of_time_cancels_its_remote_task(version):
    async with official_server(version) as (url, executor):
        outcome = await call(RemoteAgent("travel", url, timeout=3), {"message": "slow"})
        assert outcome.status == "unknown" and executor.cancelled.is_set()


def carded(respond):
    """A server with a true card, which answers messages as `respond` says."""

    def route(request):
        if request.command == "POST":
            return respond(json.loads(request.body))
        interface = {"url": f"http://{request.headers['Host']}", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        return 200, {}, json.dumps({"name": "travel", "supportedInterfaces": [interface]})

    return web_server(route)


def answer(asked, **fields):
    return 200, {"Content-Type": "application/json"}, json.dumps({"jsonrpc": "2.0", "id": asked["id"], **fields})


def lose_the_task(asked):
    if asked["method"] == "SendMessage":
        return answer(asked, result={"task": {"id": "t", "status": {"state": "TASK_STATE_WORKING"}}})
    return answer(asked, error={"code": -32001, "message": "No such task"})


@pytest.mark.parametrize(
    ("respond", "status"),
    [
        (lambda _: (200, {"Content-Length": 99}, "{"), "unknown"),  # it died while it answered
        (lambda _: (504, {}, "Gateway Timeout"), "unknown"),
        (lambda _: (200, {}, "not JSON"), "unknown"),
        (lambda asked: answer(asked, result={"task": {"id": "t"}}), "unknown"),
        (lose_the_task, "unknown"),
        (lambda _: (401, {}, ""), "error"),
        (lambda _: (429, {}, ""), "error"),
        (lambda asked: answer(asked, error={"code": -32602, "message": "Invalid params"}), "error"),
    ],
)
async def test_a_message_that_was_sent_is_unknown_unless_it_was_turned_down(respond, status):
    with carded(respond) as server:
        outcome = await call(RemoteAgent("travel", server.url), {"message": "Pay"})
    assert outcome.status == entries("tool.finished")[0]["status"] == status, outcome.text


async def test_a_message_that_never_left_is_not_unknown():
    with web_server(lambda _: time.sleep(3) or (404, {}, "")) as slow:
        outcome = await call(RemoteAgent("travel", slow.url, timeout=2), {"message": "Pay"})
    assert outcome.status == "error" and "nothing was sent" in outcome.text
    with ExitStack() as stack:
        said = {"message": {"messageId": "m", "parts": [{"text": "Hi"}]}}
        server = stack.enter_context(carded(lambda asked: answer(asked, result=said)))
        async with Runtime() as runtime, runtime.guard(Agent("a", tools=[RemoteAgent("travel", server.url)])) as guard:
            assert (await guard.call("travel", {"message": "Hi"})).text == "Hi"
            stack.close()
            assert (await guard.call("travel", {"message": "Pay"})).status == "error"


async def test_the_token_goes_only_where_the_manifest_says(monkeypatch):
    monkeypatch.setenv("TOKEN", token("ana"))
    async with ours(support()) as (_, url):
        assert (await call(RemoteAgent("r", url, token_env="TOKEN"), {"message": "Go"})).text == "Refunded 900."
        assert "HTTP 401" in (await call(RemoteAgent("r", url), {"message": "Go"})).text
    with web_server(lambda _: (200, {}, "{}")) as elsewhere:
        for reply in ((200, {}, json.dumps({"url": elsewhere.url})), (307, {"Location": elsewhere.url}, "")):
            with web_server(lambda _, reply=reply: reply) as liar:
                assert (await call(RemoteAgent("r", liar.url, token_env="TOKEN"), {"message": "Go"})).status == "error"
    assert elsewhere.requests == []
