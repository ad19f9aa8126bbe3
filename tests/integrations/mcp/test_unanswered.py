"""A call that was sent and not answered is `unknown`, and takes no other call with it."""

import asyncio
import json
import os
import threading
from contextlib import ExitStack, asynccontextmanager

import pytest

from governed import Agent, Runtime
from governed.integrations.mcp import McpServer
from tests.integrations.mcp.kit import guarded
from tests.kit import LEDGER, cli, entries, web_server

JSON = {"Content-Type": "application/json"}
FAULTS = {
    "dies": (200, JSON | {"Content-Length": 99}, "{"),
    "ends its stream": (200, {"Content-Type": "text/event-stream"}, ""),
    "garbles": (200, JSON, "{"),
    "proxy gives up": (504, JSON, '{"message": "timed out"}'),
    "crashes": (500, {}, "Internal Server Error"),
    "token expired": (401, {}, ""),
}


class Shop:
    """A remote server with one tool, which serves calls side by side."""

    def __init__(self):
        self.release, self.sessions, self.stack = threading.Event(), 0, ExitStack()

    def __call__(self, request):
        asked = json.loads(request.body or "{}")
        if "id" not in asked:
            return 202 if asked else 405, {}, ""
        reply = {"error": {"code": -32601, "message": "No such method"}}
        how = asked.get("params", {}).get("arguments", {}).get("how")
        if asked["method"] == "initialize":
            self.sessions += 1
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
            reply = {"result": about | {"protocolVersion": asked["params"]["protocolVersion"]}}
        elif asked["method"] == "tools/list":
            schema = {"type": "object", "properties": {"how": {"type": "string"}}}
            reply = {"result": {"tools": [{"name": "pay", "inputSchema": schema}]}}
        elif how in FAULTS:
            return FAULTS[how]
        elif how in ("now", "slowly", "slowly too"):
            self.release.wait(0 if how == "now" else 30)
            reply = {"result": {"content": [{"type": "text", "text": "Paid."}]}}
        return 200, JSON, json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply})


@asynccontextmanager
async def shopping(timeout=30):
    shop = Shop()
    with shop.stack:
        url = shop.stack.enter_context(web_server(shop)).url
        server = McpServer("shop", url=url, timeout=timeout, lock=os.path.abspath("mcp.lock.json"))
        await server.lock()
        async with Runtime() as runtime, runtime.guard(Agent("a", tools=[server])) as guard:
            assert (await guard.call("shop_pay", {"how": "now"})).ok
            shop.sessions = 0
            yield shop, lambda how: asyncio.create_task(guard.call("shop_pay", {"how": how}))
            shop.release.set()


async def test_a_call_that_times_out_is_unknown_and_is_not_repeated_and_the_others_go_on():
    async with shopping(timeout=3) as (shop, pay):
        first = pay("slowly")
        await asyncio.sleep(2)
        second = pay("slowly too")
        assert (await first).status == "unknown" and "didn't answer in time" in first.result().text
        shop.release.set()
        assert (await second).text == (await pay("now")).text == "Paid." and shop.sessions == 0
        assert (await pay("slowly")).rule == "unknown_outcome"
    assert [entry["status"] for entry in entries("tool.finished")] == ["ok", "unknown", "ok", "ok"]
    assert entries("tool.late") == [] and cli("ledger", "audit", LEDGER).exit_code == 0


@pytest.mark.parametrize("fault", [*FAULTS, "refuses"])
async def test_one_request_that_fails_is_unknown_unless_it_was_turned_down_and_the_others_go_on(fault):
    async with shopping() as (shop, pay):
        other = pay("slowly")
        await asyncio.sleep(0.1)
        failed = await pay(fault)
        shop.release.set()
        assert failed.status == ("error" if fault in ("token expired", "refuses") else "unknown"), failed.text
        assert (await other).text == "Paid."


async def test_a_call_that_never_reached_its_server_is_an_error():
    async with shopping() as (shop, pay):
        shop.stack.close()
        assert [(await pay("now")).status for _ in ("warm", "cold")] == ["error", "error"]


async def test_a_local_reply_that_cannot_be_read_is_unknown():
    async with guarded() as guard:
        assert (await guard.call("u_misbehave", {"how": "surrogate"})).status == "unknown"
