"""A server is stopped, killed and started again, and has replicas."""

import asyncio
import json
import re
import signal
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import httpx
import pytest
from a2a import types

from governed import Agent, Ledger, Runtime, ToolCall
from governed.audit import audit
from governed.integrations import a2a
from governed.integrations.server import create_app
from tests.integrations.kit import ASKING, access, caller, hosted, support, token, until
from tests.integrations.test_a2a import official_client, request, send
from tests.kit import LEDGER, cli, entries, write
from tests.ledger.kit import make_key
from tests.operating.conftest import postgres, state  # noqa: F401

FILES = {
    "agent.yaml": """
        version: 1
        name: a
        model: {provider: scripted, script: [{tool: pay}, {tool: wait}, Done]}
        tools: ["slow:pay", "slow:wait"]
        """,
    "slow.py": """
        import asyncio, os
        from governed import tool

        @tool
        def pay() -> None:
            with open("paid", "a") as file:
                file.write("x")

        @tool(idempotent=True)
        async def wait() -> None:
            open("waiting", "w").close()
            while not os.path.exists("go"):
                await asyncio.sleep(0.02)
        """,
    "principals.yaml": "{version: 1, principals: {ana: {token_env: ANA_TOKEN}}}",
}


def frames(text):
    return [(name, json.loads(data)) for name, data in re.findall("^event: (.*)\ndata: (.*)\n\n", text, re.M)]


@contextmanager
def server(*options, words=("serve",)):
    write(FILES)
    command = [sys.executable, "-m", "governed_cli", *words, "agent.yaml", "--principals", "principals.yaml"]
    with subprocess.Popen([*command, "--port", "0", *options], stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stderr.readline().split()[-1]
            yield process
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def anas_token(monkeypatch):
    monkeypatch.setenv("ANA_TOKEN", token("ana"))


@asynccontextmanager
async def replica(agent, where, ledger=LEDGER):
    async with (
        Runtime(state=where, ledger=ledger) as runtime,
        hosted(create_app(agent, runtime, access())) as url,
        caller(url, "ana", timeout=30) as http,
    ):
        yield http


async def test_runs_and_their_results_are_paged_from_the_state_after_a_restart(state):  # noqa: F811
    async with replica(support(), state) as http:
        made = [(await http.post("/runs", json={"input": "Go"})).json() for _ in range(5)]
    async with replica(support(), state) as http:
        pages, link = [], {"url": "?limit=2"}
        while link:
            pages.append((page := await http.get(f"/runs{link['url']}")).json())
            link = page.links.get("next")
        assert (await http.get("/runs?limit=0")).status_code == 422
    assert pages == [[made[4], made[3]], [made[2], made[1]], [made[0]]] and made[0]["output"] == "Refunded 900."


async def test_a_run_is_seen_and_cancelled_from_another_replica(state):  # noqa: F811
    agent = support(call=ToolCall("dawdle"))
    async with replica(agent, state) as one, replica(agent, state, "other") as two:
        asking = asyncio.create_task(one.post("/runs", json={"input": "Go"}))
        await until(lambda: Path(LEDGER).exists() and entries("tool.decided"))
        [run] = (await two.get("/runs")).json()
        assert run["status"] == "running"
        assert (await two.post(f"/runs/{run['run_id']}/cancel")).json()["status"] == "cancelled"
        assert (await asking).json()["status"] == "cancelled"


async def test_tasks_are_listed_and_read_after_a_restart_by_their_owner_alone(state):  # noqa: F811
    @asynccontextmanager
    async def serving():
        async with Runtime(state=state) as runtime, hosted(a2a.create_app(support(), runtime, access())) as url:
            yield url

    async with serving() as url, official_client(url, "ana") as ana:
        made = [(await send(ana, request()))[0].task.id for _ in range(3)]
    async with serving() as url, official_client(url, "ana") as ana, official_client(url, "bob") as bob:
        first = await ana.list_tasks(types.ListTasksRequest(page_size=2))
        second = await ana.list_tasks(types.ListTasksRequest(page_size=2, page_token=first.next_page_token))
        assert [task.id for task in (*first.tasks, *second.tasks)] == made[::-1] and not second.next_page_token
        task = await ana.get_task(types.GetTaskRequest(id=made[0]))
        assert task.artifacts[0].parts[0].text == "Refunded 900."
        assert not (await bob.list_tasks(types.ListTasksRequest())).tasks


async def test_a_stream_shows_a_call_its_wait_and_its_outcome():
    async with replica(support(ASKING), None) as http:
        before = frames((await http.post("/runs/stream?calls=true", json={"input": "Go"})).text)
        assert [name for name, _ in before] == ["started", "call", "waiting", "ended"]
        card = before[2][1]
        assert (card["call"], card["shown"]["amount"]) == (before[1][1]["call"], "900")
        async with http.stream("GET", f"/runs/{card['run']}/stream?calls=true") as following:
            await http.post(f"/approvals/{card['call']}/withdraw")
            after = dict(frames((await following.aread()).decode()))
    assert (after["tool"]["call"], after["tool"]["verdict"]) == (card["call"], "deny") and after["tool"]["reason"]


async def test_on_sigterm_new_runs_are_refused_and_those_under_way_finish():
    with server() as process:
        async with caller(process.url, "ana", timeout=30) as http:
            asking = asyncio.create_task(http.post("/runs", json={"input": "Go"}))
            await until(Path("waiting").exists)
            process.send_signal(signal.SIGTERM)

            async def is_not_ready():
                return (await http.get("/ready")).status_code == 503

            await until(is_not_ready)
            assert (await http.post("/runs", json={"input": "Go"})).status_code == 503
            Path("go").touch()
            assert (await asking).json()["output"] == "Done"
        assert process.wait(30) == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
async def test_a_run_that_outlasts_its_server_is_resumed_with_no_call_repeated(stop):
    with server("--drain", "0.1") as process:
        async with caller(process.url, "ana", timeout=30) as http:
            asking = asyncio.create_task(http.post("/runs/stream", json={"input": "Go"}))
            await until(Path("waiting").exists)
            process.send_signal(stop)
            [reply] = await asyncio.gather(asking, return_exceptions=True)
        process.wait(30)
    if stop == signal.SIGTERM:
        name, told = frames(reply.text)[-1]
        assert (name, told["status"], told["resumable"]) == ("ended", "failed", True)
    Path("go").touch()
    async with replica(Agent.load("agent.yaml"), None) as http:
        [run] = (await http.get("/runs")).json()
        assert (run["status"], run["resumable"]) == ("failed", True)
        assert (await http.post(f"/runs/{run['run_id']}/resume")).json()["output"] == "Done"
    assert Path("paid").read_text() == "x" and audit([LEDGER]).findings == []


@pytest.mark.parametrize("create", [create_app, a2a.create_app], ids=["http", "a2a"])
async def test_readiness_fails_under_a_wrong_signing_key_and_only_the_log_says_why(create, caplog):
    async with Runtime(ledger=Ledger(LEDGER, key=make_key("right"))) as runtime:
        await runtime.run(support(), "Go")
    replies = []
    for key in ("right", make_key("wrong")):
        async with AsyncExitStack() as stack:
            runtime = await stack.enter_async_context(Runtime(ledger=Ledger(LEDGER, key=key)))
            url = await stack.enter_async_context(hosted(create(support(), runtime, access())))
            replies.append(await (await stack.enter_async_context(caller(url))).get("/ready"))
    assert [reply.status_code for reply in replies] == [200, 503]
    assert "another key" in caplog.text and "key" not in replies[1].text


def certificate(name):
    options = f"-x509 -newkey ed25519 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", *options.split(), "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subprocess.run(command, check=True, capture_output=True)


@pytest.mark.parametrize("words", [["serve"], ["mcp", "serve", "--http"]], ids=" ".join)
def test_with_tls_only_a_client_with_a_certificate_gets_in(words):
    for name in ("server", "client"):
        certificate(name)
    context = ssl.create_default_context(cafile="server.pem")
    tls = ["--tls-cert", "server.pem", "--tls-key", "server.key", "--tls-client-ca", "client.pem"]
    with server(*tls, words=words) as process:
        url = httpx.URL(process.url).join("/ready")
        with pytest.raises(httpx.TransportError):
            httpx.get(url, verify=context, trust_env=False)
        context.load_cert_chain("client.pem", "client.key")
        assert url.scheme == "https" and httpx.get(url, verify=context, trust_env=False).status_code == 200
    wrong = cli(*words, "agent.yaml", "--port", "0", "--tls-cert", "server.pem", "--tls-key", "client.key")
    assert wrong.exit_code == 2 and "the key must be the certificate's" in wrong.stderr


def test_a_server_refuses_a_shadow_of_another_agent():
    write(FILES | {"other.json": support().manifest().to_json()})
    for words in (["serve"], ["mcp", "serve"]):
        done = cli(*words, "agent.yaml", "--shadow", "other.json")
        assert done.exit_code == 2 and "doesn't run here" in done.stderr
